"""The seam between portact and any agent: one question in, one outcome out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import uuid4

from portact.core.job import Job
from portact.core.run import Run, active_run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError


@dataclass(frozen=True)
class Question:
    """What an agent is asked.

    Attributes:
        history: Earlier turns: dicts with a role and content, or the framework's own messages.
        options: Keywords for the framework's own way to run.
    """

    query: str
    history: Sequence[Any] = ()
    deps: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)


class Outcome(NamedTuple):
    output: Any
    native: Any = None
    paused: bool = False


class Driver(ABC):
    """Runs one agent, for many callers at once, and reports to each caller's run. It enforces nothing.

    Attributes:
        reports: Whether the driver tells the run of model requests and tool calls.
    """

    reports = True

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    @property
    def name(self) -> str:
        label = getattr(self.agent, "name", None) or getattr(self.agent, "__name__", None)
        return label if isinstance(label, str) else type(self.agent).__name__

    @abstractmethod
    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        """The work of one run, not yet started. A false success is given up with `run.refuse`."""

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        """The question that carries a paused run on."""
        raise DefinitionError(f"{self.name} cannot be resumed. Run it again.")

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        """Work that leaves the agent's saved conversation usable after a stop, if it keeps one."""
        return None

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        """`history` with the framework's own messages as dicts, which any fallback can read."""
        return history


def distinct_ids(ids: Iterable[str | None]) -> Iterator[str]:
    """The ids of one turn's calls, with a fresh one for each repeat. Frameworks lose such calls, or crash."""
    seen: set[str] = set()
    for given in ids:
        own = given if given and given not in seen else _fresh_id()
        seen.add(own)
        yield own


def _fresh_id() -> str:
    """Made from the call's place in the conversation, so that a replayed run gives it the same id."""
    run = active_run()
    place = (
        uuid4() if run is None else (len(run.history), [r.query for r in run.lineage()], next(run.serials))
    )
    return sha256(ascii(place).encode()).hexdigest()[:9]  # Mistral takes only nine characters.
