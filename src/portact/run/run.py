"""`Run`: the object to which every agent reports its model requests and tool calls."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakMethod

from portact import events
from portact.concurrency.cancel_scope import current_scope, time_left
from portact.run.budget import Budget, Limits
from portact.run.exchanges import ExchangeLog, current_log
from portact.run.node import NO_LIMITS, current
from portact.run.observers import observers
from portact.run.open_calls import OpenCall
from portact.run.reports import RequestReport
from portact.run.state import RunState
from portact.run.tool_calls import ToolCallTracker
from portact.run.usage import measure
from portact.schema.payload import as_dict
from portact.types.records import Step, ToolCall, Usage, total
from portact.types.replies import AskedCall, Reply
from portact.types.results import RunSoFar

Transcriber = Callable[[RunState], Callable[[], list[dict[str, Any]]]]
"""Takes a snapshot of a run, and returns the function that writes it out as a conversation."""


class _OpenRequest(NamedTuple):
    run: Run
    step: Step
    prompt: Any
    log: ExchangeLog


class Run(ToolCallTracker):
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
        self._open_requests: dict[int, _OpenRequest] = {}
        self._last_reply: Reply | None = None
        self._failed_reply: Reply | None = None
        self._last_log: tuple[Step, ExchangeLog] | None = None
        self._turn_was_cut_off = self._has_unreported_requests = False
        self._unreported = ExchangeLog()
        self._offered_tools: Collection[str] = ()
        self._text_was_streamed = False
        self._transcriber: WeakMethod[Transcriber] | None = None
        self._streamed_replies: list[Reply] = []

    @property
    def last_reply(self) -> Reply | None:
        """The model's latest reply. `None` if there is none, or the latest request failed."""
        return self._last_reply

    @property
    def failed_reply(self) -> Reply | None:
        """If the latest request failed although its provider replied: that reply's ending and counts."""
        return self._failed_reply

    @property
    def usage(self) -> Usage:
        """What the run has used. The cost is unknown if its agent asked a model and did not report it."""
        usage = total(step.usage for step in self.steps)
        return replace(usage, cost=None) if self._has_unreported_requests else usage

    @property
    def has_asked_a_model(self) -> bool:
        """Whether a model has been sent a request, even one that a plain function made unreported."""
        return bool(self.steps) or self._has_unreported_requests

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

    def only_open_log(self) -> ExchangeLog | None:
        """The log of the model request that is under way, if nothing else is."""
        requests = list(self._open_requests.values())
        return requests[0].log if len(requests) == 1 and not self._open_calls else None

    def note_http_request(self) -> ExchangeLog | None:
        """Note that a model is asked over HTTP. If a plain function does that itself, nobody reports it.

        Returns the log for the reply to such a request, from which `check_unreported` counts it.
        """
        if self.reports_tools or self._open_requests or self._open_calls:
            return None
        for run in self.lineage():
            run._has_unreported_requests = True
        return self._unreported

    def check_unreported(self) -> None:
        """Hold a function's own model requests to `max_tokens` and `max_cost`, before it sends another."""
        if not self._unreported.own:
            return
        with self._lock:
            for exchange in self._unreported.take_answered():
                usage = measure(exchange.reply.model or "unknown", "", exchange.reply, self._prices)
                for run in self.lineage():
                    run._state.budget.spend(usage)
            self._enforce(Budget.check_spending)

    def transcribe_with(self, method: Transcriber) -> None:
        """Say how `so_far` gets the conversation. The method's owner holds this run, so it is held weakly."""
        self._transcriber = WeakMethod(method)

    def so_far(self) -> RunSoFar:
        """What has happened in the request that this run may answer."""
        outermost = self.same_depth_runs()[-1]
        state, transcribe = outermost.snapshot(), outermost._transcriber and outermost._transcriber()
        return RunSoFar(
            tool_calls=state.tool_calls,
            deps=self.deps,
            history=self.history,
            time_left=time_left(),
            _messages=transcribe(state) if transcribe else list,
        )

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
        if any(reply is streamed for streamed in self._streamed_replies):  # It must not be sent twice.
            for run in self.lineage():
                run._text_was_streamed = True

    def before_request(self, model: str, prompt: Any) -> Step:
        """The start of `model_request`."""
        with self._lock:
            if self.is_waiting and self._can_suspend_now():
                self.suspend()
            self._enforce(Budget.check_request)
            step = Step(model=model, index=self._next_step_index(), path=self._position()[0])
            if self._open_calls:
                self._nested_steps.add(step.index)
            request = _OpenRequest(self, step, prompt, ExchangeLog())
            current_log.set(request.log)
            for run in self.lineage():
                run._open_requests[id(step)] = request
                run._state.budget.requests += 1
                run._state.steps.append(step)
                run._text_was_streamed = False
        if observers:
            self._on_end[id(step)] = [observer.request(step, prompt) for observer in observers]
        self.emit(events.ModelRequested, model)
        return step

    def _can_suspend_now(self) -> bool:
        """Open calls end first, unless the agent that waits is inside a framework's own tool."""
        if not self._open_calls:
            return True
        waiting = [call for call in self.tool_calls if call.status == "paused"]
        return not self._open_calls.has_action and any(call.step in self._nested_steps for call in waiting)

    def on_reply(self, step: Step, reply: Reply | None) -> None:
        """The end of `model_request`: count the reply, and check its tool calls as a whole.

        `reply` is corrected in place, by what its provider really sent.
        """
        with self._lock:
            self._last_reply, self._failed_reply = reply, None
            if reply is not None and self._text_was_streamed:
                self._streamed_replies.append(reply)
            request = self._close_request(step)
            if request is not None:
                self._count_reply(request, reply)
            elif reply is not None and self._last_log is not None and self._last_log[0] is step:
                self._last_log[1].correct(reply)  # A framework may report one stream in several parts.
        self._tell_observers(id(step), reply)
        if reply is None:
            return
        self.emit(events.ModelReplied, step)
        calls = step.calls if request is not None else _as_data(reply.calls)
        if not self._open_calls or calls:  # A model that a tool asks for text leads to no other call.
            self._last_step, self._turn_was_cut_off = step, reply.truncated
        if calls:
            self._check_turn(reply, calls)
        else:
            self.check()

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
            for request in list(self._open_requests.values()):
                run, reply = request.run, Reply()
                if run is self or self.abandoned:  # A run inside may notice the stop only after our result.
                    run._close_request(request.step)
                    request.log.correct(reply)
                    run._spend(request, reply)
        if self.is_waiting and self._journal is not None:
            self._journal.remember(f"seconds:{self._path}", self.cancel_scope.seconds_used)
        for key in list(self._on_end):
            self._tell_observers(key)

    def _start_call(
        self, name: str, arguments: Any, call_id: str | None, *, in_reply: bool, is_nested: bool = False
    ) -> OpenCall:
        """A call in a model's code or text is known only now. Others were refused with their reply."""
        if self._turn_was_cut_off and self.reports_tools and not in_reply:
            self.refuse("truncated", "the model's reply was cut off in its tool calls")
        return super()._start_call(name, arguments, call_id, in_reply=in_reply, is_nested=is_nested)

    def _next_step_index(self) -> int:
        return max(run.steps[-1].index + 1 if run.steps else 0 for run in self.lineage())

    def _close_request(self, step: Step) -> _OpenRequest | None:
        request = self._open_requests.get(id(step))
        for run in self.lineage():
            run._open_requests.pop(id(step), None)
        if request is not None:
            request.log.is_open = False
        return request

    def _count_reply(self, request: _OpenRequest, reply: Reply | None) -> None:
        step = request.step
        self._last_log = step, request.log
        if reply is not None:
            request.log.correct(reply)
            step.text, step.calls, step.provider_data = reply.text, _as_data(reply.calls), reply.provider_data
            self._spend(request, reply)
        elif request.log.correct(sent := Reply()):  # The client raised over a reply, which is paid for.
            self._failed_reply = sent
            self._spend(request, sent)

    def _spend(self, request: _OpenRequest, reply: Reply) -> None:
        step = request.step
        step.provider = reply.provider
        step.usage = measure(
            step.model, request.prompt, reply, self._prices, is_guess=request.log.lacks_usage
        )
        for run in self.lineage():
            run._state.budget.spend(step.usage)


def _as_data(calls: Sequence[AskedCall]) -> list[tuple[str, Any]]:
    return [(call.name, as_dict(call.arguments)) for call in calls]


def active_run() -> Run | None:
    """The run that the calling code is part of, if any."""
    return Run.active()


def current_run() -> RunSoFar | None:
    """What has happened so far, for a fallback or a tool. `None` outside a run."""
    run = active_run()
    return None if run is None else run.so_far()


@contextmanager
def outside_any_run() -> Iterator[None]:
    """Make the block no part of the caller's run, as a server in the same process should be."""
    run_token, scope_token = current.set(None), current_scope.set(None)
    try:
        yield
    finally:
        current_scope.reset(scope_token)
        current.reset(run_token)
