"""Sends the calls of ADK's own tools through a recording."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from google.adk.plugins import PluginManager

from portact import UnsupportedVersion
from portact.adapter import ToolInterceptor
from portact_adapters.google_adk import _compat
from portact_adapters.google_adk.tool import ActionTool


@dataclass
class ResultWithActions:
    """The result of a tool that also changed the state or the course of the run. A replay does the same."""

    result: Any
    actions: dict[str, Any]


def intercept(interceptor: ToolInterceptor) -> AbstractContextManager[object]:
    """For the length of a `with` block, send each call of a native tool through `interceptor`."""
    try:
        original = _compat.tool_caller()
    except UnsupportedVersion as error:
        # Fail at the first tool call. The recording cannot tell that a request from LiteLLM's task is ADK's.
        return patch.object(PluginManager, "run_before_tool_callback", side_effect=error)

    async def call_tool(tool: Any, args: dict[str, Any], tool_context: Any) -> Any:
        async def work() -> Any:
            result = await original(tool, args, tool_context)
            actions = {name: value for name, value in tool_context.actions if value}
            return ResultWithActions(result, actions) if actions else result

        if isinstance(tool, ActionTool):
            return await original(tool, args, tool_context)
        returned = await interceptor(tool.name, args, work, is_async=True)
        if not isinstance(returned, ResultWithActions):
            return returned
        tool_context.state.update(returned.actions.get("state_delta", {}))
        for name in returned.actions.keys() - {"state_delta"}:
            setattr(tool_context.actions, name, returned.actions[name])
        return returned.result

    return patch(_compat.TOOL_CALLER, call_tool)
