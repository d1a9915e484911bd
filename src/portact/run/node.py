"""`RunNode`: a run's place among nested runs, its data, and how it stops. `Run` adds the reporting."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from itertools import count
from typing import Any, NoReturn, Self

from portact import events
from portact.concurrency.cancel_scope import CancelScope, Stop, active_scope
from portact.errors import causes_of
from portact.frameworks import is_block
from portact.run.budget import Breach, Budget, Limits
from portact.run.callers import Caller
from portact.run.journal import ROOT, Journal, Suspended
from portact.run.observers import Listener
from portact.run.state import Effect, RunState
from portact.stores.keys import short_hash
from portact.types.messages import Message
from portact.types.records import Step, StopReason, ToolCall

current: ContextVar[Any] = ContextVar("portact_run", default=None)
"""The run that the calling code was started in. Read it through `active_run`."""

NO_LIMITS = Limits()


class RunNode:
    """One run in a tree of runs.

    A request has a run, each agent that tries to answer it has one inside that, and an agent inside a tool
    has one further in. What a run spends counts against every run around it, and a stop reaches every run
    inside it. Only the run's own methods change it.

    Args:
        agent: The name of the agent, for traces and recordings.
        reports_tools: The agent's driver reports its tool calls. Otherwise actions report themselves.
        streaming: Someone reads the text as it arrives, so models should stream.
        ledger: The policy that keeps side effects from being repeated. That of a run above is kept.
        blocked_by: Exceptions that mean that the application refused the request.
        label: Tells it from its siblings in a saved request. By default, its agent and its query do.
        can_continue: After a pause the agent is handed its calls so far. Otherwise it starts again.
    """

    def __init__(
        self,
        limits: Limits = NO_LIMITS,
        *,
        parent: Self | None = None,
        deps: Any = None,
        history: Sequence[Any] = (),
        agent: str = "agent",
        query: str = "",
        reports_tools: bool = False,
        streaming: bool = False,
        ledger: Callable[..., Awaitable[Any]] | None = None,
        blocked_by: tuple[type[BaseException], ...] = (),
        label: str | None = None,
        can_continue: bool = False,
    ) -> None:
        self._state = RunState(budget=Budget(limits), agent=agent, query=query)
        self._parent = parent
        self._cancel_scope = CancelScope(limits.timeout, self._enclosing_scope())
        self._caller = Caller(deps, request=object())
        self._history, self._prices = history, limits.prices
        self._reports_tools, self._streaming = reports_tools, streaming
        self._ledger, self._blocked_by = ledger, blocked_by
        self._ancestors: tuple[Self, ...] = ()
        self._depth = 0
        self._listeners: tuple[Listener, ...] = ()
        self._lock = threading.RLock()
        self._announced_error: BaseException | None = None
        self._id_counter = count()
        self._can_continue, self._has_denied_call = can_continue, False
        self._journal: Journal | None = None
        self._path, self._may_pause = "", False
        if parent is not None:
            self._inherit(parent, deps)
        if parent is not None and parent._journal is not None:
            outer_path, self._may_pause = parent._position()
            label = label or short_hash((agent, query), 12)
            self._restore(parent._journal, parent._journal.unique_path(outer_path + label))

    def _inherit(self, parent: Self, deps: Any) -> None:
        self._ancestors, self._lock, self._listeners = parent.lineage(), parent._lock, parent._listeners
        self._depth = parent._depth + parent._is_in_tool()
        self._streaming = self._streaming or (parent._streaming and self._depth == 0)
        self._history = self._history or parent._history
        self._prices = self._prices or parent._prices
        self._ledger = parent._ledger or self._ledger
        self._blocked_by += parent._blocked_by
        if deps is None or deps is parent.deps:
            self._caller = parent._caller

    def _restore(self, journal: Journal, path: str) -> None:
        """Become part of a saved request, and start from what earlier workers did at `path`."""
        self._journal, self._path = journal, path
        self._state = replace(journal.saved.part(path, self.limits), agent=self.agent, query=self.query)
        self._cancel_scope.spend(journal.recall(f"seconds:{path}") or 0.0)

    def _position(self) -> tuple[str, bool]:
        """The path that the calling code is inside, and whether code there may pause."""
        return self._path, self._may_pause

    def _enclosing_scope(self) -> CancelScope | None:
        """An action's `timeout` may lie between this run and its parent."""
        if self._parent is self.active():
            return active_scope()
        return None if self._parent is None else self._parent._cancel_scope

    def _is_in_tool(self) -> bool:
        return False

    @classmethod
    def active(cls) -> Self | None:
        """The run in progress. A task that outlives a run which answered is no longer bound by that run."""
        run: Self | None = current.get()
        while run is not None and run.finished and not run.abandoned:
            run = run.parent
        return run

    @property
    def parent(self) -> Self | None:
        """The run around this one."""
        return self._parent

    @property
    def depth(self) -> int:
        """How many tool calls lie between this run and the outermost."""
        return self._depth

    @property
    def agent(self) -> str:
        """The name of the agent."""
        return self._state.agent

    @property
    def query(self) -> str:
        """What the agent was asked."""
        return self._state.query

    @property
    def history(self) -> Sequence[Any]:
        """The earlier turns, as the caller gave them."""
        return self._history

    @property
    def deps(self) -> Any:
        """The caller's own object."""
        return self._caller.deps

    @property
    def caller(self) -> Caller:
        """Whom the run is for."""
        return self._caller

    @property
    def limits(self) -> Limits:
        """This run's own limits. Those of the runs around it hold as well."""
        return self._state.budget.limits

    @property
    def streaming(self) -> bool:
        """Whether someone reads the text as it arrives, so that models should stream."""
        return self._streaming

    @property
    def has_listeners(self) -> bool:
        """Whether anyone is given the run's events."""
        return bool(self._listeners)

    @property
    def reports_tools(self) -> bool:
        """Whether the agent's driver reports its tool calls."""
        return self._reports_tools

    @property
    def ledger(self) -> Callable[..., Awaitable[Any]] | None:
        """The policy that keeps side effects from being repeated, if the run has one."""
        return self._ledger

    @property
    def journal(self) -> Journal | None:
        """The saved side of the request, if its guard has a store."""
        return self._journal

    @property
    def path(self) -> str:
        """This run's place in a saved request. See `Journal`."""
        return self._path

    @property
    def may_pause(self) -> bool:
        """Whether an action that is called here pauses through the store, with no help from its framework."""
        return self._may_pause

    @property
    def can_continue(self) -> bool:
        """Whether the agent is handed its calls so far after a pause, and so need not start again."""
        return self._can_continue

    @property
    def is_waiting(self) -> bool:
        """Whether a call inside this run of a saved request waits for a person."""
        return self._journal is not None and bool(self._journal.open_questions(self._path))

    @property
    def effects(self) -> Sequence[Effect]:
        """The ledger's entries so far."""
        return self._state.effects

    @property
    def artifacts(self) -> Sequence[Any]:
        """What actions have made for the user so far."""
        return self._state.artifacts

    @property
    def steps(self) -> Sequence[Step]:
        """The model requests so far."""
        return self._state.steps

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        """The tool calls so far."""
        return self._state.tool_calls

    @property
    def cancel_scope(self) -> CancelScope:
        """The run's deadline and stop signal."""
        return self._cancel_scope

    @property
    def stop_reason(self) -> StopReason | None:
        """Why this run itself was stopped, if it was."""
        return self._cancel_scope.reason

    @property
    def error(self) -> BaseException | None:
        """The exception behind `stop_reason`."""
        return self._cancel_scope.error

    @property
    def abandoned(self) -> bool:
        """Whether this run, or one around it, has been stopped."""
        return self._cancel_scope.cancelled

    @property
    def finished(self) -> bool:
        """Whether the run has ended or paused."""
        return self._cancel_scope.closed

    @property
    def time_left(self) -> float | None:
        """The seconds until the nearest deadline, if there is one."""
        return self._cancel_scope.time_left

    def lineage(self) -> tuple[Self, ...]:
        """This run, and then each one around it."""
        return self, *self._ancestors

    def same_depth_runs(self) -> list[Self]:
        """This run, and those around it whose answer will be this one's."""
        return [run for run in self.lineage() if run.depth == self.depth]

    def snapshot(self) -> RunState:
        """A copy of the run's data, which later work does not change."""
        with self._lock:
            state, budget = self._state, self._state.budget
            # Steps are numbered through the outermost run. In the copy they count from this run's first.
            positions: dict[int | None, int] = {step.index: n for n, step in enumerate(state.steps)}
            return replace(
                state,
                budget=replace(
                    budget,
                    calls=dict(budget.calls),
                    repeats=dict(budget.repeats),
                    results=dict(budget.results),
                ),
                messages=[Message.from_dict(turn) for turn in self._history if isinstance(turn, Mapping)],
                steps=[replace(step, index=positions[step.index]) for step in state.steps],
                tool_calls=[replace(call, step=positions.get(call.step)) for call in state.tool_calls],
                artifacts=list(state.artifacts),
                effects=[copy(effect) for effect in state.effects if effect.outcome != "not_done"],
                memos={} if self._journal is None else self._journal.memos,
                stop_reason=self.stop_reason,
                seconds_used=self._cancel_scope.seconds_used,
            )

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make this the run of the block, and of the threads and tasks that copy its context."""
        token = current.set(self)
        try:
            with self._cancel_scope.entered():
                yield
        finally:
            current.reset(token)

    def check(self) -> None:
        """Raise `Stop` if the run may not go on."""
        self._cancel_scope.check()

    def stop(self, reason: StopReason, cause: BaseException | str) -> None:
        """Stop the run. Only the first reason is kept. A guardrail's exception always means `"blocked"`."""
        if isinstance(cause, BaseException) and self.is_blocked_by(cause):
            reason = "blocked"
        self._cancel_scope.cancel(reason, cause)

    def refuse(self, reason: StopReason, cause: BaseException | str) -> NoReturn:
        """Stop the run, and raise `Stop` to unwind it."""
        self.stop(reason, cause)
        raise Stop(reason)

    def note_denied_call(self) -> None:
        """Note that a guardrail has denied one tool call, while the agent goes on.

        If the agent is then stopped, the request is blocked, as a fallback might make that call.
        """
        for run in self.lineage():
            run._has_denied_call = True

    @property
    def has_denied_call(self) -> bool:
        """Whether a guardrail has denied a tool call inside this run."""
        return self._has_denied_call

    def suspend(self) -> NoReturn:
        """Unwind the agent of a saved request, as a call of it waits for a person."""
        self.refuse("error", Suspended())

    def is_blocked_by(self, error: BaseException) -> bool:
        """Whether `error`, or an exception behind it, says that a guardrail refused the request."""
        return any(isinstance(cause, self._blocked_by) or is_block(cause) for cause in causes_of(error))

    def on_stop(self, callback: Callable[[], object]) -> AbstractContextManager[None]:
        """Call `callback` if the run is stopped before the `with` block ends. It may be called twice."""
        return self._cancel_scope.on_cancel(callback)

    def reopen(self) -> None:
        """Go on after a pause, with the time that was left."""
        self._cancel_scope.reopen()
        self._state.resumed_at = len(self._state.tool_calls)

    def start_saving(self, journal: Journal) -> None:
        """Make this the run of a saved request, before any agent starts."""
        self._may_pause = True
        self._restore(journal, ROOT)
        self._state.artifacts = list(journal.saved.artifacts)

    def start_streaming(self) -> None:
        """Note that someone reads the text as it arrives."""
        self._streaming = True

    def listen(self, listener: Listener) -> None:
        """Send `listener` the events of this run, and of those that start inside it from now on."""
        if listener not in self._listeners:
            self._listeners += (listener,)

    def emit(self, kind: Callable[..., events.Event], *fields: Any) -> None:
        """Send an event to the listeners. Records are copied, as the run goes on changing them."""
        if self._listeners:
            copies = [copy(field) if isinstance(field, Step | ToolCall) else field for field in fields]
            event = kind(*copies, depth=self._depth)
            for listener in self._listeners:
                listener(event)

    def announce_stop(self) -> None:
        """Emit `Stopped` if the run was. An agent that wraps another stops with its error, and is silent."""
        if self.stop_reason is not None and self.error is not self._announced_error:
            self.emit(events.Stopped, self.stop_reason, self.error)
            for run in self.lineage():
                run._announced_error = self.error

    def keep_artifact(self, artifact: Any) -> None:
        """Add something that an action made for the user."""
        for run in self.lineage():
            if not any(kept is artifact for kept in run._state.artifacts):
                run._state.artifacts.append(artifact)

    def keep_effect(self, effect: Effect) -> None:
        """Add a ledger entry, as its call starts."""
        with self._lock:
            for run in self.lineage():
                run._state.effects.append(effect)

    def next_serial(self) -> int:
        """A number that this run has not given before."""
        return next(self._id_counter)

    def _enforce(self, check: Callable[[Budget], Breach | None]) -> None:
        """Stop the innermost run whose budget `check` finds a breach in."""
        self.check()
        for run in self.lineage():
            if run.limits is not NO_LIMITS and (breach := check(run._state.budget)):
                run.refuse(*breach)
