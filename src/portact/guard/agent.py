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
from portact.guard.driver import Driver, Question
from portact.guard.engine import Candidate, Pause, Request
from portact.guard.event_stream import EventStream
from portact.guard.ledger import Ledger
from portact.guard.listener import Listener, OnEvent
from portact.run.observers import observers
from portact.run.run import Run, active_run
from portact.tools.action import BaseAction
from portact.tools.options import Options
from portact.types.media import Media
from portact.types.results import OutputT, RunResult

Query = str | Sequence[str | Media]
"""What an agent is asked: text, or a list of texts and files."""


class Agent(ABC, Generic[OutputT]):
    """The base of portact's agents. One agent serves many threads and tasks at once."""

    _takes_options = False
    _output_type: Any = None
    _blocked_by: tuple[type[BaseException], ...] = ()

    def run(
        self,
        query: Query,
        *,
        history: Sequence[Any] | None = None,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult[OutputT]:
        """Answer `query`. A failure is reported in the result, not raised.

        Args:
            query: Text, or a list of texts and `Media`.
            history: Earlier turns as Chat Completions dicts, such as an earlier result's `messages`.
            deps: Any object of the caller's, which actions find in their `ActionContext`.
            on_event: Called with each event in order, usually from another thread. If it raises, that
                is logged. If it is slow, the run goes on without it, and still ends by its deadline.
            options: For a guarded framework agent, keywords of its own run, such as `config`. A guard
                with a store also takes `request_id`.
        """
        return complete(self._answer(self._question(query, history, deps, options), BLOCKING, on_event))

    async def arun(
        self,
        query: Query,
        *,
        history: Sequence[Any] | None = None,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult[OutputT]:
        """`run`, for async callers. Cancelling it stops the run."""
        return await self._answer(self._question(query, history, deps, options), AWAITING, on_event)

    def stream(
        self, query: Query, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> Generator[Event, None, None]:
        """The events of a run as they happen, up to `Finished`. Closing the iterator stops the run."""
        with _event_stream(self._request(self._question(query, history, deps, options)), BLOCKING) as stream:
            while event := complete(stream.next()):
                yield event

    async def astream(
        self, query: Query, *, history: Sequence[Any] | None = None, deps: Any = None, **options: Any
    ) -> AsyncGenerator[Event, None]:
        """`stream`, for async callers."""
        with _event_stream(self._request(self._question(query, history, deps, options)), AWAITING) as stream:
            while event := await stream.next():
                yield event

    def resume(
        self,
        paused: RunResult | str,
        answer: Any = None,
        *,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult[OutputT]:
        """Continue a paused run, with the budget that it had left. The pause itself costs no time.

        Args:
            paused: The result whose status is `"paused"`, or its token. A run that was saved in a store is
                resumed once, and a second call gives the first one's result. For any other, a second call
                raises `ResumeError`.
            answer: `True` or `False` for every pending approval. For a saved run, also a dict with one of
                these or a `Decision` for each approval's id. For any other, also what the framework takes: a
                value or `Command` for LangGraph, `DeferredToolResults` for Pydantic AI.
            deps: For a saved run, whose `deps` were not stored.
            options: For a saved run, the framework's keywords again. Only a thread's id was stored.
        """
        request, resumed = complete(self._reopen(paused, answer, deps, options, BLOCKING))
        return complete(_serve(request, BLOCKING, resumed, on_event))

    async def aresume(
        self,
        paused: RunResult | str,
        answer: Any = None,
        *,
        deps: Any = None,
        on_event: OnEvent | None = None,
        **options: Any,
    ) -> RunResult[OutputT]:
        """`resume`, for async callers."""
        request, resumed = await self._reopen(paused, answer, deps, options, AWAITING)
        return await _serve(request, AWAITING, resumed, on_event)

    def stream_resume(
        self, paused: RunResult | str, answer: Any = None, *, deps: Any = None, **options: Any
    ) -> Generator[Event, None, None]:
        """`resume`, with the events as `stream` gives them."""
        request, resumed = complete(self._reopen(paused, answer, deps, options, BLOCKING))
        with _event_stream(request, BLOCKING, resumed) as stream:
            while event := complete(stream.next()):
                yield event

    async def astream_resume(
        self, paused: RunResult | str, answer: Any = None, *, deps: Any = None, **options: Any
    ) -> AsyncGenerator[Event, None]:
        """`stream_resume`, for async callers."""
        request, resumed = await self._reopen(paused, answer, deps, options, AWAITING)
        with _event_stream(request, AWAITING, resumed) as stream:
            while event := await stream.next():
                yield event

    def as_action(self, name: str, description: str, **options: Unpack[Options]) -> BaseAction:
        """This agent as a tool that takes a `query`. Its run spends the budget of the run that calls it."""
        return AgentAction(self, name, description).with_options(**options)

    @abstractmethod
    def _candidates(self) -> Iterable[Candidate]:
        """The agents that may answer one request, in the order in which they are tried."""

    def _first_driver(self) -> Driver | None:
        """The driver that is handed each question as it is, if there is one."""
        return None

    def _check(self, question: Question) -> None:
        """Raise `DefinitionError` for a fault of the caller's, which must not be reported as the agent's."""

    def _question(
        self, query: Query, history: Sequence[Any] | None, deps: Any, options: dict[str, Any]
    ) -> Question:
        parts = query if isinstance(query, list | tuple) and query else [query]
        if not all(isinstance(part, str | Media) for part in parts):
            raise DefinitionError(
                f"The query is a {type(query).__name__}. Give text, or a list of texts and Media, "
                "and pass earlier turns as history=."
            )
        if isinstance(history, str) or not isinstance(history, Sequence | None):
            raise DefinitionError('history is a list of turns, such as [{"role": "user", "content": "Hi"}].')
        if options and not self._takes_options:
            raise DefinitionError(f"{type(self).__name__} takes no {', '.join(options)}. Leave it out.")
        texts = [part for part in parts if isinstance(part, str)]
        media = [part for part in parts if isinstance(part, Media)]
        question = Question("\n".join(texts), list(history or ()), deps, options, media=media)
        self._check(question)
        return question

    def _request(self, question: Question) -> Request:
        return Request(self._new_run(question), question, self._candidates())

    def _new_run(self, question: Question) -> Run:
        return Run(
            parent=active_run(),
            deps=question.deps,
            history=question.history,
            agent=type(self).__name__,
            query=question.query,
            ledger=Ledger(),
            blocked_by=self._blocked_by,
        )

    async def _answer(self, question: Question, wait: Waiter, on_event: OnEvent | None = None) -> RunResult:
        return await _serve(self._request(question), wait, None, on_event)

    async def _reopen(
        self, paused: RunResult | str, answer: Any, deps: Any, options: dict[str, Any], wait: Waiter
    ) -> tuple[Request, Question | None]:
        """The request that has paused, and the question with which its latest candidate goes on."""
        if isinstance(paused, str) or getattr(paused, "token", None) is not None:
            raise ResumeError("Only a guard with the same store= can resume a run by its token.")
        is_paused = isinstance(getattr(paused, "_pause", None), Pause)
        if is_paused and (deps is not None or options):
            raise ResumeError(
                "This run was not saved in a store, and keeps its deps and keywords. Pass none."
            )
        return _claim(paused, answer)


async def resume_request(paused: RunResult, answer: Any, wait: Waiter) -> RunResult:
    """Continue the request that a paused result belongs to."""
    request, resumed = _claim(paused, answer)
    return await _serve(request, wait, resumed, None)


def _claim(paused: RunResult, answer: Any) -> tuple[Request, Question]:
    pause = getattr(paused, "_pause", None)
    if not isinstance(pause, Pause):
        raise ResumeError("Only a guard's result whose status is 'paused' can be resumed.")
    return pause.request, pause.claim(answer)


def _event_stream(request: Request, wait: Waiter, resumed: Question | None = None) -> EventStream:
    request.start_streaming()
    return EventStream(request.run, wait, partial(_serve_stream, request, wait, resumed))


async def _serve(
    request: Request, wait: Waiter, resumed: Question | None, on_event: OnEvent | None
) -> RunResult:
    """Answer the request, and pass its events to `on_event` for as long as the deadline allows."""
    if on_event is None:
        return await _answer_observed(request, wait, resumed)
    listener = Listener(on_event, lambda: request.has_deadline)
    request.listen(listener)
    try:
        result = await _answer_observed(request, wait, resumed)
        listener(Finished(result))
        await listener.flush(wait, request.time_left)
        return result
    finally:
        listener.close()


async def _serve_stream(request: Request, wait: Waiter, resumed: Question | None, put: OnEvent) -> None:
    """Answer the request, and pass its events to `put`, which never blocks."""
    is_open = True

    def listener(event: Event) -> None:
        if is_open:  # Abandoned work may go on reporting.
            put(event)

    request.listen(listener)
    try:
        result = await _answer_observed(request, wait, resumed)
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
