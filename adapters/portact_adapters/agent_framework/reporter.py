"""Tells a run what an Agent Framework agent does."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from agent_framework import (
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    Message,
)

from portact.adapter.driver import distinct_ids
from portact.run.run import Run
from portact.types.records import Step
from portact.types.replies import AskedCall, Reply

Next = Callable[[], Awaitable[None]]


class ModelReporter(ChatMiddleware):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._requests = 0
        self._streaming: Step | None = None

    async def process(self, context: ChatContext, call_next: Next) -> None:
        options = context.options or {}
        if self._requests and options.get("tool_choice") == "none":
            self._refuse_forced_answer(context)
        self._requests += 1
        model = options.get("model") or getattr(context.client, "model", None) or "unknown"
        step = self._run.before_request(model, partial(_prompt, list(context.messages), options))
        try:
            await call_next()
        except Exception:
            self._run.on_reply(step, None)
            raise
        if isinstance(context.result, ChatResponse):
            self._report(step, context.result)
        else:
            self._streaming = step
            context.stream_result_transforms.append(partial(self._report, step))

    def stream_failed(self) -> None:
        """A streamed request is sent, and so fails, only after its middleware has returned."""
        if self._streaming is not None:
            self._run.on_reply(self._streaming, None)

    def _report(self, step: Step, response: ChatResponse[Any]) -> None:
        self._streaming = None
        contents = (content for message in response.messages for content in message.contents)
        calls = [each for each in contents if each.type == "function_call" and not each.informational_only]
        for call, own_id in zip(calls, distinct_ids(call.call_id for call in calls), strict=True):
            call.call_id = own_id
        usage: Any = response.usage_details or {}
        reply = Reply(
            text=response.text,
            calls=[AskedCall(call.name or "", call.arguments) for call in calls],
            finish_reason=response.finish_reason,
            model=response.model,
            input_tokens=usage.get("input_token_count"),
            output_tokens=usage.get("output_token_count"),
            cached_tokens=usage.get("cache_read_input_token_count") or 0,
        )
        self._run.on_reply(step, reply)

    def _refuse_forced_answer(self, context: ChatContext) -> None:
        """At a limit of its own, the framework takes the tools away and passes the guess off as an answer."""
        run, limits = self._run, getattr(context.client, "function_invocation_configuration", {})
        if self._requests >= limits.get("max_iterations", self._requests + 1):
            run.refuse("max_steps", "the agent reached its own max_iterations")
        if (most := limits.get("max_function_calls")) and len(run.tool_calls) >= most:
            run.refuse("max_tool_calls", "the agent reached its own max_function_calls")
        if any(content.exception is not None for content in context.messages[-1].contents):
            run.refuse("error", "the framework gave up after too many failed calls in a row")
        if limits.get("max_duration_seconds"):
            run.refuse("timeout", "the agent reached its own max_duration_seconds")


class ToolReporter(FunctionMiddleware):
    def __init__(self, run: Run) -> None:
        self._run = run

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        run = self._run
        record = run.before_tool(context.function.name, context.arguments)
        try:
            await call_next()
        except Exception as error:
            run.tool_raised(record, error)
            raise
        run.after_tool(record, _as_read(context.result))


def _prompt(messages: list[Message], options: Mapping[str, Any]) -> Any:
    """A message's own `str` shows none of its content."""
    said = [each.text or each.arguments or each.result for message in messages for each in message.contents]
    tools = [
        t.to_json_schema_spec() if isinstance(t, FunctionTool) else t for t in options.get("tools") or ()
    ]
    return options.get("instructions"), said, tools


def _as_read(result: Any) -> Any:
    if not isinstance(result, list) or not all(isinstance(item, Content) for item in result):
        return result
    parts = [item.text if item.type == "text" else item.to_dict() for item in result]
    return parts[0] if len(parts) == 1 else parts
