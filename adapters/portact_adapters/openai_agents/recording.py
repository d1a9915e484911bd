"""The function tools of the OpenAI Agents SDK, sent through a recording."""

from __future__ import annotations

from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import Any
from unittest.mock import patch

from agents.run_internal import tool_execution

from portact.adapter.base import ToolInterceptor
from portact.schema.payload import as_dict
from portact_adapters.openai_agents.tool import ActionInvoker


def divert(detour: ToolInterceptor) -> AbstractContextManager[object]:
    original = vars(tool_execution)["_invoke_function_tool_with_metadata"]

    async def diverted(invoke: Any, context: Any, arguments: str) -> Any:
        work = partial(invoke, context, arguments)
        return await detour(context.tool_name, as_dict(arguments), work, is_async=True)

    async def invoke_tool(*, function_tool: Any, **call: Any) -> Any:
        if not isinstance(function_tool.on_invoke_tool, ActionInvoker):
            function_tool = copy(function_tool)
            # Inside the SDK's handling of errors, if it has any, so that a failure is replayed as one.
            if hasattr(invoker := function_tool.on_invoke_tool, "_invoke_tool_impl"):
                invoker._invoke_tool_impl = partial(diverted, invoker._invoke_tool_impl)
            else:
                function_tool.on_invoke_tool = partial(diverted, invoker)
        return await original(function_tool=function_tool, **call)

    return patch.object(tool_execution, "_invoke_function_tool_with_metadata", invoke_tool)
