"""What every portact agent can do: run, stream, and stand as a tool of another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from portact.agents.driver import Question
from portact.agents.listening import Inbox, Listener
from portact.agents.result import RunResult
from portact.core.run import Run, active_run
from portact.core.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.core.watch import watchers
from portact.errors import DefinitionError
from portact.events import Event, Finished

if TYPE_CHECKING:
    from portact.core.action import BaseAction
    from portact.core.options import Options

OnEvent = Callable[[Event], object]


class Agent(ABC):
    """The base of portact's agents. One agent serves many threads and tasks at once."""

    _takes_options = False

    def run(
        self,
        query: str,
        *,
        history: Sequence[Any] | None = None,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult:
        """Answer `query`. A failure is reported in the result, not raised.

        Args:
            history: Earlier turns, as dicts with a role and content.
            deps: Any object of the caller's, which actions find in their `ActionContext`.
            on_event: Called with each event, from whichever thread it happens in. If it raises,
                that is logged and the run goes on.
            options: For a guarded framework agent, keywords of its own run, such as `config`.
        """
        question = self._question(query, history, deps, options)
        return complete(self._serve(_new_run(question), question, BLOCKING, on_event))

    async def arun(
        self,
        query: str,
        *,
        history: Sequence[Any] | None = None,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult:
        """`run`, for async callers. Cancelling it stops the run."""
        question = self._question(query, history, deps, options)
        return await self._serve(_new_run(question), question, AWAITING, on_event)

    def stream(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Generator[Event, None, None]:
        """The events of a run as they happen, up to `Finished`. Closing the iterator stops the run."""
        with self._started(self._question(query, history, deps, options), BLOCKING) as inbox:
            while event := complete(inbox.next()):
                yield event

    async def astream(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> AsyncGenerator[Event, None]:
        """`stream`, for async callers."""
        with self._started(self._question(query, history, deps, options), AWAITING) as inbox:
            while event := await inbox.next():
                yield event

    def as_action(self, name: str, description: str, **options: Unpack[Options]) -> BaseAction:
        """This agent as a tool that takes a `query`. Its run spends the budget of the run that calls it."""
        from portact.agents.delegation import AgentAction

        return AgentAction(self, name, description).with_options(**options)

    @abstractmethod
    async def _respond(self, run: Run, question: Question, wait: Waiter) -> RunResult:
        """Make one or more attempts, each under a run of its own below `run`, which has no limits."""

    def _question(
        self, query: str, history: Sequence[Any] | None, deps: Any, options: dict[str, Any]
    ) -> Question:
        if not isinstance(query, str):
            raise DefinitionError(
                f"The query is a {type(query).__name__}. Give text, and pass earlier turns as history=."
            )
        if isinstance(history, str) or not isinstance(history, Sequence | None):
            raise DefinitionError('history is a list of turns, such as [{"role": "user", "content": "Hi"}].')
        if options and not self._takes_options:
            raise DefinitionError(f"{type(self).__name__} takes no {', '.join(options)}. Leave it out.")
        return Question(query, list(history or ()), deps, options)

    def _started(self, question: Question, wait: Waiter) -> Inbox:
        run = _new_run(question)
        run.streaming = True
        return Inbox(run, wait, lambda put: self._serve(run, question, wait, put))

    async def _serve(
        self, run: Run, question: Question, wait: Waiter, on_event: OnEvent | None = None
    ) -> RunResult:
        run.agent, run.query = type(self).__name__, question.query
        return await served(run, lambda: self._respond(run, question, wait), on_event)


async def served(
    run: Run, respond: Callable[[], Awaitable[RunResult]], on_event: OnEvent | None = None
) -> RunResult:
    """Enter `run`, and end it however `respond` does."""
    listener = Listener(on_event)
    if on_event is not None:
        run.listeners += (listener,)
    for watcher in watchers:
        respond = partial(watcher.agent, run, respond)
    try:
        with run.entered():
            result = await respond()
        listener(Finished(result))
        return result
    finally:
        listener.close()
        run.finish()


def _new_run(question: Question) -> Run:
    return Run(parent=active_run(), deps=question.deps, history=question.history)
