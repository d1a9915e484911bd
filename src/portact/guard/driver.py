"""`Driver`: how the engine runs an agent of any kind. One question goes in, and one outcome comes out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from portact.calls.dispatch import Dispatcher
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError, ResumeError
from portact.models.clients import reachable
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.tools.action import BaseAction
from portact.types.media import Media
from portact.types.messages import Message
from portact.types.records import PendingApproval


@dataclass(frozen=True)
class Question:
    """What an agent is asked.

    Attributes:
        history: Earlier turns: dicts with a role and content, or the framework's own messages.
        options: Keywords for the framework's own way to run.
        resume: When a paused run goes on, what the driver prepared from the person's answer.
        media: The files that came with the query.
        progress: The calls that have been made for this query so far, each followed by its result. They
            come after the query, and the model's next reply comes after them.
        is_continued: This agent has started on the query before, so its saved conversation may hold the
            query and a part of `progress`, with results that are out of date.
        stored_history: With `is_continued`, what `Driver.stored_history` read when the request began. It is
            for a saved conversation that this worker has not been given.
    """

    query: str
    history: Sequence[Any] = ()
    deps: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    resume: Any = None
    media: Sequence[Media] = ()
    progress: Sequence[Message] = ()
    is_continued: bool = False
    stored_history: Sequence[Message] = ()

    @property
    def new_messages(self) -> list[Message]:
        """What comes after `history`: the query with its files, and then `progress`."""
        return [Message.with_media("user", self.query, self.media), *self.progress]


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
        can_continue: Whether it gives its agent `Question.new_messages`. If not, an agent that has paused
            in a saved request starts again, and the ledger answers the calls that it repeats.
        is_learned: Whether it answers with a plan that was learned from an agent.
        output_type: The type of the agent's answers, if the driver knows one other than text.
    """

    reports = True
    can_continue = False
    is_learned = False
    output_type: Any = None
    _dispatchers: list[Dispatcher] | None = None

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

    def check_question(self, question: Question) -> None:
        """Raise `DefinitionError` if the agent cannot take the history or the files. Nothing has run yet."""
        if question.media and self.reports and not self.can_continue:
            raise DefinitionError(f"{self.name} cannot be given files. Give a query of text alone.")

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        """The work that reads the agent's own saved conversation, if `question` names one."""
        return None

    def action_named(self, name: str) -> Any:
        """The action of this name among the agent's tools, or `None`. It finishes a call after a pause."""
        found = (thing for thing in self._held() if issubclass(type(thing), BaseAction))
        return _find_action(found, name)

    def inner_call(self, name: str, arguments: Any) -> tuple[str, Any] | None:
        """The tool's name and arguments that a call stands for, if it is one of the agent's `call_tool`."""
        if not isinstance(arguments, dict) or "name" not in arguments:  # Most runs need not look for one.
            return None
        if self._dispatchers is None:
            self._dispatchers = [each for each in self._held() if issubclass(type(each), Dispatcher)]
        for dispatcher in self._dispatchers:
            if dispatcher.tool_name == name and (inner := dispatcher.dispatch(arguments)) is not None:
                return inner.action.tool_name, as_dict(inner.payload)
        return None

    def saved_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a run's keywords to save with its pause: plain data, and never `deps` or a key."""
        return {}

    def save_pause(self, question: Question, paused: Outcome) -> tuple[Any, list[PendingApproval]] | None:
        """A framework's own pause as JSON data, and what it asks. `None` keeps it in this process."""
        return None

    def resume_saved(self, question: Question, saved: Any, answers: Mapping[str, Any]) -> Question:
        """`resuming`, for what `save_pause` gave. `answers` has a `Decision` or a plain value for each id."""
        raise NotImplementedError

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        """The question that carries a paused run on with a person's answer."""
        raise ResumeError(f"{self.name} cannot be resumed. Run it again.")

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        """The work that leaves the agent's saved conversation usable after a stop, if it keeps one."""
        return None

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        """`history` with the framework's own messages as dicts, which any fallback can read."""
        return history

    def _held(self) -> Iterable[Any]:
        """The objects among which the agent's actions are."""
        return reachable(self.agent)


def _find_action(actions: Iterable[BaseAction], name: str) -> Any:
    """The action of this name among `actions`, or else behind one that is a dispatcher. `None` if none is."""
    behind: list[Any] = []
    for action in actions:
        if action.name == name:
            return action
        if isinstance(action, Dispatcher):
            behind += action.inner_actions
    return next((action for action in behind if action.name == name), None)
