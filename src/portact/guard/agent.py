"""`Agent`: the base of the guard, the router and portact's own agents. It hands requests to the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any, Generic, Unpack

from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import DefinitionError, ResumeError
from portact.events import Event, Finished
from portact.guard.delegation import AgentAction
from portact.guard.driver import Question
from portact.guard.engine import Candidate, Pause, Request
from portact.guard.event_stream import EventStream
from portact.guard.ledger import Ledger
from portact.guard.listener import Listener, OnEvent
from portact.run.observers import observers
from portact.run.run import Run, active_run
from portact.tools.action import BaseAction
from portact.tools.options import Options
from portact.types.results import OutputT, RunResult


class Agent(ABC, Generic[OutputT]):
    """The base of portact's agents. One agent serves many threads and tasks at once."""

    _takes_options = False
    _blocked_by: tuple[type[BaseException], ...] = ()

    def run(
        self,
        query: str,
        *,
        history: Sequence[Any] | None = None,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult[OutputT]:
        """Answer `query`. A failure is reported in the result, not raised.

        Args:
            history: Earlier turns, as dicts with a role and content.
            deps: Any object of the caller's, which actions find in their `ActionContext`.
            on_event: Called with each event in order, usually from another thread. If it raises, that
                is logged. If it is slow, the run goes on without it, and still ends by its deadline.
            options: For a guarded framework agent, keywords of its own run, such as `config`.
        """
        return complete(self._answer(self._question(query, history, deps, options), BLOCKING, on_event))

    async def arun(
        self,
        query: str,
        *,
        history: Sequence[Any] | None = None,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult[OutputT]:
        """`run`, for async callers. Cancelling it stops the run."""
        return await self._answer(self._question(query, history, deps, options), AWAITING, on_event)

    def stream(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Generator[Event, None, None]:
        """The events of a run as they happen, up to `Finished`. Closing the iterator stops the run."""
        with self._event_stream(self._question(query, history, deps, options), BLOCKING) as stream:
            while event := complete(stream.next()):
                yield event

    async def astream(
        self, query: str, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> AsyncGenerator[Event, None]:
        """`stream`, for async callers."""
        with self._event_stream(self._question(query, history, deps, options), AWAITING) as stream:
            while event := await stream.next():
                yield event

    def resume(
        self, paused: RunResult, answer: Any = None, *, on_event: OnEvent | None = None
    ) -> RunResult[OutputT]:
        """Continue a paused run, with the budget that it had left. The pause itself costs no time.

        Args:
            paused: The result whose status is `"paused"`. Resuming it again raises `ResumeError`.
            answer: `True` or `False` for every pending approval, or what the framework takes: a value or
                `Command` for LangGraph, `DeferredToolResults` for Pydantic AI.
        """
        return complete(resume_request(paused, answer, BLOCKING, on_event))

    async def aresume(
        self, paused: RunResult, answer: Any = None, *, on_event: OnEvent | None = None
    ) -> RunResult[OutputT]:
        """`resume`, for async callers."""
        return await resume_request(paused, answer, AWAITING, on_event)

    def as_action(self, name: str, description: str, **options: Unpack[Options]) -> BaseAction:
        """This agent as a tool that takes a `query`. Its run spends the budget of the run that calls it."""
        return AgentAction(self, name, description).with_options(**options)

    @abstractmethod
    def _candidates(self) -> Iterable[Candidate]:
        """The agents that may answer one request, in the order in which they are tried."""

    def _plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        """`history`, with a framework's own messages converted to dicts."""
        return history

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

    def _request(self, question: Question, *, streaming: bool = False) -> Request:
        run = Run(
            parent=active_run(),
            deps=question.deps,
            history=question.history,
            agent=type(self).__name__,
            query=question.query,
            streaming=streaming,
            ledger=Ledger(),
            blocked_by=self._blocked_by,
        )
        return Request(run, question, self._candidates())

    async def _answer(self, question: Question, wait: Waiter, on_event: OnEvent | None = None) -> RunResult:
        return await _serve(self._request(question), wait, None, on_event)

    def _event_stream(self, question: Question, wait: Waiter) -> EventStream:
        request = self._request(question, streaming=True)
        return EventStream(request.run, wait, partial(_serve_stream, request, wait))


async def resume_request(
    paused: RunResult, answer: Any, wait: Waiter, on_event: OnEvent | None = None
) -> RunResult:
    """Continue the request that a paused result belongs to."""
    pause = getattr(paused, "_pause", None)
    if not isinstance(pause, Pause):
        raise ResumeError("Only a guard's result whose status is 'paused' can be resumed.")
    return await _serve(pause.request, wait, pause.claim(answer), on_event)


async def _serve(
    request: Request, wait: Waiter, resumed: Question | None, on_event: OnEvent | None
) -> RunResult:
    """Answer the request, and pass its events to `on_event` for as long as the deadline allows."""
    if on_event is None:
        return await _answer_observed(request, wait, resumed)
    listener = Listener(on_event, lambda: request.has_deadline)
    request.run.listen(listener)
    try:
        result = await _answer_observed(request, wait, resumed)
        listener(Finished(result))
        await listener.flush(wait, request.time_left)
        return result
    finally:
        listener.close()


async def _serve_stream(request: Request, wait: Waiter, put: OnEvent) -> None:
    """Answer the request, and pass its events to `put`, which never blocks."""
    is_open = True

    def listener(event: Event) -> None:
        if is_open:  # Abandoned work may go on reporting.
            put(event)

    request.run.listen(listener)
    try:
        result = await _answer_observed(request, wait, None)
    finally:
        is_open = False
    put(Finished(result))


async def _answer_observed(request: Request, wait: Waiter, resumed: Question | None) -> RunResult:
    """Answer the request inside its run and the observers. The run is finished, however that ends."""
    run = request.run
    answer: Callable[[], Awaitable[RunResult]] = partial(request.answer, wait, resumed)
    for observer in observers:
        answer = partial(observer.agent, run, answer)
    try:
        with run.entered():
            return await answer()
    finally:
        run.finish()
