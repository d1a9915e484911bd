"""An action as a `pydantic_ai.Tool`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from pydantic_ai import ApprovalRequired, RunContext, Tool, ToolCallPart, ToolReturn

from portact import BaseAction
from portact.calls import path as call
from portact.calls.origin import Origin
from portact.schema.payload import UNPARSED, as_dict
from portact.text.rendering import as_data, render

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest


class _Lenient:
    """Stands in for the tool's validator, whose refusals spend the retry budget: the second ends a run."""

    def validate_json(self, arguments: Any, **_: Any) -> dict[str, Any]:
        return as_dict(arguments)

    validate_python = validate_json


class ActionFunction:
    def __init__(self, action: BaseAction) -> None:
        self.action = action

    async def __call__(self, ctx: RunContext[Any], /, **arguments: Any) -> str | ToolReturn:
        if UNPARSED not in arguments:
            _record_mended(ctx, arguments)
        output = await call.ainvoke(self.action, arguments, _RunOrigin(ctx))
        # A failure is returned too: `ToolFailed` would reach the model wrapped in JSON, unlike elsewhere.
        return (
            ToolReturn(output.text, metadata=as_data(output.output_value)) if output.artifact else output.text
        )


class _RunOrigin(Origin):
    def __init__(self, ctx: RunContext[Any]) -> None:
        super().__init__(ctx.deps, ctx.tool_call_id)
        self._ctx: Any = ctx

    @property
    def can_ask(self) -> bool:
        """An agent that has no use for a deferred call raises on meeting one."""
        ctx = self._ctx
        submitter = ctx._output_submitter  # It knows the output types of this very run.
        if ctx.tool_call_approved or (submitter and submitter.ctx.deps.output_schema.allows_deferred_tools):
            return True
        return bool(ctx.root_capability and ctx.root_capability._handles_deferred_tool_calls(ctx))

    def ask(self, request: ApprovalRequest) -> bool:
        if not self._ctx.tool_call_approved:
            raise ApprovalRequired(request.as_json())
        return True


def _record_mended(ctx: RunContext[Any], arguments: dict[str, Any]) -> None:
    """Otherwise the history would tell the model that a call which ran was invalid JSON."""
    for part in ctx.messages[-1].parts if ctx.messages else ():
        if (
            isinstance(part, ToolCallPart)
            and (part.tool_call_id, part.tool_name) == (ctx.tool_call_id, ctx.tool_name)
            and UNPARSED in part.args_as_dict()
            and as_dict(part.args) == arguments
        ):
            part.args = render(arguments)


def export(action: BaseAction, **options: Any) -> Tool[Any]:
    function = ActionFunction(action)
    schema = Tool.from_schema(
        function, action.tool_name, action.description, action._parameters.exported(), takes_ctx=True
    ).function_schema
    schema.validator = cast(Any, _Lenient())
    # Left unset, `strict` lets Pydantic AI close every open object in the schema.
    return Tool(function, function_schema=schema, **{"name": action.tool_name, "strict": False, **options})
