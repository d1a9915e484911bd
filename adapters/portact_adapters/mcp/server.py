"""A toolkit as an MCP server."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from portact import BaseAction, Toolkit
from portact.adapter import ainvoke
from portact.adapter.schemas import tool_schema
from portact_adapters.mcp.elicitation import ApprovalAsked, ClientOrigin
from portact_adapters.mcp.replies import error_result, to_result

logger = logging.getLogger("portact")


def describe(action: BaseAction, **fields: Any) -> types.Tool:
    """The action's entry in the list of tools.

    It has no output schema: a client would report a call that ran as failed, if its result had to be cut.
    """
    hints = types.ToolAnnotations(
        read_only_hint=action.read_only,
        destructive_hint=not action.read_only,
        idempotent_hint=action.read_only or action.idempotent,
    )
    schema = tool_schema(action)
    own = {"name": action.tool_name, "description": action.tool_description, "annotations": hints}
    return types.Tool(input_schema=schema, **{**own, **fields})


class _Entries:
    """Each action's entry in the list of tools, made once. A toolkit from `from_mcp` may gain others."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit = toolkit
        self._made: dict[str, tuple[BaseAction, bool, types.Tool]] = {}
        for action in toolkit:  # A faulty schema fails now, and not in a client's request.
            self.of(action)

    def of(self, action: BaseAction) -> types.Tool:
        """The entry for `action`."""
        made = self._made.get(action.tool_name)
        # Whether `call_tool` is read-only depends on the actions that are behind it now.
        if made is None or made[0] is not action or made[1] != action.read_only:
            made = self._made[action.tool_name] = action, action.read_only, describe(action)
        return made[2]

    def schema(self, name: str) -> dict[str, Any] | None:
        """The input schema of the tool with this name, if there is one."""
        return self.of(self._toolkit[name]).input_schema if name in self._toolkit else None


def build(toolkit: Toolkit, *, name: str, instructions: str | None, deps: Any) -> Server[Any]:
    """A server of the SDK that lists and calls the toolkit's actions."""
    entries = _Entries(toolkit)

    async def list_tools(
        ctx: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        if params is not None and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "This server gave no such cursor. Its list has one page.")
        return types.ListToolsResult(tools=[entries.of(action) for action in toolkit.available_to(deps)])

    async def call_tool(
        ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in toolkit:
            return to_result(toolkit.invoke(params.name, deps=deps))
        action, origin = toolkit[params.name], ClientOrigin(ctx, params, deps)
        try:
            return await _call(action, params.arguments, origin)
        except ApprovalAsked as asked:
            if origin.answers_by_calling_again:
                return origin.input_required(asked)
            await origin.elicit(asked)
        return await _call(action, params.arguments, origin)

    return Server(
        name,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=entries.schema,  # Or else every call over HTTP would list the tools.
    )


async def _call(action: BaseAction, arguments: Any, origin: ClientOrigin) -> types.CallToolResult:
    """Call an action. If it exits, as argparse does for a bad flag, only this call fails."""
    try:
        output = await ainvoke(action, arguments, origin)
        if origin.has_progress:
            await origin.finish_progress()
        return to_result(output)
    except asyncio.CancelledError:
        origin.stop_progress()
        raise
    except (SystemExit, BaseExceptionGroup) as error:
        if isinstance(error, BaseExceptionGroup) and error.subgroup(SystemExit) is None:
            raise
        logger.error("Action %r raised SystemExit", action.name, exc_info=error)
        text = f"Error: {action.name} exited before it gave a result."
        if isinstance(error, SystemExit) and not action.mask_errors:
            text = f"Error: {action.name} exited with {error.code!r} before it gave a result."
        return error_result(text, is_unknown=not action.read_only)
