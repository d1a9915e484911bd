"""The observer that makes spans: `invoke_agent`, and under it `execute_tool` and, if asked, `chat`."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from opentelemetry import context, metrics, trace
from opentelemetry.trace import SpanKind

from portact.calls.observers import Observer
from portact.calls.spec import ActionSpec
from portact.concurrency.cancel_scope import active_scope
from portact.run.observers import OnEnd
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.tracing import attributes
from portact.tracing.attributes import Attributes
from portact.tracing.operation import Operation

if TYPE_CHECKING:
    from portact.calls.origin import Origin
    from portact.calls.output import ActionOutput
    from portact.types.records import Step, ToolCall
    from portact.types.replies import Reply
    from portact.types.results import RunResult

_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]

_in_agent: ContextVar[bool] = ContextVar("portact_in_traced_agent", default=False)


class Tracer(Observer):
    """Makes spans and metrics. `instrument` explains its arguments."""

    def __init__(
        self,
        content: bool,
        model_spans: bool,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: metrics.MeterProvider | None,
    ) -> None:
        self._content, self._model_spans = content, model_spans
        meter = metrics.get_meter("portact", meter_provider=meter_provider)
        duration = meter.create_histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKENS
        )
        tracer = trace.get_tracer("portact", tracer_provider=tracer_provider)
        self._operation = partial(Operation, tracer, duration)

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        """Trace a run. The outermost one also records the tokens of all that it holds."""
        if _in_agent.get():  # The run above counts this one's tokens too.
            return await self._agent(run, proceed)
        token, before_pause = _in_agent.set(True), len(run.steps)
        try:
            return await self._agent(run, proceed)
        finally:
            _in_agent.reset(token)
            for labels, tokens in attributes.tokens_of(run.steps[before_pause:]):
                self._tokens.record(tokens, labels)

    async def _agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        labels = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": run.agent}
        query = {"gen_ai.input.messages": attributes.message("user", run.query)} if self._content else {}
        operation = self._operation(run.agent, labels, query)
        result = await operation.around(proceed, None)
        if result.stop_reason is not None:
            _note_fallbacks(operation, result)
        details = attributes.of_result(result)
        if self._content:
            details["gen_ai.output.messages"] = attributes.message("assistant", result.output)
        operation.labels["portact.status"] = result.status
        operation.labels["portact.stop_reason"] = result.stop_reason or "none"
        operation.end(details, result.stop_reason if result.status == "failed" else None)
        return result

    async def action(
        self, action: ActionSpec, payload: Any, origin: Origin, proceed: Callable[[], Awaitable[ActionOutput]]
    ) -> ActionOutput:
        """Trace a call of an action."""
        name = action.tool_name
        operation = self._tool(name, payload, origin.call_id)
        output = await operation.around(proceed, active_scope())
        operation.end(self._result(output.output_value), None if output.ok else "tool_error")
        return output

    def tool(self, call: ToolCall) -> OnEnd | None:
        """Trace a framework's own tool. Its span is made at the end, as it may yet prove to be an action."""
        parent, started = context.get_current(), time.time_ns()

        def end(_: Reply | None) -> None:
            if call.is_action:
                return
            operation = self._tool(call.name, call.arguments, None)
            operation.parent, operation.started = parent, started
            error = {"failed": "tool_error", "unknown": "abandoned"}.get(call.status)
            paused = {"portact.status": "paused"} if call.status == "paused" else None
            operation.end(paused or self._result(call.result), error)

        return end

    def request(self, step: Step, prompt: Any) -> OnEnd | None:
        """Trace a model request, if model spans are on."""
        if not self._model_spans:
            return None
        operation = self._operation(step.model, attributes.of_model("chat", step), kind=SpanKind.CLIENT)

        def end(reply: Reply | None) -> None:
            if reply is None:
                return operation.end(error="no_reply")
            operation.labels |= attributes.of_model("chat", step)  # Only the reply tells who served it.
            details = operation.labels | attributes.of_reply(step, reply)
            if self._content:
                details["gen_ai.output.messages"] = attributes.message("assistant", step.text, step.calls)
            return operation.end(details)

        return end

    def _tool(self, name: str, arguments: Any, call_id: str | None) -> Operation:
        details = {"gen_ai.tool.type": "function"} | ({"gen_ai.tool.call.id": call_id} if call_id else {})
        if self._content:
            details["gen_ai.tool.call.arguments"] = attributes.content(as_dict(arguments))
        labels = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return self._operation(name, labels, details)

    def _result(self, value: Any) -> Attributes:
        return {"gen_ai.tool.call.result": attributes.content(value)} if self._content else {}


def _note_fallbacks(operation: Operation, result: RunResult) -> None:
    """Add an event to the span for each fallback, at the time when it started."""
    at = operation.started
    for stopped, fallback in pairwise(result.attempts):
        at += int(stopped.seconds * 1e9)
        cause = {"portact.stop_reason": str(stopped.stop_reason), "error.type": type(stopped.error).__name__}
        operation.span.add_event("portact.fallback", {"portact.fallback": fallback.agent, **cause}, at)
