"""An action as a Strands `AgentTool`."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from strands.types.tools import AgentTool, ToolContext, ToolSpec, ToolUse

from portact import BaseAction
from portact.calls import path as call
from portact.calls.origin import Origin
from portact.schema.walk import Schema
from portact.text.rendering import as_data

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest

_TYPING = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf", "not"})
_EVERY_TYPE = ("string", "number", "boolean", "object", "array", "null")

calling: ContextVar[ToolContext | None] = ContextVar("portact_calling", default=None)
"""The context of the call in progress, which an imported tool is given in turn."""


class ActionTool(AgentTool):
    """`fields` go into the tool's spec."""

    tool_type = "python"

    def __init__(self, action: BaseAction, **fields: Any) -> None:
        super().__init__()
        self.action = action
        self._spec: ToolSpec = {
            "name": action.tool_name,
            "description": action.description or action.name,  # Bedrock refuses an empty one.
            "inputSchema": {"json": _shielded(action._parameters.exported())},
            **fields,
        }

    @property
    def tool_name(self) -> str:
        return str(self._spec["name"])

    @property
    def tool_spec(self) -> ToolSpec:
        return self._spec

    async def stream(
        self, tool_use: ToolUse, invocation_state: dict[str, Any], **extras: Any
    ) -> AsyncGenerator[Any, None]:
        call_id, context = tool_use.get("toolUseId"), extras.get("_tool_context")
        origin = _AgentOrigin(invocation_state.get("deps"), call_id, context)
        token = calling.set(context)
        try:
            output = await call.ainvoke(self.action, tool_use.get("input"), origin)
        finally:
            calling.reset(token)
        if output.artifact:  # All but the last value go to the agent's stream, and not to the model.
            yield {"artifact": as_data(output.output_value)}
        status = "success" if output.ok else "error"
        yield {"toolUseId": call_id, "status": status, "content": [{"text": output.text}]}


class _AgentOrigin(Origin):
    def __init__(self, deps: Any, call_id: str | None, context: ToolContext | None) -> None:
        super().__init__(deps, call_id)
        self._context: Any = context

    @property
    def can_ask(self) -> bool:
        """A direct call, `agent.tool.name()`, is in no cycle and cannot be interrupted."""
        return self._context is not None and "event_loop_cycle_id" in self._context.invocation_state

    def ask(self, request: ApprovalRequest) -> Any:
        return self._context.interrupt("approval", reason=request.as_json())


def _shielded(node: Schema | bool) -> Schema:
    """Strands declares every property that names no type a string, down through nested objects."""
    if isinstance(node, bool):
        node = {} if node else {"not": {}}
    if not _TYPING & node.keys():
        return {**node, "type": list(_EVERY_TYPE)}
    if node.get("type") == "object" and "properties" in node:
        return {**node, "properties": {name: _shielded(each) for name, each in node["properties"].items()}}
    return node
