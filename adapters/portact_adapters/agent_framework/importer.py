"""Importing an `agent_framework.FunctionTool` as an action."""

from copy import copy
from typing import Any

from agent_framework import Content, FunctionInvocationContext, FunctionTool
from agent_framework.exceptions import ToolException
from pydantic import ValidationError

from portact import ActionContext, ActionError, ActionOutput, BaseAction, DefinitionError, Media
from portact.adapter import ArgumentsRejected, ImportedAction, Options
from portact.adapter.runtime import prepare_loop
from portact.adapter.schemas import from_signature
from portact.adapter.values import render, ungrouped
from portact_adapters.agent_framework.messages import read_media
from portact_adapters.agent_framework.tool import ActionTool, current_call


def as_action(tool: Any) -> BaseAction | None:
    """An action for `tool`, if it is a function tool."""
    if not isinstance(tool, FunctionTool):
        return None
    options: Options = {"requires_approval": True} if tool.approval_mode == "always_require" else {}
    if isinstance(tool, ActionTool):
        is_stricter = tool.declared_approval_mode == "always_require"
        return tool.action.with_options(**options) if is_stricter else tool.action
    if tool.declaration_only:
        raise DefinitionError(f"{tool.name} has no function. Give it one, or use BaseAction.from_schema.")

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        prepare_loop()
        native, parses = _context(tool, arguments, context), callable(tool.result_parser)
        try:
            with ungrouped(ToolException):
                returned = await invoke(arguments=arguments, context=native, skip_parsing=not parses)
        except ToolException as error:
            raise ActionError(str(error.args[0])) from error
        except TypeError as error:
            if isinstance(error.__cause__, ValidationError):
                raise ArgumentsRejected(error.__cause__) from error
            raise
        return read_result(tool.name, returned)

    invoke: Any = tool.invoke
    # The input model keeps the order of the parameters, which `parameters()` sorts by name.
    schema = from_signature(tool.input_model.model_json_schema()) if tool.input_model else tool.parameters()
    return ImportedAction(
        tool.name,
        tool.description,
        schema,
        acall=acall,
        source="an Agent Framework tool",
        tool=tool,
        function=tool.func,
        **options,
    )


def _context(tool: FunctionTool, arguments: dict[str, Any], context: ActionContext) -> Any:
    """The context for the tool. Inside an Agent Framework run, it has that run's session and keywords."""
    native = copy(current_call.get()) or FunctionInvocationContext(tool, arguments)
    native.metadata = {"call_id": context.call_id}
    if context.deps is not None:
        native.kwargs = {**native.kwargs, "deps": context.deps}
    return native


def read_result(name: str, returned: Any) -> Any:
    """`Content`, or a list with some, as text and files."""
    items = returned if isinstance(returned, list | tuple) else [returned]
    if not any(isinstance(item, Content) for item in items):
        return returned
    values = list(map(_plain, items))
    files = [value for value in values if isinstance(value, Media)]
    text = "\n".join(render(value) for value in values if not isinstance(value, Media))
    if not files:
        return text
    return ActionOutput(name, files[0] if len(files) == 1 else files, note=text or None)


def _plain(item: Any) -> Any:
    if not isinstance(item, Content):
        return item
    if media := read_media(item):
        return media
    return item.text if item.type == "text" else item.to_dict()
