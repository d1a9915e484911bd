"""Tells a run what a Pydantic AI agent does."""

from collections.abc import AsyncIterable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta

from portact.adapter import AskedCall, Reply, RequestReport, Run, give_distinct_ids
from portact.adapter.values import as_dict
from portact_adapters.pydantic_ai.messages import provider_data
from portact_adapters.pydantic_ai.tool import ASKS_ITSELF, QUESTION


class Reporter(AbstractCapability[Any]):
    """Reports the model requests and tool calls of one run of an agent."""

    _request: RequestReport

    def __init__(self, run: Run) -> None:
        self._run = run
        self._unstarted: set[str] = set()

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_tools(self, ctx: Any, tool_defs: list[Any]) -> list[Any]:
        if not self._run.may_pause:
            return tool_defs
        return [
            replace(tool, kind="function") if ASKS_ITSELF in (tool.metadata or ()) else tool
            for tool in tool_defs
        ]

    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        if self._unstarted:  # These calls were valid and have not run, so a hook has answered them.
            self._run.note_denied_call()
        model = request_context.model
        tools = request_context.model_request_parameters.function_tools
        prompt = partial(_prompt, list(request_context.messages), tools)
        self._request = self._run.model_request(model.model_name, prompt, tools=[tool.name for tool in tools])
        return request_context

    async def after_model_request(self, ctx: Any, *, request_context: Any, response: Any) -> Any:
        calls, usage = response.tool_calls, response.usage
        for call in calls:  # Answers go by id, so an old answer would approve a call that reuses one.
            if any(QUESTION + call.tool_call_id in (each.metadata or ()) for each in ctx.messages):
                call.tool_call_id = ""
        give_distinct_ids(calls, "tool_call_id")
        outputs = {tool.name for tool in request_context.model_request_parameters.output_tools}
        reply = Reply(
            text=response.text or "",
            calls=[
                AskedCall(call.tool_name, call.args, call.tool_name not in outputs, id=call.tool_call_id)
                for call in calls
            ],
            provider_data=provider_data(response),
            finish_reason=response.finish_reason,
            model=response.model_name,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        self._request.reply(reply)
        return response

    async def on_model_request_error(self, ctx: Any, *, request_context: Any, error: Exception) -> Any:
        self._request.reply(None)
        raise error

    async def after_tool_validate(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        self._unstarted.add(call.tool_call_id)
        return args

    async def before_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        self._unstarted.discard(call.tool_call_id)
        return args

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        with self._run.tool_call(call.tool_name, as_dict(call.args), call_id=call.tool_call_id) as report:
            result = await handler(args)
        report.result(getattr(result, "return_value", result))
        return result


class Delegation(AbstractCapability[Any]):
    """Reports an agent inside a tool, which may run several times at once, or under a guard of its own."""

    def __init__(self, run: Run) -> None:
        self._run = run

    async def for_run(self, ctx: Any) -> AbstractCapability[Any]:
        return Reporter(self._run) if self._run.is_innermost() else self


class StreamingReporter(Reporter):
    """Also reports text as it arrives. It is a class apart, as having this hook makes the model stream."""

    async def wrap_run_event_stream(self, ctx: Any, *, stream: AsyncIterable[Any]) -> AsyncIterable[Any]:
        async for event in stream:
            if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                self._run.on_text(event.part.content)
            elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                self._run.on_text(event.delta.content_delta)
            yield event


def _prompt(messages: list[Any], tools: list[Any]) -> str:
    """What the model is sent, without the ids and times that messages carry."""
    sent = [getattr(part, "content", None) or getattr(part, "args", "") for m in messages for part in m.parts]
    offered = [(tool.name, tool.description, tool.parameters_json_schema) for tool in tools]
    return str([getattr(messages[-1], "instructions", None), sent, offered])
