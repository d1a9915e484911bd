"""Strict mode: closed objects and few keywords, so that the provider can constrain its decoding."""

from __future__ import annotations

import re
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from portact.errors import DefinitionError
from portact.schema.dialects import keep_only, simplified
from portact.schema.portable import flattened
from portact.schema.walk import COMBINERS, DEFS, Document, Node, Schema, descendants, without

_STRUCTURE = frozenset({"type", "description", "enum", "const", "items", "properties", "required", "anyOf"})
_UNSUPPORTED_REGEX = re.compile(r"\(\?<?[=!]|\\[1-9bB]")
_MAX_LEVELS = 10
_MAX_PROPERTIES = 5_000


@dataclass(frozen=True, kw_only=True)
class StrictRules:
    """What one provider's strict mode accepts.

    Attributes:
        constraints: The validation keywords that it knows, such as `minimum`.
        formats: The values of `format` that it knows.
        all_required: Every property must be required, so an optional one is made nullable.
        recursion: A definition may refer to itself.
    """

    constraints: frozenset[str]
    formats: frozenset[str]
    all_required: bool = True
    recursion: bool = True


def make_strict(schema: Schema, rules: StrictRules) -> Schema:
    """Convert a schema for a provider's strict mode.

    Raises `DefinitionError` if strict mode cannot express some value that the schema accepts.
    """
    converter = _Converter(Document(schema), rules)
    strict = converter.convert(without(schema, "$defs"), "", 0)
    definitions = {name: converter.convert(node, name, 0) for name, node in schema.get("$defs", {}).items()}
    if not rules.recursion:
        uses = {
            name: [n["$ref"].removeprefix(DEFS) for n in descendants(node) if "$ref" in n]
            for name, node in definitions.items()
        }
        try:
            TopologicalSorter(uses).prepare()
        except CycleError as error:
            raise _refusal(error.args[1][0], "is recursive") from None
    return {**strict, "$defs": definitions} if definitions else strict


class _Converter:
    """Converts the nodes of one schema, and counts their properties against the limit."""

    def __init__(self, document: Document, rules: StrictRules) -> None:
        self._document = document
        self._rules = rules
        self._properties = 0

    def convert(self, node: Node, place: str, level: int) -> Schema:
        """The strict form of `node`. `place` is its path, for errors, and `level` its depth in objects."""
        node = simplified(self._merge_parts(node)) if isinstance(node, dict) else {}
        if "$ref" in node:  # Nothing may stand beside a reference.
            reference, notes = {"$ref": node["$ref"]}, keep_only(node, {"description"})
            return {"anyOf": [reference], **notes} if notes else reference
        if "anyOf" in node:
            inherited = {"type": node["type"]} if "type" in node else {}
            branches = [
                {**inherited, **branch} if isinstance(branch, dict) else {} for branch in node["anyOf"]
            ]
            return {
                "anyOf": [self.convert(b, place, level) for b in branches],
                **keep_only(node, {"description"}),
            }
        types = self._document.type_names(node)
        if len(types) > 5 or not types:
            raise _refusal(place, "takes a value of any type")
        strict = keep_only({**node, "type": types[0] if len(types) == 1 else types}, self._keywords(node))
        if "array" in types:
            strict["items"] = self.convert(node.get("items", True), f"{place}[]", level)
        if "object" in types:
            strict |= self._closed(node, place, level + 1)
        return strict

    def _merge_parts(self, node: Schema) -> Schema:
        """Merge the parts that describe one object. Closed separately, they would exclude each other."""
        parts = len(node.get("allOf", ())) + sum(k in node for k in ("properties", "$ref", "anyOf", "oneOf"))
        if parts < 2 and not node.keys() & {"then", "else", "dependentSchemas"}:
            return node
        properties, required = flattened(node, self._document)
        if not properties:
            return node
        schemas = self._document.applicable_schemas(node)
        openings = {
            k: f[k] for f in schemas for k in ("additionalProperties", "patternProperties") if f.get(k)
        }
        types = self._document.type_names(node)
        joined = {
            "type": types if len(types) < 6 else "object",
            "properties": properties,
            "required": required,
        }
        return without(node, "$ref", *COMBINERS) | openings | joined

    def _keywords(self, node: Schema) -> set[str]:
        keywords = set(_STRUCTURE | self._rules.constraints)
        if node.get("format") in self._rules.formats:
            keywords.add("format")
        if not _UNSUPPORTED_REGEX.search(node.get("pattern", "")):
            keywords.add("pattern")
        if node.get("minItems") in (0, 1):
            keywords.add("minItems")
        return keywords

    def _closed(self, node: Schema, place: str, level: int) -> Schema:
        declared, extra = node.get("properties", {}), node.get("additionalProperties")
        needed = node.get("required", [])
        is_map = extra not in (None, False) or "patternProperties" in node or set(needed) - declared.keys()
        if is_map or (place and not declared and extra is None):
            raise _refusal(place, "is a mapping with open keys")
        self._properties += len(declared)
        if level > _MAX_LEVELS or self._properties > _MAX_PROPERTIES:
            raise _refusal(place, f"passes {_MAX_LEVELS} levels or {_MAX_PROPERTIES:,} properties")
        properties = {}
        for name, child in declared.items():
            strict = self.convert(child, f"{place}.{name}".lstrip("."), level)
            must_add_null = self._rules.all_required and name not in needed
            properties[name] = _or_null(strict) if must_add_null and not self._takes_null(child) else strict
        required = list(properties) if self._rules.all_required else needed
        return {"properties": properties, "required": required, "additionalProperties": False}

    def _takes_null(self, node: Node) -> bool:
        return "null" in self._document.types(node)


def _or_null(node: Schema) -> Schema:
    """Make `node` nullable. The call path treats this null as an omitted argument."""
    branches = node["anyOf"] if "anyOf" in node else [without(node, "description")]
    notes = {"description": node["description"]} if "description" in node else {}
    return {"anyOf": [*branches, {"type": "null"}], **notes}


def _refusal(place: str, fault: str) -> DefinitionError:
    subject = f"parameter {place!r}" if place else "the schema"
    return DefinitionError(f"{subject} {fault}, which strict mode cannot express. Export with strict=False.")
