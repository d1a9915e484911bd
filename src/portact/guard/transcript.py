"""A run as a conversation: its calls and their results as messages that any provider accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

from portact.calls.media import media_in, split_media
from portact.models.conversation import CallNormalizer, clipped, tool_result
from portact.text.rendering import render
from portact.types.media import Media
from portact.types.messages import Message, MessageCall
from portact.types.records import INTERRUPTED, WAITING, Step, ToolCall, raised_text

_LONGEST_RESULT = 50_000


@dataclass(frozen=True)
class Transcript:
    """The parts of `RunResult.messages`. Calling it writes them out, which most callers never need.

    Attributes:
        before: Gives the history, the query, and the calls that other agents made for it.
        depth: That of the run. Calls inside its tools are not part of its conversation.
        waiting: The paused calls that still wait.
        answer: `None` if the run gave none.
    """

    before: Callable[[], list[Message]]
    steps: Sequence[Step]
    calls: Sequence[ToolCall]
    depth: int
    waiting: Sequence[ToolCall]
    answer: Any

    def __call__(self) -> list[dict[str, Any]]:
        messages = [*self.before(), *as_messages(own_calls(self.calls, self.depth, self.waiting), self.steps)]
        if self.answer is not None:
            messages.append(Message("assistant", render(split_media(self.answer)[0])))
        repaired = CallNormalizer().repair_history(messages, keep_all=True)
        return [message.to_dict(for_storage=True) for message in repaired]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds the messages, as `before` refers to an agent."""
        return partial, (list, self())


def own_calls(calls: Iterable[ToolCall], depth: int, waiting: Sequence[ToolCall] = ()) -> list[ToolCall]:
    """The calls that belong in an agent's conversation.

    Left out are calls inside other tools, repeats that the ledger answered, pauses that have been answered,
    and a call that was interrupted and then made again under the same id.

    Args:
        waiting: The paused calls that still wait.
    """
    still_waiting = set(map(id, waiting))
    latest: dict[tuple[str, int | None, str], ToolCall] = {}
    names: set[str] = set()
    for call in calls:
        identity = (call.path, call.step, call.id)
        is_answered_pause = call.status == "paused" and id(call) not in still_waiting
        is_second_mention = call.is_repeat and identity not in latest and call.name in names
        if call.depth == depth and not is_answered_pause and not is_second_mention:
            latest[identity] = call
            names.add(call.name)
    return list(latest.values())


def as_messages(calls: Sequence[ToolCall], steps: Sequence[Step], room: int | None = None) -> list[Message]:
    """A message for each turn's calls, each followed by their results.

    Args:
        room: How many characters all the results may take together.
    """
    texts = [_result_text(call) for call in calls]
    results = iter(texts if room is None else clipped(texts, room))
    by_index: dict[int | None, Step] = {step.index: step for step in steps}
    messages = []
    for index, group in groupby(calls, lambda call: call.step):
        step, turn = by_index.get(index), list(group)
        if step is not None and step.calls:
            parts = [(Message("assistant", step.text or None, provider_data=step.provider_data), turn)]
        else:  # Code made these calls, one after another.
            parts = [(Message("assistant"), [call]) for call in turn]
        for message, made in parts:
            asked = tuple(map(_as_written, made))
            messages.append(replace(message, calls=asked))
            for each, call in zip(asked, made, strict=True):
                messages.append(tool_result(each, next(results), _shown_media(call)))
    return messages


def _as_written(call: ToolCall) -> MessageCall:
    """The call as its model made it, which may be through `call_tool`."""
    name, arguments = call.via or (call.name, call.arguments)
    return MessageCall(call.id, name, render(arguments))


def _result_text(call: ToolCall) -> str:
    if call.status == "paused":
        return WAITING
    if call.status == "unknown" and call.result is None:
        return INTERRUPTED
    if isinstance(call.result, BaseException):
        return raised_text(call)
    is_text_for_model = isinstance(call.result, str) and call.result is not call.value
    if call.is_action and call.status == "ok" and not is_text_for_model:
        shown = (
            "It made an artifact for the user." if call.is_artifact else render(split_media(call.value)[0])
        )
        text = f"{shown}\n{call.note}" if call.note else shown
    else:
        text = render(split_media(call.result)[0])
    if call.status != "ok" and not text.startswith("Error"):
        text = f"Error: {text}"
    return text if len(text) <= _LONGEST_RESULT else f"{text[:_LONGEST_RESULT]} [cut]"


def _shown_media(call: ToolCall) -> list[Media]:
    return [] if call.is_artifact else media_in(call.value if call.is_action else call.result)
