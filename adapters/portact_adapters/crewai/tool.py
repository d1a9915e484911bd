"""An action as a CrewAI tool."""

from __future__ import annotations

from typing import Any

from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure
from pydantic import Field

from portact import ActionOutput, BaseAction, DefinitionError
from portact.adapter.schemas import named_arguments, schema_model
from portact.calls import path as call
from portact.schema.inline import inline
from portact.schema.walk import Schema


class ActionTool(BaseTool):
    action: BaseAction = Field(exclude=True)

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._claim_usage() or self._run(*args, **kwargs)

    async def arun(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._claim_usage() or await self._arun(*args, **kwargs)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        return _reply(call.invoke(self.action, named_arguments(self.action, args, kwargs)))

    async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
        return _reply(await call.ainvoke(self.action, named_arguments(self.action, args, kwargs)))


def export(action: BaseAction, **fields: Any) -> ActionTool:
    defaults = {
        "name": action.tool_name,
        "description": action.description,
        "args_schema": schema_model(_for_strict_mode(action)),
        "cache_function": _never,
    }
    return ActionTool(action=action, **{**defaults, **fields})


def _for_strict_mode(action: BaseAction) -> Schema:
    """CrewAI makes every parameter required. In the strict dialect, null still leaves one out."""
    try:
        schema = action.as_openai_tool(strict=True)["function"]["parameters"]
    except DefinitionError:
        schema = action._parameters.exported()
    return inline(schema, action.name)  # Its own inlining has no bound.


def _never(arguments: Any = None, result: Any = None) -> bool:
    """A crew's cache would skip side effects, approval and limits. The action has `cache_ttl`."""
    return False


def _reply(output: ActionOutput) -> Any:
    return output.text if output.ok else ToolFailure(message=output.text)
