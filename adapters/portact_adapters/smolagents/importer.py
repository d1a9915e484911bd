"""Importing a `smolagents.Tool` as an action."""

import inspect
from collections.abc import Mapping
from typing import Any

from smolagents import Tool
from smolagents.agent_types import AgentType

from portact import ActionContext, ActionOutput, BaseAction, DefinitionError
from portact.adapter import ImportedAction
from portact.adapter.schemas import Schema, TypedParameters, rewrite, without
from portact_adapters.smolagents.tool import ActionTool

_MEDIA = ("image", "audio")


def as_action(tool: Any) -> BaseAction | None:
    """An action for `tool`, if it is a tool."""
    if isinstance(tool, ActionTool):
        return tool.action
    if not isinstance(tool, Tool):
        return None
    typed = _typed_parameters(tool)

    def start(arguments: dict[str, Any]) -> Any:
        # Not `forward`, which would skip `setup`.
        return tool(**(arguments if typed is None else typed.bind(arguments)))

    def call(arguments: dict[str, Any], context: ActionContext) -> Any:
        return _result(tool, start(arguments))

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        return _result(tool, await start(arguments))

    is_async = inspect.iscoroutinefunction(tool.forward)
    return ImportedAction(
        tool.name,
        tool.description,
        _from_inputs(tool) if typed is None else _with_choices(typed.schema, tool.inputs),
        call=None if is_async else call,
        acall=acall if is_async else None,
        source="a smolagents tool",
        tool=tool,
        function=tool.forward,
    )


def _typed_parameters(tool: Tool) -> TypedParameters | None:
    """The parameters of the function under `@tool`, which itself calls any date, enum or model an object."""
    function = getattr(tool.forward, "__wrapped__", None)
    if function is None or inspect.ismethod(tool.forward):
        return None
    descriptions = {name: str(entry["description"]) for name, entry in tool.inputs.items()}
    try:
        return TypedParameters(function, descriptions, {})
    except DefinitionError:  # It takes an image, say, which only `inputs` can describe.
        return None


def _with_choices(schema: Schema, inputs: Mapping[str, Any]) -> Schema:
    """The schema, with the choices that `@tool` read from "(choices: [...])" in the docstring."""
    properties = dict(schema["properties"])
    for name, node in properties.items():
        if (entry := inputs.get(name, {})).get("enum") and "enum" not in node:
            properties[name] = {**node, "enum": [*entry["enum"], *([None] if "anyOf" in node else [])]}
    return {**schema, "properties": properties}


def _from_inputs(tool: Tool) -> Schema:
    """The schema of `inputs`. The signature tells whether `nullable` means "may be null" or "optional"."""
    signature = inspect.signature(tool.forward).parameters
    properties, required = {}, []
    for name, entry in tool.inputs.items():
        default = signature[name].default if name in signature else None
        if default is inspect.Parameter.empty or not entry.get("nullable"):
            required.append(name)
        properties[name] = entry if default in (None, inspect.Parameter.empty) else without(entry, "nullable")
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    standard: Schema = rewrite(schema, _standard)
    return standard


def _standard(node: Schema) -> Schema:
    declared = node.get("type", [])
    types = [declared] if isinstance(declared, str) else declared
    rest = without(node, "type", "nullable")
    if not types or {"any", *_MEDIA}.intersection(types):  # Media come as a path, a URL or a handle.
        return rest
    if not node.get("nullable") or "null" in types:
        return {"type": declared, **rest}
    return {"type": [*types, "null"], **rest, **({"enum": [*node["enum"], None]} if "enum" in node else {})}


def _result(tool: Tool, value: Any) -> Any:
    if isinstance(value, AgentType):
        value = value.to_raw()  # type: ignore[no-untyped-call]
    is_media = tool.output_type in _MEDIA and not isinstance(value, str | ActionOutput)
    return ActionOutput(tool.name, value, artifact=True) if is_media else value
