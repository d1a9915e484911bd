"""ADK's tools, sent through a recording."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from google.adk.flows.llm_flows.tools import _caller

from portact.adapter.base import ToolInterceptor
from portact_adapters.google_adk.tool import ActionTool


@dataclass
class Steered:
    """The result of a tool that also changed the state or the course of the run. A replay must, too."""

    result: Any
    actions: dict[str, Any]


def divert(detour: ToolInterceptor) -> AbstractContextManager[object]:
    original = _caller._call_tool_async

    async def call_tool(tool: Any, args: dict[str, Any], tool_context: Any) -> Any:
        async def work() -> Any:
            result = await original(tool, args, tool_context)
            actions = {name: value for name, value in tool_context.actions if value}
            return Steered(result, actions) if actions else result

        if isinstance(tool, ActionTool):
            return await original(tool, args, tool_context)
        returned = await detour(tool.name, args, work, is_async=True)
        if not isinstance(returned, Steered):
            return returned
        tool_context.state.update(returned.actions.get("state_delta", {}))
        for name in returned.actions.keys() - {"state_delta"}:
            setattr(tool_context.actions, name, returned.actions[name])
        return returned.result

    return patch.object(_caller, "_call_tool_async", call_tool)
