"""Imports a LangChain tool as an action."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from inspect import Parameter, signature, unwrap
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
)
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.pydantic import get_fields, model_json_schema
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from pydantic import ValidationError

from portact import ActionContext, ActionError, BaseAction
from portact.adapter import ArgumentsRejected, ImportedAction
from portact.adapter.runtime import block_on
from portact.adapter.schemas import Schema, from_signature, without
from portact.adapter.values import ungrouped
from portact_adapters.langchain import _compat
from portact_adapters.langchain.origin import current_runtime
from portact_adapters.langchain.results import keeping_objects, read_result
from portact_adapters.langchain.tool import ActionTool

_ABSENT: Any = object()
# Callbacks get this with the tool's own start and end, so that a guard does not count the call twice.
_INNER: dict[str, Any] = {"inside_action": True}


def as_action(tool: Any) -> BaseAction | None:
    """The action for `tool`, or `None` if it is no LangChain tool."""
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
        tool=tool,
        function=_function(tool),
    )


def injected_arguments(tool: BaseTool) -> dict[str, Any]:
    """The annotation of each argument that comes from the application, and never from the model."""
    annotations = {}
    function = _function(tool)
    namespace = getattr(unwrap(getattr(function, "func", function)), "__globals__", {})
    for name, parameter in signature(function).parameters.items():
        annotations[name] = parameter.annotation
        with suppress(NameError):  # One by one, as any of them may name a class that is not imported.
            holder = SimpleNamespace(__annotations__={name: parameter.annotation})
            annotations |= get_type_hints(holder, namespace, include_extras=True)
    if not isinstance(tool.args_schema, dict):
        annotations |= get_all_basemodel_annotations(tool.get_input_schema())
    return {name: each for name, each in annotations.items() if _marker(each, InjectedToolArg | ToolRuntime)}


def _function(tool: BaseTool) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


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
    """Calls a tool as LangChain would, and turns what it returns or raises into an action's result."""

    def __init__(self, tool: BaseTool) -> None:
        self._tool = tool
        self._injected = injected_arguments(tool)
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
            or any(_marker(each, InjectedToolCallId) for each in self._injected.values())
        )
        if self._needs_message and self._holds_functions:
            self._tool = keeping_objects(tool)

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
        filled = {name: value for name, value in arguments.items() if name not in self._injected}
        for name, annotation in self._injected.items():
            if (value := _injected_value(name, annotation, context)) is not _ABSENT:
                filled[name] = value
            elif not _has_default(self._tool, name):
                remedy = f"the application must supply {name!r}, as a key or an attribute of deps."
                raise ActionError(f"{self._tool.name} cannot run: {remedy}")
        args = {self._aliases.get(name, name): value for name, value in filled.items()}
        if self._needs_message or args.get("type") == "tool_call":
            return {"type": "tool_call", "name": self._tool.name, "id": context.call_id, "args": args}
        return args

    @contextmanager
    def _expected_errors(self) -> Iterator[None]:
        try:
            with ungrouped(ToolException):
                yield
        except ToolException as error:
            raise ActionError(str(error)) from error
        except ValidationError as error:
            if error.title != getattr(self._tool.args_schema, "__name__", None):  # It is from the body.
                raise
            raise ArgumentsRejected(error) from error

    def _result(self, returned: Any) -> Any:
        if isinstance(returned, ToolMessage) and returned.status == "error":
            raise ActionError(str(returned.text))
        return read_result(self._tool.name, returned)


def _injected_value(name: str, annotation: Any, context: ActionContext) -> Any:
    """Inside a graph, the state and the store are the graph's. All else comes from `deps`, by name."""
    if _marker(annotation, InjectedToolCallId):
        return context.call_id
    config, runtime = ensure_config(), current_runtime()
    if runtime.store is not None and _marker(annotation, InjectedStore):
        return runtime.store
    if marker := _marker(annotation, ToolRuntime | InjectedState):
        read_state = _compat.state_reader(config["configurable"])
        state = read_state() if read_state else {}
        if _marker(annotation, ToolRuntime):
            return ToolRuntime(
                state, context.deps, config, runtime.stream_writer, context.call_id, runtime.store
            )
        if read_state:
            return _member(state, marker.field) if getattr(marker, "field", None) else state
    return _member(context.deps, name)


def _marker(annotation: Any, kind: Any) -> Any:
    """`kind`, a subclass or an instance of it, wherever it stands in the annotation."""
    cls = get_origin(annotation) or annotation
    if isinstance(annotation, kind) or (isinstance(cls, type) and issubclass(cls, kind)):
        return annotation
    return next(filter(None, (_marker(each, kind) for each in get_args(annotation))), None)


def _member(holder: Any, name: str) -> Any:
    return holder.get(name, _ABSENT) if isinstance(holder, Mapping) else getattr(holder, name, _ABSENT)


def _has_default(tool: BaseTool, name: str) -> bool:
    parameter = signature(_function(tool)).parameters.get(name)
    if parameter is not None and parameter.default is not Parameter.empty:
        return True
    fields: Any = {} if isinstance(tool.args_schema, dict) else get_fields(tool.get_input_schema())
    if (field := fields.get(name)) is None:
        return False
    return not (field.is_required() if hasattr(field, "is_required") else field.required)  # Pydantic 1.
