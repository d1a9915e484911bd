"""Sends the calls of Pydantic AI's tools through a recording."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from unittest.mock import patch

from pydantic_ai.toolsets import CombinedToolset

from portact.adapter import ToolInterceptor


def intercept(interceptor: ToolInterceptor) -> AbstractContextManager[object]:
    """Patch the combined toolset, through which an agent reaches every other."""
    original = CombinedToolset.call_tool

    async def call_tool(toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        work = partial(original, toolset, name, tool_args, ctx, tool)
        if tool.tool_def.kind == "output":
            return await work()
        return await interceptor(name, tool_args, work, is_async=True, call_id=ctx.tool_call_id)

    return patch.object(CombinedToolset, "call_tool", call_tool)
