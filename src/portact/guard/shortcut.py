"""What a guard needs of its `learn=`: something that may answer before the agent, and is told what it did."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

from portact.concurrency.waiting import Waiter
from portact.guard.driver import Driver, Question
from portact.run.run import Run
from portact.types.records import Step, ToolCall


class Shortcut(ABC):
    """A learner's part in one request."""

    @abstractmethod
    async def driver(self, run: Run, wait: Waiter) -> Driver | None:
        """What answers in place of the agent, or `None`. `run` is that of the whole request."""

    @abstractmethod
    def teach(
        self, calls: Sequence[ToolCall], steps: Sequence[Step], answer: Any, *, was_paused: bool
    ) -> None:
        """Take note of how the agent itself answered. This must not hold up the answer."""


class Learner(ABC):
    """The base of `LearnedRouter`, as far as the guard knows it."""

    @abstractmethod
    def _shortcut(self, question: Question, *, wants_text: bool) -> Shortcut | None:
        """Its part in answering `question`, or `None` if it has none."""

    @abstractmethod
    def _for_guard(self, scope: Callable[[Any], Any] | None) -> Self:
        """The learner as a guard with this `scope` uses it, so that the guard's callers stay apart."""
