"""Middleware that reports to a run what an Agent Framework agent does."""

from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from functools import partial
from typing import Any

import agent_framework as framework
from agent_framework import ChatContext, ChatResponse, Content, FunctionInvocationContext, FunctionTool

from portact.adapter import AskedCall, Reply, RequestReport, Run, give_distinct_ids
from portact_adapters.agent_framework.messages import provider_data, read_media, with_calls_answered

Next = Callable[[], Awaitable[None]]

_REACHED_TOOL = "portact_reached_tool"


class ModelReporter(framework.ChatMiddleware):
    """Reports each model request. `request` is the latest."""

    def __init__(self, run: Run) -> None:
        self.request: RequestReport | None = None
        self._run = run
        self._requests = 0

    async def process(self, context: ChatContext, call_next: Next) -> None:
        options = context.options or {}
        if self._requests and options.get("tool_choice") == "none":
            self._refuse_forced_answer(context)
        self._requests += 1
        context.messages = with_calls_answered(context.messages)
        model = options.get("model") or getattr(context.client, "model", None) or "unknown"
        prompt = partial(_prompt, list(context.messages), options)
        names = [tool.name for tool in options.get("tools") or () if isinstance(tool, FunctionTool)]
        with self._run.model_request(model, prompt, tools=names) as self.request:
            await call_next()
        if isinstance(context.result, ChatResponse):
            self._report(self.request, context.result)
        else:
            context.stream_result_transforms.append(partial(self._report, self.request))

    def _report(self, request: RequestReport, response: ChatResponse[Any]) -> None:
        contents = [content for message in response.messages for content in message.contents]
        calls = [each for each in contents if each.type == "function_call" and not each.informational_only]
        give_distinct_ids(calls, "call_id")
        usage: Any = response.usage_details or {}
        reply = Reply(
            text=response.text,
            calls=[AskedCall(call.name or "", call.arguments, id=call.call_id) for call in calls],
            finish_reason=response.finish_reason,
            model=response.model,
            input_tokens=usage.get("input_token_count"),
            output_tokens=usage.get("output_token_count"),
            cached_tokens=usage.get("cache_read_input_token_count") or 0,
            provider_data=provider_data(contents),
        )
        request.reply(reply)
        left = {call.id for call in reply.calls}  # The reply no longer has the calls that the provider ran.
        for call in calls:
            call.informational_only = call.call_id not in left

    def _refuse_forced_answer(self, context: ChatContext) -> None:
        """Stop at the framework's own limits, where it would take the tools away and make the model guess."""
        run, limits = self._run, getattr(context.client, "function_invocation_configuration", {})
        if self._requests >= limits.get("max_iterations", self._requests + 1):
            run.refuse("max_steps", "the agent reached its own max_iterations")
        if (most := limits.get("max_function_calls")) and len(run.tool_calls) >= most:
            run.refuse("max_tool_calls", "the agent reached its own max_function_calls")
        if any(content.exception is not None for content in context.messages[-1].contents):
            run.refuse("error", "the framework gave up after too many failed calls in a row")
        if limits.get("max_duration_seconds"):
            run.refuse("timeout", "the agent reached its own max_duration_seconds")


class ToolReporter(framework.FunctionMiddleware):
    """Reports each tool call."""

    def __init__(self, run: Run) -> None:
        self._run = run

    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        call_id = context.metadata.get("call_id")
        context.metadata[_REACHED_TOOL] = True
        with self._run.tool_call(context.function.name, context.arguments, call_id=call_id) as call:
            await call_next()
            call.result(_as_read(context.result))


def is_for_functions(middleware: Any) -> bool:
    """Whether middleware may stand around tool calls. A plain function does not say, and so may."""
    return not isinstance(middleware, framework.AgentMiddleware | framework.ChatMiddleware)


def report_refusals(agent: Any, run: Run) -> None:
    """Put middleware in front of all that `agent` has, which stops the run if any of that refuses it."""

    def outermost(kind: Callable[..., Any]) -> Any:
        return kind(partial(_stop_if_refused, run))

    chat, function = outermost(framework.chat_middleware), outermost(framework.function_middleware)
    agent.middleware = [outermost(framework.agent_middleware), chat, function, *(agent.middleware or ())]
    for name, first in ("chat_middleware", chat), ("function_middleware", function):
        if of_client := getattr(agent.client, name, None):  # A client's middleware runs before an agent's.
            agent.client = copy(agent.client)
            setattr(agent.client, name, [first, *of_client])


async def _stop_if_refused(run: Run, context: Any, call_next: Next) -> None:
    """Middleware refuses by ending the run with no result. With one, it has answered in the model's place."""
    try:
        await call_next()
    except framework.MiddlewareTermination as termination:
        result = termination.result if context.result is None else context.result
        # The framework's own policy middleware blocks a call with such a dict.
        if result is None or (isinstance(result, dict) and "error" in result):
            run.refuse("blocked", termination)
        raise
    finally:
        if isinstance(context, FunctionInvocationContext) and _REACHED_TOOL not in context.metadata:
            run.note_denied_call()  # Middleware has kept the call from its tool.
    if context.result is None and not isinstance(context, FunctionInvocationContext):
        run.refuse("blocked", "middleware did not pass the request on")


def _prompt(messages: list[framework.Message], options: Mapping[str, Any]) -> Any:
    """What is sent, for estimating tokens. A message's own `str` shows none of its content."""
    parts = [each.text or each.arguments or each.result for message in messages for each in message.contents]
    tools = [
        t.to_json_schema_spec() if isinstance(t, FunctionTool) else t for t in options.get("tools") or ()
    ]
    return options.get("instructions"), parts, tools


def _as_read(result: Any) -> Any:
    if not isinstance(result, list) or not all(isinstance(item, Content) for item in result):
        return result
    parts = [item.text if item.type == "text" else read_media(item) or item.to_dict() for item in result]
    return parts[0] if len(parts) == 1 else parts
