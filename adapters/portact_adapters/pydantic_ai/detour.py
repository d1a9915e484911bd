"""Pydantic AI's tools, sent through a recording. An agent reaches every toolset through a combined one."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from unittest.mock import patch

from pydantic_ai.toolsets import CombinedToolset

from portact.adapter.base import ToolInterceptor


def divert(detour: ToolInterceptor) -> AbstractContextManager[object]:
    original = CombinedToolset.call_tool

    async def call_tool(toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        work = partial(original, toolset, name, tool_args, ctx, tool)
        if tool.tool_def.kind == "output":
            return await work()
        return await detour(name, tool_args, work, is_async=True, call_id=ctx.tool_call_id)

    return patch.object(CombinedToolset, "call_tool", call_tool)
