"""Every use of the private names of the OpenAI Agents SDK."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import Any

from agents import FunctionTool, function_tool

from portact.adapter import PrivateDetails

PRIVATE_NAMES = (
    "_fetch_response",
    "_fetch_chat_response",
    "_invoke_function_tool_with_metadata",
    "_invoke_tool_impl",
)

_details = PrivateDetails("openai-agents", tested="0.28 to 0.30")
# The method by which each model gets a Chat Completions reply. A Responses model raises on a cut-off reply.
_FETCH_METHODS = {
    "OpenAIChatCompletionsModel": "_fetch_response",
    "LitellmModel": "_fetch_response",
    "AnyLLMModel": "_fetch_chat_response",
}


def wrap_fetch(model: Any, wrapper: Callable[..., Any]) -> Any:
    """A copy of a Chat Completions model that calls `wrapper(fetch, ...)`. Any other is returned as it is."""
    for kind in type(model).__mro__:
        if kind.__module__.startswith("agents.") and (name := _FETCH_METHODS.get(kind.__name__)):
            model = copy(model)
            fetch = _details.get(type(model), name, needed_for="noticing an answer that was cut off")
            setattr(model, name, partial(wrapper, partial(fetch, model)))
            break
    return model


def wrap_tools(wrapper: Callable[..., Any], skip: type) -> AbstractContextManager[object]:
    """In this block, tools run as `wrapper(invoke, context, arguments)`, unless their invoker is a `skip`."""
    from unittest.mock import patch

    module, name = "agents.run_internal.tool_execution", "_invoke_function_tool_with_metadata"
    original = _details.get(module, name, needed_for="recording its tools")
    sample: Any = function_tool(lambda: None).on_invoke_tool
    _details.get(sample, "_invoke_tool_impl", needed_for="recording its tools")

    async def invoke(*, function_tool: FunctionTool, **call: Any) -> Any:
        tool: Any = copy(function_tool)
        invoker: Any = tool.on_invoke_tool
        if type(invoker) is type(sample):  # Inside its error handling, so that a failure replays as one.
            invoker._invoke_tool_impl = partial(wrapper, invoker._invoke_tool_impl)
        elif not isinstance(invoker, skip):
            tool.on_invoke_tool = partial(wrapper, invoker)
        return await original(function_tool=tool, **call)

    return patch(f"{module}.{name}", invoke)
