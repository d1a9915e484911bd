"""The arguments of an imported tool that come from the application, and never from the model."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any, get_args, get_origin, get_type_hints

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, InjectedToolCallId
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations
from langchain_core.utils.pydantic import get_fields

from portact import ActionContext, ActionError

_ABSENT: Any = object()


class Injection:
    """Inside a graph, the state and the store are the graph's. All else comes from `deps`, by name."""

    def __init__(self, tool: BaseTool) -> None:
        self._name = tool.name
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        parameters = signature(function).parameters
        annotations = get_type_hints(function, include_extras=True) if tool._injected_args_keys else {}
        self._optional = {name for name, p in parameters.items() if p.default is not Parameter.empty}
        if not isinstance(tool.args_schema, dict):
            model = tool.get_input_schema()
            annotations |= get_all_basemodel_annotations(model)
            self._optional |= {name for name, field in get_fields(model).items() if not _is_required(field)}
        self._hidden = {name: each for name, each in annotations.items() if _is_injected_arg_type(each)}
        self.needs_call_id = any(_marker(each, InjectedToolCallId) for each in self._hidden.values())

    def fill(self, arguments: dict[str, Any], context: ActionContext) -> dict[str, Any]:
        filled = {name: value for name, value in arguments.items() if name not in self._hidden}
        for name, annotation in self._hidden.items():
            if (value := _value(name, annotation, context)) is not _ABSENT:
                filled[name] = value
            elif name not in self._optional:
                raise ActionError(
                    f"{self._name} cannot run: the application must supply {name!r}, as a key or an "
                    "attribute of deps."
                )
        return filled


def _value(name: str, annotation: Any, context: ActionContext) -> Any:
    from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime

    if _marker(annotation, InjectedToolCallId):
        return context.call_id
    config = ensure_config()
    settings = config.get("configurable", {})
    runtime, read_state = settings.get("__pregel_runtime"), settings.get("__pregel_read_state")
    store = getattr(runtime, "store", None)
    if _marker(annotation, ToolRuntime):
        writer = getattr(runtime, "stream_writer", lambda chunk: None)
        return ToolRuntime(
            read_state() if read_state else {}, context.deps, config, writer, context.call_id, store
        )
    if store is not None and _marker(annotation, InjectedStore):
        return store
    if read_state and (marker := _marker(annotation, InjectedState)):
        return _member(read_state(), field) if (field := getattr(marker, "field", None)) else read_state()
    return _member(context.deps, name)


def _marker(annotation: Any, kind: type) -> Any:
    """`kind`, a subclass or an instance of it, wherever it stands in the annotation."""
    cls = get_origin(annotation) or annotation
    if isinstance(annotation, kind) or (isinstance(cls, type) and issubclass(cls, kind)):
        return annotation
    return next(filter(None, (_marker(each, kind) for each in get_args(annotation))), None)


def _member(holder: Any, name: str) -> Any:
    return holder.get(name, _ABSENT) if isinstance(holder, Mapping) else getattr(holder, name, _ABSENT)


def _is_required(field: Any) -> bool:
    return bool(field.is_required() if hasattr(field, "is_required") else field.required)  # Pydantic 1.
