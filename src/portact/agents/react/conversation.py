"""`Conversation`: the messages of one ReAct run. Old turns are summarised, so that it fits the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from portact.calls.output import ActionOutput
from portact.concurrency.waiting import Waiter
from portact.models.conversation import CallNormalizer, clipped, message, tool_result, without_tools
from portact.models.llm import LLM
from portact.stores.references import HANDLE
from portact.types.media import Media
from portact.types.messages import Message, MessageCall, Role

_CHARACTERS_PER_TOKEN = 3  # English has about four, and JSON fewer.
_TOKENS_PER_MESSAGE = 4
_HANDLES_KEPT = 20
_SUMMARY_INSTRUCTIONS = (
    "Summarize this conversation briefly, for whoever carries on with the task. Keep the facts, figures "
    "and ids that the task needs, and say which calls were made already. Do not do the task."
)


class _Turn(NamedTuple):
    """Messages that are never parted: a reply with its results, or an earlier question with its answer."""

    messages: list[Message]
    tokens: int


class Conversation:
    """The history, the task, and the turns since. A summary stands for the turns that were dropped."""

    def __init__(
        self, task: str, history: Sequence[Message], media: Sequence[Media], progress: Sequence[Message]
    ) -> None:
        self._normalizer = CallNormalizer()
        self._earlier = _split(self._normalizer.repair_history(history), starts_at="user")
        self._since = _split(self._normalizer.repair_history(progress), starts_at="assistant")
        self._task, self._media = task, media
        self._summary = ""

    @property
    def messages(self) -> list[Message]:
        """What the model is sent, after the system prompt."""
        # The summary holds what tools returned, so it must not get the authority of a system message.
        summary = self._summary and f"A summary of the turns that are no longer shown:\n{self._summary}"
        task = Message.with_media("user", message("user", self._task, summary).text, self._media)
        return [*_flat(self._earlier), task, *_flat(self._since)]

    def normalize(self, reply: Message) -> tuple[Message, list[MessageCall]]:
        """The reply as it will be sent back, and its calls as the model wrote them, with distinct ids."""
        legal = tuple(map(self._normalizer.normalize, reply.calls))
        to_run = [replace(written, id=call.id) for written, call in zip(reply.calls, legal, strict=True)]
        return replace(reply, calls=legal), to_run

    def add(self, *messages: Message) -> None:
        """Add one turn."""
        self._since.append(_turn(list(messages)))

    def add_results(self, reply: Message, outputs: Sequence[ActionOutput]) -> None:
        """Add a reply, with the result of each of its calls."""
        pairs = zip(reply.calls, outputs, strict=True)
        self.add(reply, *(tool_result(call, output.text, output.media) for call, output in pairs))

    async def shorten(self, budget: int, llm: LLM, wait: Waiter) -> None:
        """Past `budget` tokens, keep the latest turns that fit in half of it, and summarise the rest."""
        turns = [*self._earlier, *self._since]
        own_tokens = (len(self._task) + len(self._summary)) // _CHARACTERS_PER_TOKEN
        if own_tokens + sum(turn.tokens for turn in turns) <= budget:
            return
        count = _count_old(turns, budget // 2)
        if self._since:  # The model has not read the latest results yet, so they stay whatever their size.
            count = min(count, len(turns) - 1)
        if not count:
            return
        lines = [
            f"{each.role}: {each.text}" for turn in turns[:count] for each in without_tools(turn.messages)
        ]
        summary = await self._summarize(clipped(lines, budget * _CHARACTERS_PER_TOKEN), llm, wait)
        if summary:  # With none, forgetting the turns would invite the model to repeat their side effects.
            self._summary = _with_handles(summary, "\n".join([self._summary, *lines]))
            del self._since[: max(0, count - len(self._earlier))]
            del self._earlier[:count]

    async def _summarize(self, lines: list[str], llm: LLM, wait: Waiter) -> str:
        before = self._summary and f"Before: {self._summary}"
        request = message("user", f"The task: {self._task}", before, "\n".join(lines))
        reply = await llm._complete([message("system", _SUMMARY_INSTRUCTIONS), request], wait)
        return "" if reply.truncated else reply.text.strip()


def _split(messages: list[Message], starts_at: Role) -> list[_Turn]:
    """`messages` as turns, each of which starts with a message of that role."""
    groups: list[list[Message]] = []
    for each in messages:
        if each.role == starts_at or not groups:
            groups.append([])
        groups[-1].append(each)
    return [_turn(group) for group in groups]


def _turn(messages: list[Message]) -> _Turn:
    calls = [[call.to_dict() for call in each.calls] for each in messages if each.calls]
    size = sum(len(each.text) for each in messages) + sum(len(str(written)) for written in calls)
    return _Turn(messages, size // _CHARACTERS_PER_TOKEN + _TOKENS_PER_MESSAGE * len(messages))


def _flat(turns: list[_Turn]) -> list[Message]:
    return [each for turn in turns for each in turn.messages]


def _count_old(turns: list[_Turn], room: int) -> int:
    """How many turns at the start must go, so that the others fit in `room` tokens."""
    count = len(turns)
    while count and turns[count - 1].tokens <= room:
        count -= 1
        room -= turns[count].tokens
    return count


def _with_handles(summary: str, dropped: str) -> str:
    """A model cannot be trusted to copy a handle, and a result without its handle is lost."""
    lost = [handle for handle in dict.fromkeys(HANDLE.findall(dropped)) if handle not in summary]
    return f"{summary}\nReferences, oldest first: {', '.join(lost[-_HANDLES_KEPT:])}" if lost else summary
