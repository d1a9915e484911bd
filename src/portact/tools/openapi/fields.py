"""The top-level fields of a request body, gathered through `$ref`, `allOf` and `anyOf`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from portact.schema.walk import Document, Node, without


@dataclass(slots=True)
class Fields:
    """The fields of an object.

    Attributes:
        choices: For a union, the fields that each of its branches requires beyond `required`.
        others: The schema of undeclared fields. `None` if the document does not say.
    """

    properties: dict[str, Node] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    choices: list[list[str]] = field(default_factory=list)
    others: Node | None = None


class FieldReader:
    """Gathers the fields of converted schemas. Those of a shared schema are gathered once."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._shared: dict[str, Fields] = {}

    def is_object(self, node: Node) -> bool:
        """Whether `node` takes objects and, apart from null, nothing else."""
        return self._document.types(node) - {"null"} == {"object"}

    def fields(self, node: Node) -> Fields:
        """The fields of the objects that `node` takes."""
        if isinstance(node, bool):
            return Fields()
        others = True if "patternProperties" in node else node.get("additionalProperties")
        parts = [Fields(node.get("properties", {}), node.get("required", []), [], others)]
        if (reference := node.get("$ref")) is not None:
            if reference not in self._shared:
                self._shared[reference] = self.fields(self._document.target(reference))
            parts.append(self._shared[reference])
        parts += map(self.fields, node.get("allOf", ()))
        if branches := [b for b in node.get("anyOf", ()) if "object" in self._document.types(b)]:
            parts.append(_any_of([self.fields(branch) for branch in branches]))
        return _all_of(parts)


def _all_of(parts: list[Fields]) -> Fields:
    return Fields(
        {name: _intersection(nodes) for name, nodes in _variants(parts).items()},
        list(dict.fromkeys(name for part in parts for name in part.required)),
        next((part.choices for part in parts if part.choices), []),
        next((part.others for part in parts if part.others is not None), None),
    )


def _any_of(branches: list[Fields]) -> Fields:
    if len(branches) == 1:
        return branches[0]
    required = [name for name in branches[0].required if all(name in each.required for each in branches)]
    choices = [[name for name in branch.required if name not in required] for branch in branches]
    is_open = any(branch.others not in (None, False) for branch in branches)
    return Fields(
        {
            name: nodes[0] if len(nodes) == 1 else {"anyOf": nodes}
            for name, nodes in _variants(branches).items()
        },
        required,
        choices if all(choices) else [],
        True if is_open else None,
    )


def _variants(parts: list[Fields]) -> dict[str, list[Node]]:
    """The distinct schemas that the parts give each field."""
    variants: dict[str, list[Node]] = {}
    for part in parts:
        for name, node in part.properties.items():
            if node not in variants.setdefault(name, []):
                variants[name].append(node)
    return variants


def _intersection(nodes: list[Node]) -> Node:
    """One schema that asks all that `nodes` ask. It is flat if they agree, which models read best."""
    if len(nodes) == 1:
        return nodes[0]
    merged: dict[str, Any] = {}
    for node in nodes:
        if isinstance(node, bool) or node.keys() & {
            "properties",
            "additionalProperties",
            "prefixItems",
            "if",
        }:
            return {"allOf": nodes}
        if any(merged.get(key, value) != value for key, value in without(node, "description").items()):
            return {"allOf": nodes}
        merged |= node
    return merged
