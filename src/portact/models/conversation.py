"""Building conversations that every provider accepts: legal names, distinct ids, a result for each call."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from portact.errors import DefinitionError
from portact.schema.names import tool_name
from portact.schema.payload import as_dict
from portact.text.rendering import render
from portact.types.media import Media
from portact.types.messages import ROLES, Message, MessageCall, Role
from portact.types.tool_results import NO_OUTPUT, never_blank

_LEAST_SHOWN = 200
_UNANSWERED = "Error: this call was interrupted. Its outcome is unknown."


def message(role: Role, *paragraphs: str | None) -> Message:
    """A message made of those `paragraphs` that are not empty."""
    return Message(role, "\n\n".join(filter(None, paragraphs)))


def tool_result(call: MessageCall, text: str, media: Sequence[Media] = ()) -> Message:
    """The message that answers `call`. Some providers refuse an empty one."""
    return Message.with_media("tool", never_blank(str(text)), media, call.id)


def read_history(history: Sequence[Any]) -> list[Message]:
    """A user's `history` as messages. Raises `DefinitionError` for an item that is no message."""
    return [_read_turn(index, turn) for index, turn in enumerate(history)]


def _read_turn(index: int, turn: Any) -> Message:
    with suppress(AttributeError, TypeError):  # A part of it, such as `tool_calls`, has the wrong type.
        if isinstance(turn, Mapping) and turn.get("role") in ROLES:
            return Message.from_dict(turn)
    raise DefinitionError(
        f'history[{index}] is no message. Give a dict such as {{"role": "user", "content": "Hi"}}.'
    )


class CallNormalizer:
    """Makes the tool calls of one conversation acceptable to a provider. It remembers the ids in use."""

    def __init__(self) -> None:
        self._ids: set[str] = set()

    def normalize(self, call: MessageCall) -> MessageCall:
        """`call` with a legal name, valid JSON for its arguments, and an id of its own."""
        arguments = render(as_dict(call.arguments))
        return replace(call, id=self._distinct(call.id), name=tool_name(call.name), arguments=arguments)

    def repair_history(self, history: Sequence[Message], *, keep_all: bool = False) -> list[Message]:
        """`history` without empty messages and stray results, and with no call left open.

        Args:
            keep_all: Keep system messages. Also keep a result whose call is missing, as in a history that was
                cut short, by putting a call before it.
        """
        if keep_all:
            history = list(_with_missing_calls(history))
        turns: list[Message] = []
        results: defaultdict[tuple[int, str | None], deque[Message]] = defaultdict(deque)
        for each in history:
            if each.role == "tool":
                results[len(turns), each.call_id].append(each)
            elif (keep_all or each.role != "system") and (each.content or each.calls):
                turns.append(each)
        repaired = []
        for number, turn in enumerate(turns, 1):
            calls = tuple(map(self.normalize, turn.calls))
            repaired.append(replace(turn, calls=calls))
            for original, call in zip(turn.calls, calls, strict=True):
                found = results[number, original.id]
                if not found:
                    repaired.append(tool_result(call, _UNANSWERED))
                else:
                    result = found.popleft()
                    content = result.content if result.text.strip() or result.attachments else NO_OUTPUT
                    repaired.append(Message("tool", content, call_id=call.id))
        return repaired

    def _distinct(self, given: str | None) -> str:
        call_id, number = given, len(self._ids)
        while not call_id or call_id in self._ids:
            number += 1
            call_id = f"call{number:05d}"  # Mistral takes only nine letters or digits.
        self._ids.add(call_id)
        return call_id


def _with_missing_calls(history: Iterable[Message]) -> Iterator[Message]:
    """`history`, with a call before each result that has none. A late result is moved up to its call."""
    turns: list[list[Message]] = []
    unanswered: defaultdict[str | None, deque[list[Message]]] = defaultdict(deque)
    for each in history:
        if each.role != "tool":
            turns.append([each])
            for call in each.calls:  # A model may use an id again, and a result is then for the latest.
                if unanswered[call.id] and unanswered[call.id][0] is not turns[-1]:
                    unanswered[call.id].clear()
                unanswered[call.id].append(turns[-1])
        elif unanswered[each.call_id]:
            unanswered[each.call_id].popleft().append(each)
        else:
            call = MessageCall(each.call_id, str(each.extra.get("name") or "tool"), {})
            turns.append([Message("assistant", calls=(call,)), each])
    return chain.from_iterable(turns)


def system_prompts(history: Iterable[Message]) -> list[str]:
    """The texts of the system messages in `history`. Many models take only one, and only at the start."""
    return [each.text for each in history if each.role == "system"]


def without_tools(messages: Iterable[Message]) -> list[Message]:
    """`messages` with calls and results as text. Some providers refuse them if no tools are offered."""
    plain: list[Message] = []
    follows_result = False
    for each in messages:
        if each.role == "tool":
            earlier = plain.pop() if follows_result else Message("user")
            plain.append(
                Message.with_media(
                    "user",
                    f"{earlier.text}\nObservation:\n{each.text}".lstrip("\n"),
                    [*earlier.media, *each.media],
                )
            )
        elif each.calls:
            lines = [f"Thought: {each.text}"] if each.text else []
            lines += [f"Action: {call.name}\nAction Input: {call.arguments}" for call in each.calls]
            plain.append(message("assistant", "\n".join(lines)))
        else:
            plain.append(each)
        follows_result = each.role == "tool"
    return plain


def image_links(turn: Message) -> list[str]:
    """The URLs of linked pictures. Raises `DefinitionError` for a part that is no link or file."""
    links = []
    for part in (each for each in turn.attachments if Media.from_part(each) is None):
        match part:
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
                links.append(url)
            case _:
                raise DefinitionError(
                    "This agent cannot take a part of a message. Give text, a file, or the URL of a picture."
                )
    return links


def clipped(texts: list[str], room: int) -> list[str]:
    """`texts`, cut to about `room` characters in all. Short ones stay whole, and long ones share the rest."""
    for left, length in zip(range(len(texts), 0, -1), sorted(map(len, texts)), strict=True):
        if length * left > room:
            most = max(room // left, _LEAST_SHOWN)
            return [text if len(text) <= most else f"{text[:most]} [cut]" for text in texts]
        room -= length
    return texts
