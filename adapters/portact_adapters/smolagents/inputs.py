"""`Tool.inputs`, which smolagents reads twice: to build the request, and to check arguments.

Its checker refuses valid values, reports one fault at a time, and by raising discards the results of the
other calls in the turn. These classes let every call through to portact's own checks, while the request
still carries the real schema. `tests/adapters/test_smolagents.py` pins both readers.
"""

from copy import deepcopy
from typing import Any

from portact.adapter.schemas import Document, Schema, without

_ANYTHING = {"type": "any"}


class Inputs(dict[str, Any]):
    """The inputs of an action's tool. To the checker, it has an input of every name."""

    def __init__(self, schema: Schema) -> None:
        properties, required = schema["properties"], schema.get("required", ())
        super().__init__({name: _input(node, name in required) for name, node in properties.items()})

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> Schema:
        return _ANYTHING

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        """The request builder copies the inputs alone, and gets a plain dict: model clients look into it."""
        is_part_of_a_tool = bool(memo)
        copied = Inputs({"properties": {}}) if is_part_of_a_tool else {}
        copied.update({name: deepcopy(entry, memo) for name, entry in self.items()})
        return copied

    def values(self) -> Any:
        """The checker compares argument text with the first input, even if there is none."""
        return super().values() or [_ANYTHING]


class _Input(dict[str, Any]):
    """One input. To the checker, it is optional."""

    def get(self, key: str, default: Any = None, /) -> Any:
        # Only the checker asks with this default.
        return True if key == "nullable" and default is False else super().get(key, default)


def _input(node: Schema, required: bool) -> _Input:
    node = _without_top_level_union(node)
    types = Document({}).type_names(node) or ["null"]
    # The request builder replaces `type` by that of a lone `anyOf` branch. The checker reads `type`.
    real = types[0] if len(types) == 1 and types != ["null"] else types
    entry = _Input(node, type="any", anyOf=[{"type": real}], description=node.get("description", ""))
    if not required:
        entry["nullable"] = True
    return entry


def _without_top_level_union(node: Schema) -> Schema:
    """An equal schema with no `anyOf` at the top, of which the request builder would keep only the types."""
    if "anyOf" not in node:
        return node
    rest, branches = without(node, "anyOf"), [b for b in node["anyOf"] if b != {"type": "null"}]
    only = branches[0] if len(branches) == 1 < len(node["anyOf"]) else None
    if (
        isinstance(only, dict)
        and isinstance(only.get("type"), str)
        and not only.keys() & {"const", "anyOf", "oneOf", "allOf", "not", "if"}
        and rest.keys() <= {"description", "default", "examples"}
    ):
        enum = {"enum": [*only["enum"], None]} if "enum" in only else {}
        return {**only, "type": [only["type"], "null"], **enum, **rest}
    return {**rest, "allOf": [{"anyOf": node["anyOf"]}, *rest.get("allOf", ())]}
