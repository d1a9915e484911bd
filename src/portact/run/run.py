"""`Run`: the object to which every agent reports its model requests and tool calls."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import quote

from portact import events
from portact.concurrency.cancel_scope import current_scope, time_left
from portact.frameworks import is_pause
from portact.run.budget import Budget, Limits
from portact.run.callers import Caller
from portact.run.node import NO_LIMITS, RunNode, current
from portact.run.observers import OnEnd, observers
from portact.run.open_calls import OpenCall, OpenCalls
from portact.run.reports import RequestReport, ToolReport
from portact.run.usage import measure
from portact.schema.payload import as_dict
from portact.stores.keys import call_key
from portact.stores.references import HANDLE
from portact.text.rendering import render
from portact.types.records import FailureText, Step, ToolCall, UnknownOutcomeText
from portact.types.replies import Reply
from portact.types.results import RunSoFar


class _OpenRequest(NamedTuple):
    run: Run
    step: Step
    prompt: Any


class Run(RunNode):
    """One run of an agent. The agent's driver reports to it, and it enforces the limits.

    When a limit is passed, the reporting method raises `Stop`, which is no `Exception`. Let that pass.
    Any thread may report.
    """

    def __init__(
        self,
        limits: Limits = NO_LIMITS,
        *,
        parent: Run | None = None,
        deps: Any = None,
        history: Sequence[Any] = (),
        **settings: Any,
    ) -> None:
        super().__init__(limits, parent=parent, deps=deps, history=history, **settings)
        self._open_calls = OpenCalls()
        self._open_requests: dict[int, _OpenRequest] = {}
        self._on_end: dict[int, list[OnEnd | None]] = {}
        self._last_reply: Reply | None = None
        self._last_step: Step | None = None
        self._offered_tools: Collection[str] = ()
        self._nested_steps: set[int | None] = set()
        self._counted_this_turn: set[str] = set()
        self._text_was_streamed = False

    @property
    def last_reply(self) -> Reply | None:
        """The model's latest reply. `None` if there is none, or the latest request failed."""
        return self._last_reply

    @property
    def turn(self) -> int | None:
        """The index of the step whose tool calls are being made. `None` before the first reply."""
        return None if self._last_step is None else self._last_step.index

    @property
    def offered_tools(self) -> Collection[str]:
        """The names of the tools in the latest request that named any."""
        return self._offered_tools

    @property
    def text_was_streamed(self) -> bool:
        """Whether the listeners have had text since the latest request."""
        return self._text_was_streamed

    @property
    def awaits_model(self) -> bool:
        """Whether a model request is under way and no tool is, so an HTTP request now is a model's."""
        return bool(self._open_requests) and not self._open_calls

    def awaits_reply(self, step: Step) -> bool:
        """Whether the request of `step` is still under way."""
        return id(step) in self._open_requests

    def is_innermost(self) -> bool:
        """Whether what happens now is for this run's driver to report.

        An agent inside a tool often inherits the hooks of the agent around it. If it has a guard of its own,
        that guard reports it, and it must not be counted twice.
        """
        run: Run | None = current.get()
        while run is not None and not run.reports_tools:
            run = run.parent
        return run is None or run is self

    def model_request(self, model: str, prompt: Any, *, tools: Iterable[str] = ()) -> RequestReport:
        """Check the limits, and report a model request. Use it in a `with` block, and call its `reply`.

        Args:
            prompt: What is sent, or a function that gives it. It is read only to estimate tokens.
            tools: The names of the tools that are offered, by which a call written as text is recognised.
        """
        step = self.before_request(model, prompt)
        self._offered_tools = tuple(tools) or self._offered_tools
        return RequestReport(step, self.on_reply)

    def tool_call(
        self, name: str, arguments: Any, *, call_id: str | None = None, in_reply: bool = True
    ) -> ToolReport:
        """Check the limits, and report a tool call. Use it in a `with` block, and call its `result`.

        Args:
            call_id: The model's id for the call, if the framework tells it.
            in_reply: False for a call that no reply listed, such as one from code that a model wrote.
        """
        call = self._start_call(name, arguments, call_id, in_reply=in_reply).record
        return ToolReport(call, self.after_tool, self.tool_raised, self.pause_tool)

    def restart_call(self, earlier: ToolCall) -> ToolReport:
        """Report again a call that an earlier worker left unfinished. It keeps its id, step and path."""
        self._count_call(earlier.name, None)
        record = ToolCall(name=earlier.name, arguments=earlier.arguments, id=earlier.id, step=earlier.step)
        record.depth, record.path = self.depth, earlier.path
        self._add_call(OpenCall(record, may_pause=True))
        return ToolReport(record, self.after_tool, self.tool_raised, self.pause_tool)

    def on_progress(
        self, call: ToolCall, message: str, done: float | None = None, total: float | None = None
    ) -> None:
        """Tell the listeners how far a running tool is."""
        if not self.abandoned:
            self.emit(events.ToolProgress, call, message, done, total)

    def on_text(self, text: str) -> None:
        """Pass text to the listeners as it arrives. Text from inside a tool is not for the user."""
        is_for_user = self.depth == 0 and not self._open_calls
        if text and self._listeners and is_for_user and not self.abandoned:
            for run in self.lineage():
                run._text_was_streamed = True
            self.emit(events.TextArrived, text)

    def answer_came_from(self, reply: Reply | None) -> None:
        """Say which reply the answer is, if it is not the latest. With `None`, it is no model's reply."""
        self._last_reply = reply

    def before_request(self, model: str, prompt: Any) -> Step:
        """The start of `model_request`."""
        with self._lock:
            if not self._open_calls and self.is_waiting:
                self.suspend()
            self._enforce(Budget.check_request)
            step = Step(model=model, index=self._next_step_index(), path=self._position()[0])
            if self._open_calls:
                self._nested_steps.add(step.index)
            for run in self.lineage():
                run._open_requests[id(step)] = _OpenRequest(self, step, prompt)
                run._state.budget.requests += 1
                run._state.steps.append(step)
                run._text_was_streamed = False
        if observers:
            self._on_end[id(step)] = [observer.request(step, prompt) for observer in observers]
        self.emit(events.ModelRequested, model)
        return step

    def on_reply(self, step: Step, reply: Reply | None) -> None:
        """The end of `model_request`: count the reply, and check its tool calls as a whole."""
        calls = [(call.name, as_dict(call.arguments)) for call in reply.calls] if reply else []
        with self._lock:
            self._last_reply = reply
            request = self._close_request(step)
            if reply is not None and request is not None:
                step.text, step.calls, step.provider_data = reply.text, calls, reply.provider_data
                self._spend(step, request.prompt, reply)
        self._tell_observers(id(step), reply)
        if reply is None:
            return
        self.emit(events.ModelReplied, step)
        if not self._open_calls or calls:  # A model that a tool asks for text leads to no other call.
            self._last_step = step
        if calls:
            self._check_turn(reply, [self._repeat_key(call_key(*call)) for call in calls])
        else:
            self.check()

    def check_calls(self, names: Sequence[str]) -> None:
        """Stop the run unless its limits allow a call of each of these tools."""
        with self._lock:
            self._enforce(lambda budget: budget.check_calls(names))

    def before_tool(self, name: str, arguments: Any, *, in_reply: bool = True) -> ToolCall:
        """The start of `tool_call`."""
        return self._start_call(name, arguments, None, in_reply=in_reply).record

    def after_tool(self, call: ToolCall, result: Any, *, failed: bool = False) -> None:
        """The end of `tool_call`, for a tool that returned."""
        with self._lock:
            opened = self._open_calls.remove(call)
        if opened.failure == "paused":
            self.pause_tool(call)
            return
        call.result = result
        if opened.failure is not None:
            call.status = opened.failure
        elif isinstance(result, UnknownOutcomeText):
            call.status = "unknown"
        else:
            call.status = "failed" if failed or isinstance(result, FailureText) else "ok"
        if opened.keys and self._detects_loops():
            self._note_result(opened.keys, result)
        self._end_call(call)

    def tool_raised(self, call: ToolCall, error: Exception) -> None:
        """The end of `tool_call`, for a tool that raised. The error may be a pause, or a guardrail's."""
        if is_pause(error):
            self.pause_tool(call)
            return
        self.after_tool(call, error, failed=True)
        if self.is_blocked_by(error):  # Many frameworks would hand it to the model, and go on.
            self.refuse("blocked", error)

    def pause_tool(self, call: ToolCall) -> None:
        """The end of `tool_call`, for a call that waits for a person. It will be counted when it restarts."""
        call.status = "paused"
        with self._lock:
            self._open_calls.remove(call)
            for run in self.lineage():
                run._state.budget.count_call(call.name, -1)
        self._end_call(call)

    def claim_call(self, name: str, call_id: str | None, payload: Any) -> OpenCall | None:
        """Find the call that the driver has reported for an action which is starting."""
        if not self.reports_tools:
            return None
        with self._lock:
            return self._open_calls.claim(name, call_id, payload)

    def before_action(self, name: str, arguments: Any) -> ToolCall | None:
        """Report an action's call, unless the driver has."""
        if (claimed := self.claim_call(name, None, arguments)) is not None:
            claimed.is_claimed = False
            return None
        return self.start_action(
            name, arguments, None, partial(call_key, name, arguments), self.caller
        ).record

    def start_action(
        self, name: str, arguments: Any, call_id: str | None, get_key: Callable[[], str], caller: Caller
    ) -> OpenCall:
        """Report an action that no driver has. Inside another tool it is listed, and not counted."""
        self.check()
        needs_key = self._detects_loops() or self._journal is not None
        key = self._repeat_key(get_key(), caller) if needs_key else None
        if not self.reports_tools:
            self._count_call(name, key)
        call = self._list_call(name, arguments, call_id, key, in_reply=self.reports_tools, by_driver=False)
        call.is_claimed = True
        return call

    def count_as(self, call: OpenCall, get_key: Callable[[], str], caller: Caller) -> None:
        """Count a reported call under its action's key too, which sees through more ways to spell it."""
        self.check()
        if not self._detects_loops():
            return
        key = self._repeat_key(get_key(), caller)
        with self._lock:
            if key in call.keys:
                return
            call.keys.append(key)
            if not call.in_reply:
                self._count_repeat(call.record.name, key)
            elif self._counted_this_turn:  # A plan's calls come from no turn, and a plan cannot loop.
                self._count_once_per_turn(call.record.name, key)

    def absorb(self, steps: Sequence[Step], calls: Sequence[ToolCall]) -> None:
        """Count what happened inside a tool that is replayed, and so does not run."""
        with self._lock:
            first = self._next_step_index()
            positions: dict[int | None, int] = {step.index: n for n, step in enumerate(steps, first)}
            for index, step in enumerate(steps, first):
                step.index = index
            for call in calls:
                call.step = positions.get(call.step, call.step)
            for run in self.lineage():
                run._state.steps += steps
                run._state.tool_calls += calls
                run._state.budget.requests += len(steps)
                for step in steps:
                    run._state.budget.spend(step.usage)

    def finish(self) -> None:
        """End the run, or pause it. A request that was cut short may still be billed, so it is estimated."""
        with self._lock:
            self.cancel_scope.close()
            for run, step, prompt in list(self._open_requests.values()):
                if run is self or self.abandoned:  # A run inside may notice the stop only after our result.
                    run._close_request(step)
                    run._spend(step, prompt, Reply())
        if self.is_waiting and self._journal is not None:
            self._journal.remember(f"seconds:{self._path}", self.cancel_scope.seconds_used)
        for key in list(self._on_end):
            self._tell_observers(key)

    def _is_in_tool(self) -> bool:
        return bool(self._open_calls)

    def _position(self) -> tuple[str, bool]:
        if (outer := self._open_calls.enclosing()) is not None:
            return outer.record.path, outer.may_pause and outer.may_restart
        # Any other open call is a framework's own tool, which may not be safe to start again.
        return self._path, self._may_pause and not (self.reports_tools and self._open_calls)

    def _next_step_index(self) -> int:
        return max(run.steps[-1].index + 1 if run.steps else 0 for run in self.lineage())

    def _check_turn(self, reply: Reply, keys: list[str]) -> None:
        """A turn that would pass a limit runs none of its calls."""
        tools = [(call.name, key) for call, key in zip(reply.calls, keys, strict=True) if call.is_tool]
        with self._lock:
            self.check_calls([name for name, _ in tools])
            if reply.truncated:
                self.refuse("truncated", "the model's reply was cut off in its tool calls")
            self._open_calls.expect(reply.calls, keys)
            self._counted_this_turn = set()
            for name, key in tools:
                self._count_once_per_turn(name, key)

    def _count_once_per_turn(self, name: str, key: str) -> None:
        """Equal calls in one turn count once, as none of them has seen another's result."""
        if key not in self._counted_this_turn:
            self._counted_this_turn.add(key)
            self._count_repeat(name, key)

    def _count_repeat(self, name: str, key: str) -> None:
        for run in self.same_depth_runs():
            if breach := run._state.budget.count_repeat(name, key):
                run.refuse(*breach)

    def _repeat_key(self, key: str, caller: Caller | None = None) -> str:
        """The same call for another caller is no repeat."""
        caller = caller or self.caller
        return key if caller is self.lineage()[-1].caller else f"{key}:{caller.key}"

    def _note_result(self, keys: list[str], result: Any) -> None:
        text = HANDLE.sub("", render(result))  # A fresh handle for the same value is no change.
        fingerprint = sha256(text.encode()).hexdigest()[:16]
        with self._lock:
            for run in self.same_depth_runs():
                run._state.budget.note_result(keys, fingerprint)

    def _detects_loops(self) -> bool:
        """If not, no key is needed, and a large value that only passes through a plan is never read."""
        return any(run.limits.max_repeats is not None for run in self.same_depth_runs())

    def _start_call(self, name: str, arguments: Any, call_id: str | None, *, in_reply: bool) -> OpenCall:
        key = None
        if self._detects_loops() or self._open_calls.expects_any:
            key = self._repeat_key(call_key(name, as_dict(arguments)))
        self._count_call(name, None if in_reply else key)  # A reply's calls were counted as repeats with it.
        return self._list_call(name, arguments, call_id, key, in_reply=in_reply, by_driver=True)

    def _count_call(self, name: str, repeat_key: str | None) -> None:
        with self._lock:
            self.check_calls([name])
            if repeat_key is not None:
                self._count_repeat(name, repeat_key)
            for run in self.lineage():
                run._state.budget.count_call(name)

    def _list_call(
        self, name: str, arguments: Any, id: str | None, key: str | None, *, in_reply: bool, by_driver: bool
    ) -> OpenCall:
        with self._lock:
            step = next((run.turn for run in self.lineage() if run.turn is not None), None)
            record = ToolCall(
                name=name, arguments=arguments, id=self._open_calls.choose_id(name, key, id), step=step
            )
            call = OpenCall(
                record, [key] if key else [], in_reply=in_reply, is_nested=step in self._nested_steps
            )
            self._place(call, by_driver=by_driver)
        return self._add_call(call)

    def _place(self, call: OpenCall, *, by_driver: bool) -> None:
        """Give a call its depth and, in a saved request, its path."""
        record, outer = call.record, self._open_calls.enclosing()
        if outer is not None:
            record.depth = outer.record.depth + 1
        else:
            is_in_native_tool = not by_driver and self.reports_tools and bool(self._open_calls)
            record.depth = self.depth + (call.is_nested or is_in_native_tool)
        if self._journal is None:
            return
        is_own = by_driver and outer is None
        path, call.may_pause = (self._path, self._may_pause) if is_own else self._position()
        if is_own and self.can_continue:
            label = f"#{record.step}:{quote(record.id, safe='')}"
        else:  # The call will be made afresh, under another id.
            key = call.keys[0] if call.keys else call_key(record.name, as_dict(record.arguments))
            label = sha256(ascii(key).encode()).hexdigest()[:12]
        record.path = self._journal.unique_path(path + label)

    def _add_call(self, call: OpenCall) -> OpenCall:
        record = call.record
        with self._lock:
            self._open_calls.add(call)
            for run in self.lineage():
                run._state.tool_calls.append(record)
        if observers:
            self._on_end[id(record)] = [observer.tool(record) for observer in observers]
        self.emit(events.ToolStarted, record)
        return call

    def _end_call(self, call: ToolCall) -> None:
        self._tell_observers(id(call))
        self.emit(events.ToolEnded, call)

    def _close_request(self, step: Step) -> _OpenRequest | None:
        request = self._open_requests.get(id(step))
        for run in self.lineage():
            run._open_requests.pop(id(step), None)
        return request

    def _spend(self, step: Step, prompt: Any, reply: Reply) -> None:
        step.usage = measure(step.model, prompt, reply, self._prices)
        for run in self.lineage():
            run._state.budget.spend(step.usage)

    def _tell_observers(self, key: int, reply: Reply | None = None) -> None:
        for on_end in filter(None, self._on_end.pop(key, ())):
            on_end(reply)


def active_run() -> Run | None:
    """The run that the calling code is part of, if any."""
    return Run.active()


def current_run() -> RunSoFar | None:
    """What has happened so far, for a fallback or a tool. `None` outside a run."""
    if (run := active_run()) is None:
        return None
    calls = run.same_depth_runs()[-1].snapshot().tool_calls
    return RunSoFar(tool_calls=calls, deps=run.deps, history=run.history, time_left=time_left())


@contextmanager
def outside_any_run() -> Iterator[None]:
    """Make the block no part of the caller's run, as a server in the same process should be."""
    run_token, scope_token = current.set(None), current_scope.set(None)
    try:
        yield
    finally:
        current_scope.reset(scope_token)
        current.reset(run_token)
