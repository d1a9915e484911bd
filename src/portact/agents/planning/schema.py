"""The schema of a planner's reply. Each action's own parameters are in it, so decoding can follow them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from portact.agents.planning.step_refs import STEP
from portact.errors import DefinitionError
from portact.schema.walk import Schema
from portact.tools.action import BaseAction

_TEXT = {"type": "string"}
_IDS = {"type": "array", "items": _TEXT}
_RESULT = {"$ref": "#/$defs/result"}


def plan_schema(actions: Iterable[BaseAction]) -> Schema:
    """The JSON Schema of a plan.

    Its objects are closed and every key is required, as strict providers demand, wherever the actions allow
    it.
    """
    calls = [
        _closed(
            id=_TEXT, action={**_TEXT, "enum": [action.tool_name]}, arguments=_arguments(action), after=_IDS
        )
        for action in actions
    ]
    step = {"anyOf": [*calls, _closed(id=_TEXT, question=_TEXT, after=_IDS)]}
    result = {"anyOf": [_closed(**{STEP: _TEXT}), _closed(**{STEP: _TEXT}, path=_TEXT)]}
    # Without a thought to start from, a small model adds steps until it is cut off.
    plan = _closed(thought=_TEXT, steps={"type": "array", "items": step})
    return {**plan, "$defs": {"result": result}}


def _arguments(action: BaseAction) -> Schema:
    try:  # This profile inlines $defs, which could not stand below the root.
        tool = action.as_openai_tool(strict=True, provider="llama")
    except DefinitionError:  # It takes a mapping with open keys, or a value of any type.
        tool = action.as_openai_tool(provider="llama")
    return _with_results(tool["function"]["parameters"])


def _with_results(node: Schema) -> Schema:
    """`node`, where each value inside it may be another step's result. The prompt has the descriptions."""
    node = {key: value for key, value in node.items() if key not in ("description", "default", "examples")}
    if "properties" in node:
        node["properties"] = {name: _or_result(child) for name, child in node["properties"].items()}
    for keyword in node.keys() & {"items", "additionalProperties"}:
        node[keyword] = _or_result(node[keyword])
    if "anyOf" in node:
        node["anyOf"] = [_with_results(each) if isinstance(each, dict) else each for each in node["anyOf"]]
    return node


def _or_result(node: Any) -> Any:
    """A schema that accepts what `node` does, or a reference to another step's result."""
    if not isinstance(node, dict):
        return node
    own = _with_results(node)
    if not own:
        return node
    branches = own["anyOf"] if own.keys() == {"anyOf"} else [own]
    return {"anyOf": [*branches, _RESULT]}


def _closed(**properties: Any) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
