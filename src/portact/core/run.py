"""The one object to which every agent reports: before a model request, on its reply, and around a tool.

Runs nest. What a run spends counts against every run above it, and a stop reaches every run below it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from itertools import count
from typing import TYPE_CHECKING, Any, NoReturn

from portact import events
from portact.adapter import is_pause
from portact.core.arguments.parse import as_dict
from portact.core.budget import Breach, Budget, Limits
from portact.core.metering import Reply, measure
from portact.core.names import tool_name
from portact.core.output import FailureText
from portact.core.records import OUTCOME_UNKNOWN, Step, StopReason, ToolCall
from portact.core.watch import Ending, watchers
from portact.errors import AgentStopped

if TYPE_CHECKING:
    from portact.core.call import Policy

current: ContextVar[Run | None] = ContextVar("portact_run", default=None)
_NO_LIMITS = Limits()


class Stop(BaseException):
    """Unwinds a stopped run. Frameworks turn an `Exception` into a retry, or even into the answer."""


def active_run() -> Run | None:
    """The run in progress. A task that outlives the run which answered is no longer bound by it."""
    run = current.get()
    while run is not None and run.finished and not run.abandoned:
        run = run.parent
    return run


class Run:
    def __init__(
        self,
        limits: Limits = _NO_LIMITS,
        *,
        parent: Run | None = None,
        deps: Any = None,
        history: Sequence[Any] = (),
    ) -> None:
        self.parent = parent
        self._above: tuple[Run, ...] = parent.lineage() if parent else ()
        self.agent = "agent"
        self.query = ""
        self.deps: Any = parent.deps if deps is None and parent else deps
        self.history: Sequence[Any] = history or (parent.history if parent else ())
        self.policies: tuple[Policy, ...] = parent.policies if parent else ()
        """Applied to every action that is called in this run."""
        self.driven = False
        """Whether the agent reports its tool calls. Otherwise actions report their own."""
        self.depth: int = parent.depth + bool(parent._open) if parent else 0
        """How many tool calls lie between this run and the first."""
        self.listeners: tuple[Callable[[events.Event], None], ...] = parent.listeners if parent else ()
        self.streaming: bool = parent is not None and parent.streaming and not self.depth
        """Whether someone reads the text as it arrives, so that models should stream."""
        self.has_spoken = False
        self.serials = count()
        self.steps: list[Step] = []
        self.tool_calls: list[ToolCall] = []
        self.artifacts: list[Any] = []
        self.untraced: list[str] = []
        """The names of the reported tool calls for which tracing has yet to make a span."""
        self.last_reply: Reply | None = None
        self.stop_reason: StopReason | None = None
        self.error: BaseException | None = None
        self.announced: BaseException | None = None
        self.finished = False
        self._budget = Budget(limits)
        self._prices: tuple[float, float] | None = limits.prices or (parent._prices if parent else None)
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._deadline = None if limits.timeout is None else time.monotonic() + limits.timeout
        self._open: list[str] = []
        """The names of the tool calls that are under way."""
        self._prompts: dict[int, tuple[Run, Step, Any]] = {}
        """The requests that await a reply, here or in a run below."""
        self._endings: dict[int, list[Ending | None]] = {}
        self._on_stop: dict[object, Callable[[], object]] = {}

    @property
    def limits(self) -> Limits:
        return self._budget.limits

    @property
    def abandoned(self) -> bool:
        return self.stop_reason is not None or (self.parent is not None and self.parent.abandoned)

    @property
    def time_left(self) -> float | None:
        above = self.parent.time_left if self.parent else None
        if self._deadline is None:
            return above
        own = max(0.0, self._deadline - time.monotonic())
        return own if above is None else min(own, above)

    def lineage(self) -> tuple[Run, ...]:
        """This run, and then each one above it."""
        return self, *self._above

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    def before_request(self, model: str, prompt: Any) -> Step:
        """Admit a model request. `prompt` is read only if its tokens have to be estimated."""
        step = Step(model=model)
        with self._lock:
            self._enforce(Budget.admit_request)
            for run in self.lineage():
                run._prompts[id(step)] = self, step, prompt
                run._budget.requests += 1
                run.steps.append(step)
                run.has_spoken = False
        if watchers:
            self._endings[id(step)] = [watcher.request(step, prompt) for watcher in watchers]
        self.emit(events.ModelRequested, model)
        return step

    def on_text(self, text: str) -> None:
        """Pass text on as it arrives. What is said inside a tool is not for the user."""
        if text and self.listeners and not self.depth and not self._open and not self.abandoned:
            for run in self.lineage():
                run.has_spoken = True
            self.emit(events.TextArrived, text)

    def on_reply(self, step: Step, reply: Reply | None) -> None:
        """Count a reply, and admit its tool calls as a whole. `None` is a request that failed."""
        calls = [(call.name, as_dict(call.arguments)) for call in reply.calls] if reply else []
        with self._lock:
            self.last_reply = reply
            pending = self._withdraw(step)
            if reply is not None and pending is not None:
                step.text, step.calls = reply.text, calls
                self._spend(step, pending[2], reply)
        self._end(id(step), reply)
        if reply is None:
            return
        self.emit(events.ModelReplied, step)
        if not calls:
            self.check()
            return
        asked = [parsed for parsed, call in zip(calls, reply.calls, strict=True) if call.is_tool]
        with self._lock:
            self._enforce(Budget.admit_calls, [name for name, _ in asked])
            if reply.truncated:
                self.refuse("truncated", "the model's reply was cut off in its tool calls")
            self._admit_repeats(asked)

    def before_tool(self, name: str, arguments: Any, *, in_reply: bool = True) -> ToolCall:
        """Admit a tool call. One that was in no reply, as it came from code, is checked for repeats."""
        with self._lock:
            self._enforce(Budget.admit_calls, [name])
            if not in_reply:
                self._admit_repeats([(name, as_dict(arguments))])
            for run in self.lineage():
                run._budget.calls[name] += 1
        return self._open_call(name, arguments)

    def before_action(self, name: str, arguments: Any) -> ToolCall | None:
        """An action reports itself, unless a driver has. Inside another tool it is listed, not counted."""
        self.check()
        with self._lock:
            reported = self.driven and tool_name(name) in self._open
        if reported:
            return None
        if self.driven:
            return self._open_call(name, arguments)
        return self.before_tool(name, arguments, in_reply=False)

    def after_tool(self, call: ToolCall, result: Any, *, failed: bool = False) -> None:
        call.result = result
        if failed or isinstance(result, FailureText):
            call.status = "unknown" if OUTCOME_UNKNOWN in str(result) else "failed"
        else:
            call.status = "ok"
        with self._lock:
            for run in self._answering():
                run._budget.note_result(call.name, call.arguments, result)
        self._close_call(call)

    def tool_raised(self, call: ToolCall, error: Exception) -> None:
        """The tool failed, unless the error is its framework's way to pause."""
        if is_pause(error):
            self.pause_tool(call)
        else:
            self.after_tool(call, error, failed=True)

    def pause_tool(self, call: ToolCall) -> None:
        """A paused call starts again from its top, and must not be counted twice."""
        call.status = "paused"
        with self._lock:
            for run in self.lineage():
                run._budget.calls[call.name] = max(0, run._budget.calls[call.name] - 1)
        self._close_call(call)

    def keep_artifact(self, artifact: Any) -> None:
        for run in self.lineage():
            if not any(kept is artifact for kept in run.artifacts):
                run.artifacts.append(artifact)

    def absorb(self, steps: Sequence[Step], calls: Sequence[ToolCall]) -> None:
        """Count what happened inside a tool that is replayed, and so does not run."""
        with self._lock:
            for run in self.lineage():
                run.steps += steps
                run.tool_calls += calls
                run._budget.requests += len(steps)
                for step in steps:
                    run._budget.spend(step.usage)

    def emit(self, kind: Callable[..., events.Event], *fields: Any) -> None:
        """Tell the listeners. Records are copied, as the run goes on changing them."""
        if self.listeners:
            records = (copy(field) if isinstance(field, Step | ToolCall) else field for field in fields)
            event = kind(*records, depth=self.depth)
            for listener in self.listeners:
                listener(event)

    def refuse(self, reason: StopReason, cause: BaseException | str) -> NoReturn:
        """Give the run up, and unwind it."""
        self.stop(reason, cause)
        raise Stop(reason)

    def check(self) -> None:
        """Raise `Stop` if this run may not go on."""
        run: Run | None = self
        while run is not None:
            if run.stop_reason is None and run._deadline is not None and time.monotonic() >= run._deadline:
                run.stop("timeout", f"no answer within {run.limits.timeout:g} s")
            if run.stop_reason is not None:
                raise Stop(run.stop_reason)
            run = run.parent

    def stop(self, reason: StopReason, cause: BaseException | str) -> None:
        """Give the run up. The first reason stands."""
        with self._lock:
            if self.stop_reason is not None:
                return
            self.error = AgentStopped(cause) if isinstance(cause, str) else cause
            self.stop_reason = reason
            callbacks = list(self._on_stop.values())
        for callback in callbacks:
            callback()

    @contextmanager
    def on_stop(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` if this run, or one above it, is stopped during the block. It may come twice."""
        key = object()
        with self._lock:
            for run in self.lineage():
                run._on_stop[key] = callback
        try:
            if self.abandoned:
                callback()
            yield
        finally:
            with self._lock:
                for run in self.lineage():
                    del run._on_stop[key]

    def finish(self) -> None:
        """End the run, or pause it. A request that was cut short may still be billed, so it is estimated."""
        with self._lock:
            self.finished = True
            self._finished_at = time.monotonic()
            for run, step, prompt in list(self._prompts.values()):
                if run is self or self.abandoned:  # A run below may notice the stop only after our result.
                    run._withdraw(step)
                    run._spend(step, prompt, Reply())
        for key in list(self._endings):
            self._end(key)

    def reopen(self) -> None:
        """Go on after a pause, with the time that was left."""
        self.finished = False
        if self._deadline is not None:
            self._deadline += time.monotonic() - self._finished_at

    def _withdraw(self, step: Step) -> tuple[Run, Step, Any] | None:
        pending = self._prompts.get(id(step))
        for run in self.lineage():
            run._prompts.pop(id(step), None)
        return pending

    def _spend(self, step: Step, prompt: Any, reply: Reply) -> None:
        step.usage = measure(step.model, prompt, reply, self._prices)
        for run in self.lineage():
            run._budget.spend(step.usage)

    def _open_call(self, name: str, arguments: Any) -> ToolCall:
        call = ToolCall(name=name, arguments=arguments)
        with self._lock:
            self._open.append(name)
            for run in self.lineage():
                run.tool_calls.append(call)
        if watchers:
            self._endings[id(call)] = [watcher.tool(self, call) for watcher in watchers]
        self.emit(events.ToolStarted, call)
        return call

    def _close_call(self, call: ToolCall) -> None:
        with self._lock:
            if call.name in self._open:
                self._open.remove(call.name)
        self._end(id(call))
        self.emit(events.ToolEnded, call)

    def _end(self, key: int, reply: Reply | None = None) -> None:
        for ending in filter(None, self._endings.pop(key, ())):
            ending(reply)

    def _answering(self) -> list[Run]:
        """This run, and those above it whose answer will be this one's."""
        return [run for run in self.lineage() if run.depth == self.depth]

    def _admit_repeats(self, calls: list[tuple[str, Any]]) -> None:
        for run in self._answering():
            if breach := run._budget.admit_repeats(calls):
                run.refuse(*breach)

    def _enforce(self, admit: Callable[..., Breach | None], *asked: Any) -> None:
        self.check()
        for run in self.lineage():
            if run._budget.limits is not _NO_LIMITS and (breach := admit(run._budget, *asked)):
                run.refuse(*breach)
