"""An action as a `pydantic_ai.Tool`."""

from __future__ import annotations

from typing import Any, cast

from pydantic_ai import RunContext, Tool, ToolCallPart

from portact import BaseAction
from portact.core.arguments.parse import UNPARSED, as_dict
from portact.core.output import render


class _Lenient:
    """Stands in for the tool's validator, whose refusals spend the retry budget: the second ends a run."""

    def validate_json(self, arguments: Any, **_: Any) -> dict[str, Any]:
        return as_dict(arguments)

    validate_python = validate_json


class ActionFunction:
    def __init__(self, action: BaseAction) -> None:
        self.action = action

    async def __call__(self, ctx: RunContext[Any], /, **arguments: Any) -> str:
        if UNPARSED not in arguments:
            _record_mended(ctx, arguments)
        # A failure is returned too: `ToolFailed` would reach the model wrapped in JSON, unlike elsewhere.
        return (await self.action.ainvoke(arguments)).text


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
