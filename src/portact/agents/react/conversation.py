"""What has been said in one run, as turns that can be summarised whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from portact.agents.messages import Calls, Message, answer, message, text_of, with_calls
from portact.agents.provider import RequestedCall

CHARACTERS_PER_TOKEN = 3  # English has about four, and JSON fewer.


class Turn(NamedTuple):
    """Messages that are never parted: a reply with its results, or an earlier question with its answer."""

    messages: list[Message]
    tokens: int


class Conversation:
    """
    Attributes:
        earlier: The turns before the task.
        summary: Stands for the turns that were dropped.
        turns: The turns since the task.
    """

    def __init__(self, task: str, history: Sequence[Mapping[str, Any]]) -> None:
        self._calls = Calls()
        exchanges: list[list[Message]] = []
        for said in self._calls.mended(history):
            if said["role"] == "user" or not exchanges:
                exchanges.append([])
            exchanges[-1].append(said)
        self.earlier = [_turn(messages) for messages in exchanges]
        self.task = task
        self.summary = ""
        self.turns: list[Turn] = []

    @property
    def messages(self) -> list[Message]:
        # The summary holds what tools returned, so it must not get the authority of a system message.
        notes = self.summary and f"A summary of the turns that are no longer shown:\n{self.summary}"
        before, since = (chain.from_iterable(t.messages for t in part) for part in (self.earlier, self.turns))
        return [*before, message("user", self.task, notes), *since]

    @property
    def tokens(self) -> int:
        own = (len(self.task) + len(self.summary)) // CHARACTERS_PER_TOKEN
        return own + sum(turn.tokens for turn in chain(self.earlier, self.turns))

    def heard(self, said: Message) -> tuple[Message, list[RequestedCall]]:
        """A reply as it will be sent back, and its calls as the model wrote them, under their own ids."""
        given = said.get("tool_calls") or ()
        calls = [self._calls.written(call) for call in given]
        asked = [
            RequestedCall(
                new["id"], old["function"].get("name") or "", old["function"].get("arguments") or ""
            )
            for old, new in zip(given, calls, strict=True)
        ]
        return with_calls(said, calls), asked

    def add(self, *messages: Message) -> None:
        self.turns.append(_turn(list(messages)))

    def add_results(self, said: Message, results: Sequence[str]) -> None:
        self.add(said, *map(answer, said["tool_calls"], results))


def _turn(messages: list[Message]) -> Turn:
    size = sum(len(text_of(said)) + len(str(said.get("tool_calls", ""))) for said in messages)
    return Turn(messages, size // CHARACTERS_PER_TOKEN + 4 * len(messages))
