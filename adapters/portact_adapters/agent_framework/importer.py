"""An `agent_framework.FunctionTool` as an action."""

from __future__ import annotations

from base64 import b64decode
from copy import copy
from typing import Any

from agent_framework import Content, FunctionInvocationContext, FunctionTool
from agent_framework.exceptions import ToolException
from pydantic import ValidationError

from portact import ActionContext, ActionError, BaseAction, DefinitionError
from portact.adapter.schemas import from_signature
from portact.concurrency.executors import prepare_loop
from portact.text.rendering import render
from portact.tools.imported import ArgumentsRejected, ImportedAction, with_artifacts
from portact.tools.options import Options
from portact_adapters.agent_framework.tool import ActionTool, calling


def as_action(tool: Any) -> BaseAction | None:
    if not isinstance(tool, FunctionTool):
        return None
    options: Options = {"requires_approval": True} if tool.approval_mode == "always_require" else {}
    if isinstance(tool, ActionTool):
        is_stricter = tool._approval_mode == "always_require"
        return tool.action.with_options(**options) if is_stricter else tool.action
    if tool.declaration_only:
        raise DefinitionError(f"{tool.name} has no function. Give it one, or use BaseAction.from_schema.")

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        prepare_loop()
        try:
            native = _context(tool, arguments, context)
            parses = callable(tool.result_parser)
            return _result(
                tool.name, await invoke(arguments=arguments, context=native, skip_parsing=not parses)
            )
        except ToolException as error:
            raise ActionError(str(error.args[0])) from error
        except TypeError as error:
            if isinstance(error.__cause__, ValidationError):
                raise ArgumentsRejected(error.__cause__) from error
            raise

    invoke: Any = tool.invoke
    # `parameters()` sorts them by name.
    schema = from_signature(tool.input_model.model_json_schema()) if tool.input_model else tool.parameters()
    source = "an Agent Framework tool"
    return ImportedAction(tool.name, tool.description, schema, acall=acall, source=source, **options)


def _context(tool: FunctionTool, arguments: dict[str, Any], context: ActionContext) -> Any:
    """Inside an Agent Framework run, it has that run's session and keywords."""
    native = copy(calling.get()) or FunctionInvocationContext(tool, arguments)
    native.metadata = {"call_id": context.call_id}
    if context.deps is not None:
        native.kwargs = {**native.kwargs, "deps": context.deps}
    return native


def _result(name: str, returned: Any) -> Any:
    items = returned if isinstance(returned, list | tuple) else [returned]
    if not any(isinstance(item, Content) for item in items):
        return returned
    values = list(map(_plain, items))
    files = [value for value in values if isinstance(value, bytes)]
    text = "\n".join(render(value) for value in values if not isinstance(value, bytes))
    return with_artifacts(name, text, files)


def _plain(item: Any) -> Any:
    if not isinstance(item, Content):
        return item
    if item.type == "data" and item.uri:
        return b64decode(item.uri.partition(",")[2])
    return item.text if item.type == "text" else item.to_dict()
