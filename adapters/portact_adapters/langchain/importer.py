"""A LangChain tool as an action."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.utils.pydantic import model_json_schema
from pydantic import ValidationError

from portact import ActionContext, ActionError, BaseAction
from portact.adapter.schemas import from_signature
from portact.concurrency.job import block_on
from portact.log import logger
from portact.schema.walk import Schema, without
from portact.tools.imported import ArgumentsRejected, ImportedAction, with_artifacts
from portact_adapters.langchain.injection import Injection
from portact_adapters.langchain.tool import ActionTool

# Callbacks get this with the tool's own start and end, so that a guard does not count the call twice.
_INNER: dict[str, Any] = {"inside_action": True}


def as_action(tool: Any) -> BaseAction | None:
    if isinstance(tool, ActionTool):
        return tool.action
    if not isinstance(tool, BaseTool):
        return None
    caller = _Caller(tool)
    return ImportedAction(
        tool.name,
        tool.description,
        _schema(tool),
        call=caller.call if getattr(tool, "func", True) else None,
        acall=caller.acall if caller.has_async else None,
        source="a LangChain tool",
    )


def _schema(tool: BaseTool) -> Schema:
    if isinstance(tool, Tool) and not tool.args_schema:  # It takes one string, which LangChain names so.
        return from_signature({"properties": {"__arg1": {"type": "string"}}, "required": ["__arg1"]})
    shown = tool.tool_call_schema  # Unlike the input schema, it has no injected arguments.
    if isinstance(shown, dict):
        return without(shown, "description")
    schema = from_signature(model_json_schema(shown))
    is_open = getattr(tool.args_schema, "model_config", {}).get("extra") == "allow"
    return without(schema, "additionalProperties") if is_open else schema


class _Caller:
    def __init__(self, tool: BaseTool) -> None:
        self._tool = tool
        self._injection = Injection(tool)
        self._holds_functions = isinstance(tool, StructuredTool | Tool)
        self.has_async = bool(getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun))
        # LangChain shows the model a field's name, and then validates by its alias.
        fields = getattr(tool.args_schema, "model_fields", {})
        self._aliases = {name: field.alias for name, field in fields.items() if field.alias}
        # Only a whole tool call keeps an artifact or a handled error, but it turns the value into text.
        self._needs_message = bool(
            tool.response_format == "content_and_artifact"
            or tool.handle_tool_error
            or tool.handle_validation_error
            or self._injection.needs_call_id
        )

    def call(self, arguments: dict[str, Any], context: ActionContext) -> Any:
        try:
            with self._expected_errors():
                return self._result(self._tool.invoke(self._input(arguments, context), **_INNER))
        except NotImplementedError:
            if self._holds_functions or not self.has_async:
                raise
        return block_on(self.acall(arguments, context))  # `_run` is abstract, so async tools stub it out.

    async def acall(self, arguments: dict[str, Any], context: ActionContext) -> Any:
        with self._expected_errors():
            return self._result(await self._tool.ainvoke(self._input(arguments, context), **_INNER))

    def _input(self, arguments: dict[str, Any], context: ActionContext) -> dict[str, Any]:
        filled = self._injection.fill(arguments, context)
        args = {self._aliases.get(name, name): value for name, value in filled.items()}
        if self._needs_message or args.get("type") == "tool_call":
            return {"type": "tool_call", "name": self._tool.name, "id": context.call_id, "args": args}
        return args

    @contextmanager
    def _expected_errors(self) -> Iterator[None]:
        try:
            yield
        except ToolException as error:
            raise ActionError(str(error)) from error
        except ValidationError as error:
            if error.title != getattr(self._tool.args_schema, "__name__", None):  # It is from the body.
                raise
            raise ArgumentsRejected(error) from error

    def _result(self, returned: Any) -> Any:
        if not isinstance(returned, ToolOutputMixin):
            return returned
        if not isinstance(returned, ToolMessage):
            return self._result(self._message_in(returned))
        content = returned.content
        if isinstance(content, list) and all(isinstance(b, str) or b.get("type") == "text" for b in content):
            content = str(returned.text)
        if returned.status == "error":
            raise ActionError(str(returned.text))
        artifacts = [] if returned.artifact is None else [returned.artifact]
        return with_artifacts(self._tool.name, content, artifacts)

    def _message_in(self, command: Any) -> Any:
        logger.warning("%s returned a Command. Imported, it cannot update or steer a graph.", self._tool.name)
        update = command.update if isinstance(command.update, dict) else {}
        return next((each for each in update.get("messages", ()) if isinstance(each, ToolMessage)), None)
