"""Every use of the private names of the OpenAI Agents SDK."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import Any

from agents import FunctionTool, function_tool

from portact.adapter import PrivateDetails

PRIVATE_NAMES = (
    "_invoke_function_tool_with_metadata",
    "_invoke_tool_impl",
)

_details = PrivateDetails("openai-agents", tested="0.28 to 0.30")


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
