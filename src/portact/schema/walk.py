"""Traversing a JSON Schema. Only keywords that hold schemas are entered, never data or names."""

from collections.abc import Callable, Iterator
from typing import Any

Schema = dict[str, Any]
Node = Schema | bool

DEFS = "#/$defs/"
COMBINERS = ("allOf", "anyOf", "oneOf")
ALL_TYPES = frozenset({"string", "number", "integer", "boolean", "array", "object", "null"})

_HOLDS_ONE = frozenset(
    {"items", "contains", "unevaluatedItems", "not", "if", "then", "else"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"}
)
_HOLDS_LIST = frozenset({*COMBINERS, "prefixItems"})
_HOLDS_MAP = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs"})
_TYPE_NAMES: dict[type, str] = {
    str: "string",
    float: "number",
    int: "integer",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


def map_children(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """A shallow copy of `schema`, with `change` applied to each schema directly inside it."""
    result = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLDS_ONE:
            result[keyword] = change(value)
        elif keyword in _HOLDS_LIST and isinstance(value, list):
            result[keyword] = [change(item) for item in value]
        elif keyword in _HOLDS_MAP and isinstance(value, dict):
            result[keyword] = {name: change(item) for name, item in value.items()}
    return result


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to a copy of every schema in the tree, leaves first."""
    return change(
        map_children(schema, lambda node: rewrite(node, change) if isinstance(node, dict) else node)
    )


def descendants(node: Node) -> Iterator[Schema]:
    """`node` and every schema in it. References are not followed."""
    pending = [node]
    while pending:
        if isinstance(current := pending.pop(), dict):
            yield current
            map_children(current, pending.append)


def without(schema: Schema, *keywords: str) -> Schema:
    """A shallow copy of `schema` without these keywords."""
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def with_note(schema: Schema, note: str) -> Schema:
    """A shallow copy of `schema` with `note` appended to its description."""
    return {**schema, "description": f"{schema.get('description', '')} {note}".strip()}


def type_of(value: Any) -> str | None:
    """The JSON type of a value, or `None` for a Python object that JSON has no type for."""
    return _TYPE_NAMES.get(type(value))


def choices(schema: Schema) -> list[Any] | None:
    """The values that `const` or `enum` allows, or `None` if the schema has neither."""
    return [schema["const"]] if "const" in schema else schema.get("enum")


class Document:
    """A root schema whose references all point into its own `$defs`."""

    def __init__(self, root: Schema) -> None:
        self.definitions: dict[str, Node] = root.get("$defs", {})
        self._types: dict[str, frozenset[str]] = {}

    def target(self, reference: str) -> Node:
        """The definition that a `$ref` points to."""
        return self.definitions[reference.removeprefix(DEFS)]

    def applicable_schemas(self, *nodes: Node) -> list[Schema]:
        """Each schema that describes the same value as one of `nodes`, through references and combiners."""
        found: dict[int, Schema] = {}
        pending = list(reversed(nodes))
        while pending:
            node = pending.pop()
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                pending += reversed([branch for keyword in COMBINERS for branch in node.get(keyword, ())])
                if "$ref" in node:
                    pending.append(self.target(node["$ref"]))
        return list(found.values())

    def types(self, node: Node) -> frozenset[str]:
        """The JSON types that `node` can accept. `number` brings `integer` with it."""
        if isinstance(node, bool):
            return ALL_TYPES if node else frozenset()
        declared = node.get("type", ALL_TYPES)
        types = _widened({declared} if isinstance(declared, str) else set(declared))
        if (values := choices(node)) is not None:
            types &= _widened({type_of(value) or "string" for value in values})
        if (reference := node.get("$ref")) is not None:
            if reference not in self._types:
                self._types[reference] = self.types(self.target(reference))
            types &= self._types[reference]
        for branch in node.get("allOf", ()):
            types &= self.types(branch)
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                types &= frozenset[str]().union(*map(self.types, node[keyword]))
        return types

    def type_names(self, node: Node) -> list[str]:
        """`types`, in a stable order and without `integer` beside `number`."""
        types = self.types(node)
        redundant = "integer" if "number" in types else None
        return [name for name in _TYPE_NAMES.values() if name in types and name != redundant]


def _widened(types: set[str]) -> frozenset[str]:
    return frozenset(types | {"integer"} if "number" in types else types)
