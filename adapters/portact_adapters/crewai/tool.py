"""An action as a CrewAI tool."""

from copy import deepcopy
from functools import partial
from typing import Any

from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure
from pydantic import Field

from portact import ActionOutput, BaseAction, DefinitionError
from portact.adapter import Origin, ainvoke, invoke
from portact.adapter.schemas import inline, named_arguments, schema_model, tool_schema
from portact_adapters.crewai._compat import claim_usage
from portact_adapters.crewai.media import with_files


class _CrewOrigin(Origin):
    """The origin of a call that CrewAI has parsed. It tells a tool nothing of the caller."""

    rounds_numbers = True


class ActionTool(BaseTool):
    """The CrewAI tool for an action. It leaves validation to the action."""

    action: BaseAction = Field(exclude=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """Build the tool again, since neither CrewAI's lock nor the class of the schema can be pickled."""
        fields = {name: getattr(self, name) for name in self.model_fields_set - {"action", "args_schema"}}
        return partial(export, **fields), (self.action,)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Any:
        build, arguments = self.__reduce__()
        return build(*deepcopy(arguments, memo))

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return claim_usage(self) or self._run(*args, **kwargs)

    async def arun(self, /, *args: Any, **kwargs: Any) -> Any:
        return claim_usage(self) or await self._arun(*args, **kwargs)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        return _reply(invoke(self.action, named_arguments(self.action, args, kwargs), _CrewOrigin()))

    async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
        return _reply(await ainvoke(self.action, named_arguments(self.action, args, kwargs), _CrewOrigin()))


def export(action: BaseAction, **fields: Any) -> ActionTool:
    """The tool for `action`. `fields` go to its constructor."""
    try:  # CrewAI makes every parameter required. In the strict dialect, null still leaves one out.
        schema = action.as_openai_tool(strict=True)["function"]["parameters"]
    except DefinitionError:
        schema = tool_schema(action)
    defaults = {
        "name": action.tool_name,
        "description": action.tool_description,
        "args_schema": schema_model(inline(schema, action.name)),  # CrewAI's own inlining has no bound.
        "cache_function": _never_cache,
    }
    return ActionTool(action=action, **{**defaults, **fields})


def action_tool(tool: Any) -> ActionTool | None:
    """The `ActionTool` that `tool` is, or that CrewAI has wrapped in it."""
    owner = getattr(getattr(tool, "func", None), "__self__", tool)
    return owner if isinstance(owner, ActionTool) else None


def _never_cache(arguments: Any = None, result: Any = None) -> bool:
    """A crew's cache would skip side effects, approval and limits. The action has `cache_ttl`."""
    return False


def _reply(output: ActionOutput) -> Any:
    if not output.ok:
        return ToolFailure(message=output.text)
    return with_files(output.text, [file.to_part() for file in output.media])
