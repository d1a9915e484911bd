"""Converting a JSON Schema of any draft to draft 2020-12, with every reference in `$defs`."""

import json
import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from portact.errors import DefinitionError
from portact.schema.size_limits import MAX_DEPTH, MAX_SCHEMA_SIZE, size_violation
from portact.schema.walk import COMBINERS, DEFS, Node, Schema, map_children, without

_ANNOTATIONS = {"title": str, "description": str, "examples": list, "format": str, "deprecated": bool}
_ADDRESSING = ("$schema", "$id", "id", "$anchor", "$defs", "definitions")


def normalize(published: Mapping[str, Any]) -> Schema:
    """A copy of the schema in draft 2020-12.

    Raises `DefinitionError` for a schema that is too large, is not JSON, or cannot be resolved.
    """
    if not isinstance(published, Mapping):
        raise DefinitionError(f"the schema is a {type(published).__name__}. Pass it as a dict.")
    if fault := size_violation(dict(published), MAX_SCHEMA_SIZE):
        raise DefinitionError(f"the schema is {fault}. Split the tool, or simplify its parameters.")
    try:
        source = json.loads(json.dumps(dict(published), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"the schema is not JSON ({error}). Use plain JSON values.") from error
    return _Normalizer(source).result()


class _Normalizer:
    """Converts one schema, and collects the targets of its references as definitions."""

    def __init__(self, source: Schema) -> None:
        self._source = source
        self._ignores_siblings = re.search(r"draft-0\d", str(source.get("$schema"))) is not None
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._pending: list[tuple[str, Any]] = []

    def result(self) -> Schema:
        """The converted schema. Its root is an object with `properties`."""
        root = self._source
        for _ in range(8):  # Providers want the properties at the root, not behind a reference.
            if "$ref" not in root or "properties" in root:
                break
            target = self._look_up(root["$ref"])
            own = without(root, "$ref")
            if not isinstance(target, dict):
                break
            shared = (target.keys() & own.keys()) - {*_ANNOTATIONS, *_ADDRESSING}
            if any(target[keyword] != own[keyword] for keyword in shared):
                break
            root = {**target, **own}
        result: Schema = self._convert(root)
        definitions = {}
        while self._pending:
            name, target = self._pending.pop()
            definitions[name] = self._convert(target)
        _refuse_empty_cycles(definitions)
        declared = result.get("type", "object")
        if "object" not in (declared if isinstance(declared, list) else [declared]):
            raise DefinitionError(
                f"the schema's root has type {declared!r}. Wrap it in an object's property."
            )
        result = {**result, "type": "object", "properties": result.get("properties", {})}
        return {**result, "$defs": definitions} if definitions else result

    def _convert(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if dynamic := node.keys() & {"$dynamicRef", "$recursiveRef"}:
            raise DefinitionError(f"{dynamic.pop()} is not supported. Use a local $ref.")
        if "$ref" in node and self._ignores_siblings and node is not self._source:
            node = {k: v for k, v in node.items() if k in {"$ref", "default", *_ANNOTATIONS}}
        schema = map_children(_upgrade_keywords(without(node, *_ADDRESSING)), self._convert)
        if "$ref" in schema:
            schema["$ref"] = DEFS + self._name(schema["$ref"])
        return schema

    def _name(self, reference: Any) -> str:
        target = self._look_up(reference)
        if reference not in self._names:
            stem = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2].lstrip("#"), flags=re.ASCII) or "Root"
            name = f"{stem}_{len(self._names)}" if stem in self._taken else stem
            while name in self._taken:
                name += "_"
            self._names[reference] = name
            self._taken.add(name)
            self._pending.append((name, target))
        return self._names[reference]

    def _look_up(self, reference: Any) -> Any:
        base, _, fragment = str(reference).partition("#")
        if not isinstance(reference, str) or base not in ("", self._source.get("$id")):
            raise DefinitionError(
                f"$ref {reference!r} is remote, and is never fetched. Copy its target into $defs."
            )
        node: Any = self._source
        try:
            if fragment and not fragment.startswith("/"):
                return self._anchored(fragment)
            for part in unquote(fragment).split("/")[1:]:
                key = part.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            raise DefinitionError(f"$ref {reference!r} points at nothing. Add its definition.") from None
        return node

    def _anchored(self, anchor: str) -> Any:
        pending: list[Any] = [self._source]
        while True:
            node = pending.pop()
            if isinstance(node, list):
                pending += node
            elif isinstance(node, dict):
                if node.get("$anchor") == anchor or node.get("$id") == f"#{anchor}":
                    return node
                pending += node.values()


def _upgrade_keywords(schema: Schema) -> Schema:
    """Convert the keywords of older drafts and of OpenAPI 3.0. Edits `schema`, but none of its values."""
    for keyword, kind in _ANNOTATIONS.items():
        if keyword in schema and not isinstance(schema[keyword], kind):
            del schema[keyword]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items") or [True]
        if "additionalItems" in schema:
            schema["items"] = schema["additionalItems"]
    schema.pop("additionalItems", None)
    if isinstance(schema.get("dependencies"), dict):
        for name, needs in schema.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
            schema[keyword] = {**schema.get(keyword, {}), name: needs}
    if schema.pop("nullable", None) is True and isinstance(schema.get("type"), str):
        schema["type"] = list(dict.fromkeys([schema["type"], "null"]))
    return _with_required_listed(schema)


def _with_required_listed(schema: Schema) -> Schema:
    """Move `required: true` from each property, where draft 3 has it, to the `required` list."""
    if not isinstance(schema.get("required"), list | str | dict):
        schema.pop("required", None)
    properties, required = schema.get("properties"), schema.get("required", [])
    if isinstance(properties, dict) and isinstance(required, list):
        flagged = [k for k, v in properties.items() if isinstance(v, dict) and v.get("required") is True]
        if (flagged or required) and all(isinstance(name, str) for name in required):
            schema["required"] = list(dict.fromkeys(required + flagged))
    return schema


def _refuse_empty_cycles(definitions: dict[str, Node]) -> None:
    """Refuse a definition that reaches itself without entering a property or an item."""

    def reached(node: Any) -> list[str]:
        if not isinstance(node, dict):
            return []
        branches = [node.get(keyword) for keyword in ("not", "if", "then", "else")]
        branches += [b for keyword in COMBINERS if isinstance(node.get(keyword), list) for b in node[keyword]]
        if isinstance(node.get("dependentSchemas"), dict):
            branches += node["dependentSchemas"].values()
        own = [node["$ref"].removeprefix(DEFS)] if "$ref" in node else []
        return own + [name for branch in branches for name in reached(branch)]

    uses = {name: reached(node) for name, node in definitions.items()}
    lengths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(uses).static_order():
            lengths[name] = 1 + max((lengths[used] for used in uses[name]), default=0)
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise DefinitionError(f"$ref goes round in a circle ({cycle}). Give one of them a type.") from None
    if max(lengths.values(), default=0) > MAX_DEPTH:
        raise DefinitionError(f"$ref leads to $ref more than {MAX_DEPTH} times in a row. Shorten the chain.")
