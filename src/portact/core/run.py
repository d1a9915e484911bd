"""The one object to which every agent reports: before a model request, on its reply, and around a tool.

Runs nest. What a run spends counts against every run above it, and a stop reaches every run below it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from portact.core.budget import Breach, Budget, Limits
from portact.core.metering import Reply, measure
from portact.core.output import FailureText
from portact.core.records import Step, StopReason, ToolCall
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
        self.deps: Any = parent.deps if deps is None and parent else deps
        self.history = history
        self.policies: tuple[Policy, ...] = parent.policies if parent else ()
        """Applied to every action that is called in this run."""
        self.driven = False
        """Whether the agent reports its tool calls. Otherwise actions report their own."""
        self.steps: list[Step] = []
        self.tool_calls: list[ToolCall] = []
        self.artifacts: list[Any] = []
        self.last_reply: Reply | None = None
        self.stop_reason: StopReason | None = None
        self.error: BaseException | None = None
        self.finished = False
        self._budget = Budget(limits)
        self._prices: tuple[float, float] | None = limits.prices or (parent._prices if parent else None)
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._deadline = None if limits.timeout is None else time.monotonic() + limits.timeout
        self._prompts: dict[int, tuple[Step, Any]] = {}
        self._on_stop: dict[object, Callable[[], object]] = {}

    @property
    def limits(self) -> Limits:
        return self._budget.limits

    @property
    def abandoned(self) -> bool:
        return any(run.stop_reason is not None for run in self.lineage())

    @property
    def time_left(self) -> float | None:
        deadlines = [run._deadline for run in self.lineage() if run._deadline is not None]
        return max(0.0, min(deadlines) - time.monotonic()) if deadlines else None

    def lineage(self) -> Iterator[Run]:
        run: Run | None = self
        while run is not None:
            yield run
            run = run.parent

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
            self._enforce(lambda budget: budget.admit_request())
            self._prompts[id(step)] = step, prompt
            for run in self.lineage():
                run._budget.requests += 1
                run.steps.append(step)
        return step

    def on_reply(self, step: Step, reply: Reply | None) -> None:
        """Count a reply, and admit its tool calls as a whole. `None` is a request that failed."""
        with self._lock:
            self.last_reply = reply
            pending = self._prompts.pop(id(step), None)
            if reply is None:
                return
            if pending is not None:
                step.text, step.calls = reply.text, [(call.name, call.arguments) for call in reply.calls]
                self._spend(step, pending[1], reply)
            self._enforce(lambda budget: budget.admit_calls(c.name for c in reply.calls if c.is_tool))
            if reply.truncated and reply.calls:
                self._refuse(Breach("truncated", "the model's reply was cut off in its tool calls"))
            self._refuse(self._budget.admit_repeats((c.name, c.arguments) for c in reply.calls if c.is_tool))

    def before_tool(self, name: str, arguments: Any, *, in_reply: bool = True) -> ToolCall:
        """Admit a tool call. One that a model made from code was in no reply, so it is checked for repeats."""
        call = ToolCall(name=name, arguments=arguments)
        with self._lock:
            self._enforce(lambda budget: budget.admit_calls([name]))
            if not in_reply:
                self._refuse(self._budget.admit_repeats([(name, arguments)]))
            for run in self.lineage():
                run._budget.calls[name] += 1
                run.tool_calls.append(call)
        return call

    def after_tool(self, call: ToolCall, result: Any, *, failed: bool = False) -> None:
        call.result = result
        call.status = "failed" if failed or isinstance(result, FailureText) else "ok"
        with self._lock:
            self._budget.note_result(call.name, call.arguments, result)

    def pause_tool(self, call: ToolCall) -> None:
        """A paused call starts again from its top, and must not be counted twice."""
        call.status = "paused"
        with self._lock:
            for run in self.lineage():
                run._budget.calls[call.name] -= 1

    def check(self) -> None:
        """Raise `Stop` if this run may not go on."""
        for run in self.lineage():
            if run.stop_reason is None and run._deadline is not None and time.monotonic() >= run._deadline:
                run.stop("timeout", f"no answer within {run.limits.timeout:g} s")
            if run.stop_reason is not None:
                raise Stop(run.stop_reason)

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
            while self._prompts:
                self._spend(*self._prompts.popitem()[1], Reply())

    def reopen(self) -> None:
        """Go on after a pause, with the time that was left."""
        self.finished = False
        if self._deadline is not None:
            self._deadline += time.monotonic() - self._finished_at

    def _spend(self, step: Step, prompt: Any, reply: Reply) -> None:
        step.usage = measure(step.model, prompt, reply, self._prices)
        for run in self.lineage():
            run._budget.spend(step.usage)

    def _enforce(self, admit: Callable[[Budget], Breach | None]) -> None:
        self.check()
        for run in self.lineage():
            run._refuse(admit(run._budget))

    def _refuse(self, breach: Breach | None) -> None:
        if breach is not None:
            self.stop(*breach)
            raise Stop(breach.reason)
