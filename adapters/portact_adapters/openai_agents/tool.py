"""An action as an `agents.FunctionTool`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agents import FunctionTool, RunContextWrapper
from agents.tool_context import ToolContext

from portact import BaseAction
from portact.calls import path as call
from portact.calls.origin import Origin
from portact.text.rendering import as_data

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest


class ActionInvoker:
    def __init__(self, action: BaseAction) -> None:
        self.action = action

    async def __call__(self, context: ToolContext[Any], arguments: str) -> str:
        output = await call.ainvoke(self.action, arguments, _ToolOrigin(context))
        if output.artifact:
            context._custom_data = {"artifact": as_data(output.output_value)}
        return output.text

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
        """The SDK pauses before a tool starts, never inside it."""
        from portact.adapter import needs_approval

        return await needs_approval(self.action, arguments, Origin(context.context, call_id))


class _ToolOrigin(Origin):
    def __init__(self, context: ToolContext[Any]) -> None:
        super().__init__(context.context, context.tool_call_id)
        self._context = context

    @property
    def can_ask(self) -> bool:
        """By now the question has been put, and a refused call never gets here."""
        context = self._context
        return context.is_tool_approved(context.qualified_tool_name, context.tool_call_id) is True

    def ask(self, request: ApprovalRequest) -> bool:
        return True


def export(action: BaseAction, **fields: Any) -> FunctionTool:
    invoker = ActionInvoker(action)
    pauses = action.requires_approval and action.approver is None
    defaults: dict[str, Any] = {
        "name": action.tool_name,
        "description": action.description,
        "params_json_schema": action._parameters.exported(),
        "strict_json_schema": False,  # Strict mode closes every open object, and requires every parameter.
        "needs_approval": invoker.needs_approval if pauses else False,
    }
    return FunctionTool(on_invoke_tool=invoker, **{**defaults, **fields})
