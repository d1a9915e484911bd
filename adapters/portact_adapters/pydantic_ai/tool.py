"""An action as a `pydantic_ai.Tool`."""

from __future__ import annotations

from typing import Any, cast

from pydantic_ai import RunContext, Tool

from portact import BaseAction
from portact.core.arguments.parse import as_dict


class _Lenient:
    """Stands in for the tool's validator. A refusal there spends the retry budget, and the second ends the run."""

    def validate_json(self, arguments: Any, **_: Any) -> dict[str, Any]:
        return as_dict(arguments)

    validate_python = validate_json


class ActionFunction:
    def __init__(self, action: BaseAction) -> None:
        self.action = action

    async def __call__(self, ctx: RunContext[Any], /, **arguments: Any) -> str:
        # A failure is returned too: `ToolFailed` would reach the model wrapped in JSON, unlike elsewhere.
        return (await self.action.ainvoke(arguments)).text


def export(action: BaseAction, **options: Any) -> Tool[Any]:
    function = ActionFunction(action)
    schema = Tool.from_schema(
        function, action.tool_name, action.description, action._parameters.exported(), takes_ctx=True
    ).function_schema
    schema.validator = cast(Any, _Lenient())
    # Left unset, `strict` lets Pydantic AI close every open object in the schema.
    return Tool(function, function_schema=schema, **{"name": action.tool_name, "strict": False, **options})
