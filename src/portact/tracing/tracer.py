"""The watcher that makes spans: `invoke_agent`, and under it `chat` and `execute_tool`."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from opentelemetry import context, metrics, trace
from opentelemetry.trace import SpanKind, StatusCode

from portact.adapter import is_pause
from portact.core.arguments.parse import as_dict
from portact.core.names import tool_name
from portact.core.run import Run, Stop, active_run
from portact.core.watch import Ending, Watcher
from portact.tracing import attributes
from portact.tracing.attributes import Attributes

if TYPE_CHECKING:
    from portact import ActionOutput, BaseAction, RunResult
    from portact.core.context import Origin
    from portact.core.metering import Reply
    from portact.core.records import Step, ToolCall

T = TypeVar("T")

_action: ContextVar[str | None] = ContextVar("portact_traced_action", default=None)
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]


class _Operation:
    """A span and its duration. It ends once, though the work and a stop may both try to end it."""

    def __init__(
        self, span: trace.Span, labels: Attributes, duration: metrics.Histogram, started: int
    ) -> None:
        self.span, self.labels, self.started = span, labels, started
        self._duration = duration
        self._open = threading.Lock()

    def end(self, details: Attributes | None = None, error: str | None = None) -> None:
        """An error is told by its type alone: a provider's message may quote a key."""
        if not self._open.acquire(blocking=False):
            return
        failure = {} if error is None else {"error.type": error}
        self.span.set_attributes({**(details or {}), **failure})
        if failure:
            self.span.set_status(StatusCode.ERROR)
        self._duration.record((time.time_ns() - self.started) / 1e9, self.labels | failure)
        self.span.end()

    async def around(self, proceed: Callable[[], Awaitable[T]]) -> T:
        """Make the span current. It ends when its run is stopped, as the work may hang for ever."""
        token, run = context.attach(trace.set_span_in_context(self.span)), active_run()
        try:
            with nullcontext() if run is None else run.on_stop(partial(self.end, error="abandoned")):
                return await proceed()
        except BaseException as error:
            kind = "abandoned" if isinstance(error, Stop) else type(error).__name__
            self.end(*(({"portact.status": "paused"}, None) if is_pause(error) else (None, kind)))
            raise
        finally:
            context.detach(token)


class Tracer(Watcher):
    def __init__(
        self,
        content: bool,
        model_spans: bool,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: metrics.MeterProvider | None,
    ) -> None:
        self._content, self._model_spans = content, model_spans
        self._tracer = trace.get_tracer("portact", tracer_provider=tracer_provider)
        meter = metrics.get_meter("portact", meter_provider=meter_provider)
        self._duration = meter.create_histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKENS
        )
        self._runs = meter.create_counter("portact.runs", "{run}", "Runs, by status and stop reason.")
        self._reported: WeakKeyDictionary[Run, defaultdict[str, list[object]]] = WeakKeyDictionary()
        """The tool calls that a driver has reported, and that no action has made a span for."""

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        labels = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": run.agent}
        said = {"gen_ai.input.messages": attributes.message("user", run.query)} if self._content else {}
        operation = self._start(run.agent, labels, said)
        result = await operation.around(proceed)
        at = operation.started
        for stopped, fallback in zip(result.attempts, result.attempts[1:], strict=False):
            at += int(stopped.seconds * 1e9)
            cause = {
                "portact.stop_reason": str(stopped.stop_reason),
                "error.type": type(stopped.error).__name__,
            }
            operation.span.add_event("portact.fallback", {"portact.fallback": fallback.agent, **cause}, at)
        details = attributes.of_result(result)
        if self._content:
            details["gen_ai.output.messages"] = attributes.message("assistant", result.output)
        ending = {"portact.status": result.status, "portact.stop_reason": result.stop_reason or "none"}
        self._runs.add(1, {"gen_ai.agent.name": run.agent, **ending})
        operation.end(details, result.stop_reason if result.status == "failed" else None)
        return result

    async def action(
        self, action: BaseAction, payload: Any, origin: Origin, proceed: Callable[[], Awaitable[ActionOutput]]
    ) -> ActionOutput:
        if (run := active_run()) is not None:
            with suppress(KeyError, IndexError):
                self._reported[run][action.tool_name].pop()
        operation = self._start_tool(action.tool_name, payload, origin.call_id)
        token = _action.set(action.tool_name)
        try:
            output = await operation.around(proceed)
        finally:
            _action.reset(token)
        operation.end(self._result(output.output_value), None if output.ok else "tool_error")
        return output

    def tool(self, run: Run, call: ToolCall) -> Ending | None:
        """The span of a framework's own tool is made at its end: until then it may prove to be an action."""
        if _action.get() == tool_name(call.name):
            return None
        waiting = self._reported.setdefault(run, defaultdict(list))[call.name]
        waiting.append(call)
        parent, started = context.get_current(), time.time_ns()

        def end(_: Reply | None) -> None:
            with suppress(IndexError):
                waiting.pop()
                operation = self._start_tool(call.name, call.arguments, None, parent, started)
                error = {"failed": "tool_error", "unknown": "abandoned"}.get(call.status)
                paused = {"portact.status": "paused"} if call.status == "paused" else None
                operation.end(paused or self._result(call.result), error)

        return end

    def request(self, step: Step, prompt: Any) -> Ending | None:
        if not self._model_spans:
            return None
        operation = self._start(step.model, attributes.of_request(step.model), kind=SpanKind.CLIENT)

        def end(reply: Reply | None) -> None:
            if reply is None:
                return operation.end(error="no_reply")
            for kind, tokens in (("input", step.usage.input_tokens), ("output", step.usage.output_tokens)):
                self._tokens.record(tokens, {**operation.labels, "gen_ai.token.type": kind})
            details = attributes.of_reply(step, reply)
            if self._content:
                details["gen_ai.output.messages"] = attributes.message("assistant", step.text, step.calls)
            return operation.end(details)

        return end

    def _start_tool(
        self,
        name: str,
        arguments: Any,
        call_id: str | None,
        parent: context.Context | None = None,
        started: int | None = None,
    ) -> _Operation:
        details = {"gen_ai.tool.type": "function"} | ({"gen_ai.tool.call.id": call_id} if call_id else {})
        if self._content:
            details["gen_ai.tool.call.arguments"] = attributes.content(as_dict(arguments))
        labels = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return self._start(name, labels, details, parent=parent, started=started)

    def _result(self, value: Any) -> Attributes:
        return {"gen_ai.tool.call.result": attributes.content(value)} if self._content else {}

    def _start(
        self,
        subject: str,
        labels: Attributes,
        details: Attributes | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        parent: context.Context | None = None,
        started: int | None = None,
    ) -> _Operation:
        name, started = f"{labels['gen_ai.operation.name']} {subject}", started or time.time_ns()
        span = self._tracer.start_span(name, parent, kind, labels | (details or {}), start_time=started)
        return _Operation(span, labels, self._duration, started)
