"""Tells a run what a Pydantic AI agent does."""

from __future__ import annotations

from collections.abc import AsyncIterable
from functools import partial
from typing import Any

from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models import ModelRequestContext

from portact.adapter.driver import distinct_ids
from portact.models.clients import prepare_client
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.types.records import Step
from portact.types.replies import AskedCall, Reply


class Reporter(AbstractCapability[Any]):
    _step: Step

    def __init__(self, run: Run) -> None:
        self._run = run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_model_request(
        self, ctx: Any, request_context: ModelRequestContext
    ) -> ModelRequestContext:
        model = request_context.model
        prepare_client(getattr(model, "client", None))  # A provider may have made a new one.
        tools = request_context.model_request_parameters.function_tools
        prompt = partial(_content, list(request_context.messages), tools)
        self._step = self._run.before_request(model.model_name, prompt)
        return request_context

    async def after_model_request(
        self, ctx: Any, *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        calls, usage = response.tool_calls, response.usage
        for call, own_id in zip(calls, distinct_ids(call.tool_call_id for call in calls), strict=True):
            call.tool_call_id = own_id
        outputs = {tool.name for tool in request_context.model_request_parameters.output_tools}
        reply = Reply(
            text=response.text or "",
            calls=[AskedCall(call.tool_name, call.args, call.tool_name not in outputs) for call in calls],
            finish_reason=response.finish_reason,
            model=response.model_name,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
        )
        self._run.on_reply(self._step, reply)
        return response

    async def on_model_request_error(
        self, ctx: Any, *, request_context: Any, error: Exception
    ) -> ModelResponse:
        self._run.on_reply(self._step, None)
        raise error

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        run = self._run
        record = run.before_tool(call.tool_name, as_dict(call.args))
        try:
            result = await handler(args)
        except Exception as error:
            run.tool_raised(record, error)
            raise
        run.after_tool(record, getattr(result, "return_value", result))
        return result


class Delegation(AbstractCapability[Any]):
    """For an agent inside a tool, which may run several times at once, or under a guard of its own."""

    def __init__(self, run: Run) -> None:
        self._run = run

    async def for_run(self, ctx: Any) -> AbstractCapability[Any]:
        return Reporter(self._run) if self._run.is_innermost() else self


class StreamingReporter(Reporter):
    """A class of its own, as the mere presence of this hook makes the model stream."""

    async def wrap_run_event_stream(self, ctx: Any, *, stream: AsyncIterable[Any]) -> AsyncIterable[Any]:
        async for event in stream:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                self._run.on_text(event.part.content)
            elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                self._run.on_text(event.delta.content_delta)
            yield event


def _content(messages: list[Any], tools: list[Any]) -> str:
    """What the model is sent, without the ids and times that messages carry."""
    said = [getattr(part, "content", None) or getattr(part, "args", "") for m in messages for part in m.parts]
    offered = [(tool.name, tool.description, tool.parameters_json_schema) for tool in tools]
    return str([getattr(messages[-1], "instructions", None), said, offered])
