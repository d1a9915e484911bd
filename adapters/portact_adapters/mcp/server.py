"""A toolkit as an MCP server."""

from __future__ import annotations

from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext

from portact import BaseAction, Toolkit
from portact.calls import path as call
from portact_adapters.mcp.elicitation import ApprovalAsked, ClientOrigin
from portact_adapters.mcp.replies import reply


def describe(action: BaseAction, **fields: Any) -> types.Tool:
    """No output schema: a client would report a call that ran as failed, if its result had to be cut."""
    hints = types.ToolAnnotations(
        read_only_hint=action.read_only,
        destructive_hint=not action.read_only,
        idempotent_hint=action.read_only or action.idempotent,
    )
    schema = action._parameters.exported()
    own = {"name": action.tool_name, "description": action.description, "annotations": hints}
    return types.Tool(input_schema=schema, **{**own, **fields})


def build(toolkit: Toolkit, *, name: str, instructions: str | None, deps: Any) -> Server[Any]:
    tools = [describe(action) for action in toolkit]
    schemas = {tool.name: tool.input_schema for tool in tools}

    async def list_tools(ctx: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in toolkit:
            return reply(toolkit.invoke(params.name))
        action, origin = toolkit[params.name], ClientOrigin(ctx, params, deps)
        try:
            return reply(await call.ainvoke(action, params.arguments, origin))
        except ApprovalAsked as asked:
            if origin.answers_by_calling_again:
                return origin.input_required(asked)
            await origin.elicit(asked)
        return reply(await call.ainvoke(action, params.arguments, origin))

    return Server(
        name,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=schemas.get,  # Or else every call over HTTP would list the tools.
    )
