"""A CrewAI tool as an action."""

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from crewai.tools import BaseTool
from crewai.tools.base_tool import Tool
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import ValidationError

from portact import ActionContext, ActionError, BaseAction
from portact.adapter import ArgumentsRejected, ImportedAction
from portact.adapter.schemas import from_signature
from portact_adapters.crewai._compat import claim_usage
from portact_adapters.crewai.tool import ActionTool


def as_action(tool: Any) -> BaseAction | None:
    """The action for a CrewAI tool, or `None` for any other object."""
    if isinstance(tool, ActionTool):
        return tool.action
    if not isinstance(tool, BaseTool):
        return None
    is_async = inspect.iscoroutinefunction(tool.func if isinstance(tool, Tool) else tool._run)
    has_arun = is_async if isinstance(tool, Tool) else type(tool)._arun is not BaseTool._arun

    runner = _keeping_generators(tool)

    def call(arguments: dict[str, Any], context: ActionContext) -> Any:
        with _rejecting():
            return runner.run(**arguments)

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        if not has_arun:  # `run` starts an event loop, so it needs a thread that has none.
            return await asyncio.to_thread(call, arguments, context)
        with _rejecting():
            return await tool.arun(**arguments)

    return ImportedAction(
        sanitize_tool_name(tool.name) or tool.name,
        inspect.cleandoc(tool.description),
        from_signature(tool.args_schema.model_json_schema()),
        call=None if is_async else call,
        acall=acall if is_async or has_arun else None,
        source="a CrewAI tool",
        tool=tool,
        function=tool.func if isinstance(tool, Tool) else None,
    )


def _keeping_generators(tool: BaseTool) -> BaseTool:
    """A tool that runs `tool`. CrewAI's own `run` takes a generator for a coroutine, and fails on it."""
    if type(tool).run not in (BaseTool.run, Tool.run):
        return tool

    def run(**arguments: Any) -> Any:
        value = claim_usage(tool) or tool._run(**arguments)
        return chain(value) if inspect.isgenerator(value) else value

    return Tool(name=tool.name, description=tool.description, args_schema=tool.args_schema, func=run)


@contextmanager
def _rejecting() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if isinstance(error.__cause__, ValidationError) and "arguments validation failed" in str(error):
            raise ArgumentsRejected(error.__cause__) from error
        raise


def read_result(name: str, value: Any) -> Any:
    """Raise `ActionError` for a `ToolFailure`."""
    if isinstance(value, ToolFailure):
        raise ActionError(value.as_agent_message())
    return value
