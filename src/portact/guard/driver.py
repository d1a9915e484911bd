"""`Driver`: how the engine runs an agent of any kind. One question goes in, and one outcome comes out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import ResumeError
from portact.run.run import Run


@dataclass(frozen=True)
class Question:
    """What an agent is asked.

    Attributes:
        history: Earlier turns: dicts with a role and content, or the framework's own messages.
        options: Keywords for the framework's own way to run.
        resume: When a paused run goes on, what the driver prepared from the person's answer.
    """

    query: str
    history: Sequence[Any] = ()
    deps: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    resume: Any = None


class Outcome(NamedTuple):
    """How an agent's work ended: its answer, and the framework's own result."""

    output: Any
    native: Any = None
    paused: bool = False


class Paused(Outcome):
    """The outcome of an agent that waits for a person.

    Attributes:
        output: What the framework asks.
        state: Whatever the driver needs to go on. Users do not see it.
    """

    state: Any

    def __new__(cls, output: Any, native: Any = None, *, state: Any = None) -> Self:
        outcome = super().__new__(cls, output, native, True)
        outcome.state = state
        return outcome


class Driver(ABC):
    """Runs one agent for many callers at once, and reports to each caller's run. It enforces no limit.

    Attributes:
        reports: Whether the driver tells the run of model requests and tool calls.
    """

    reports = True

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    @property
    def name(self) -> str:
        """What the agent is called in results, events and logs."""
        label = getattr(self.agent, "name", None) or getattr(self.agent, "__name__", None)
        return label if isinstance(label, str) else type(self.agent).__name__

    @abstractmethod
    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        """The work of one run, not yet started."""

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        """The question that carries a paused run on with a person's answer."""
        raise ResumeError(f"{self.name} cannot be resumed. Run it again.")

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        """The work that leaves the agent's saved conversation usable after a stop, if it keeps one."""
        return None

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        """`history` with the framework's own messages as dicts, which any fallback can read."""
        return history
