"""Converting a document's schemas to JSON Schema 2020-12, as they apply to a request.

Each shared schema is converted and checked once, however many operations use it. What comes out is valid,
so an action need not check its whole schema again, which would take far longer than the conversion.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from portact.schema.size_limits import MAX_DEPTH, MAX_SCHEMA_SIZE, size_violation
from portact.schema.walk import DEFS, Document, Node, Schema, descendants, without
from portact.tools.openapi.document import ApiDocument, Fault, Json, as_list, as_object, as_text
from portact.tools.openapi.keywords import is_pattern, plain_keywords

MAX_OWN_SIZE = MAX_SCHEMA_SIZE // 2
"""The limit for one schema without its references. The same again is for all that they lead to."""

_MAX_PARENTS = 500
_NOTES = ("description", "default", "examples", "deprecated")
_BESIDE_A_REFERENCE = ("$ref", "description", "default", "nullable", "x-nullable")
_ON_THE_SAME_VALUE = ("not", "if", "then", "else")
_ON_A_PART = ("items", "contains", "propertyNames", "additionalProperties", "unevaluatedProperties")
_NO_NAMES: frozenset[str] = frozenset()


class SchemaConverter:
    """Converts the schemas of one document.

    Attributes:
        definitions: Each shared schema that was reached so far, by the name that `#/$defs/` references use.
        converted: Follows those references.
    """

    def __init__(self, document: ApiDocument) -> None:
        self.definitions: dict[str, Node] = {}
        self.converted = Document({"$defs": self.definitions})
        self._document = document
        self._ignores_siblings = document.version.startswith(("2", "3.0")) or document.version == "3"
        self._names: dict[tuple[int, bool], str] = {}
        self._pending: list[tuple[str, Any]] = []
        self._users: defaultdict[str, list[str]] = defaultdict(list)
        self._faults: dict[str, str] = {}
        self._chain_lengths: dict[str, int] = {}
        self._parents_inlined = 0

    def convert(self, source: Any) -> Node:
        """The schema for `source`. Raises `Fault` if it, or any schema that it leads to, is faulty."""
        schema = self._convert_whole({} if source is None else source)
        self._convert_pending()
        for name in _references(schema):
            if name in self._faults:
                raise Fault(self._faults[name])
        return schema

    def _convert_pending(self) -> None:
        added, faults = [], {}
        while self._pending:
            name, source = self._pending.pop()
            added.append(name)
            try:
                self.definitions[name] = self._convert_whole(source)
            except Fault as fault:
                faults[name] = f"in the schema {name}, {fault}"
        for name in added:
            for used in _references(self.definitions[name]):
                self._users[used].append(name)
                if used in self._faults:
                    faults.setdefault(name, self._faults[used])
            try:
                self._chain_length(name, 0)
            except Fault as fault:
                faults.setdefault(name, f"in the schema {name}, {fault}")
        self._spread(faults)

    def _spread(self, faults: dict[str, str]) -> None:
        """Record each fault for its definition, and for every definition that leads to that one."""
        pending = list(faults.items())
        while pending:
            name, reason = pending.pop()
            if name not in self._faults:
                self._faults[name] = reason
                pending += [(user, reason) for user in self._users[name]]

    def _chain_length(self, name: str, before: int) -> int:
        """How many references follow one another from this definition, with no property or item between."""
        if name not in self._chain_lengths and before < MAX_DEPTH:
            following = _references_to_same_value(self.definitions[name])
            self._chain_lengths[name] = 1 + max(
                (self._chain_length(n, before + 1) for n in following), default=0
            )
        if before + self._chain_lengths.get(name, 1) > MAX_DEPTH:
            raise Fault("$ref goes round in a circle, with no property or item in between")
        return self._chain_lengths[name]

    def _convert_whole(self, source: Any) -> Node:
        check_size(source)
        self._parents_inlined = 0
        try:
            schema = self._convert(source, _NO_NAMES)
        except RecursionError:
            raise Fault("allOf goes round in a circle") from None
        check_size({"$defs": {"": schema}})
        return schema

    def _convert(self, node: Any, read_only: frozenset[str]) -> Node:
        """`read_only` names the properties that another schema for the same value has marked so."""
        if isinstance(node, bool):
            return node
        node = as_object(node, "a schema")
        if "$ref" in node and self._ignores_siblings:
            node = {keyword: node[keyword] for keyword in _BESIDE_A_REFERENCE if keyword in node}
        if "properties" in node or "allOf" in node or "required" in node:
            read_only |= self._read_only_names(node)
        schema = plain_keywords(node) | self._properties(node, read_only) | self._parts(node)
        schema |= self._combined(node, read_only)
        if node.get("nullable") is True or node.get("x-nullable") is True:
            return _or_null(schema)
        return schema

    def _properties(self, node: Json, read_only: frozenset[str]) -> Schema:
        schema: Schema = {}
        declared = as_object(node.get("properties"), "properties")
        properties = {str(name): child for name, child in declared.items() if str(name) not in read_only}
        if "properties" in node:
            schema["properties"] = {
                name: self._convert(child, _NO_NAMES) for name, child in properties.items()
            }
        required = [name for name in _required(node) if name not in read_only]
        required += [k for k, v in properties.items() if isinstance(v, dict) and v.get("required") is True]
        if required:
            schema["required"] = list(dict.fromkeys(required))
        return schema

    def _parts(self, node: Json) -> Schema:
        """The other keywords that describe the items or the properties of a value."""
        if isinstance(node.get("items"), list):
            node = without(node, "items") | {"prefixItems": node["items"]}
        schema: Schema = {k: self._convert(node[k], _NO_NAMES) for k in _ON_A_PART if k in node}
        if items := as_list(node.get("prefixItems"), "prefixItems"):
            schema["prefixItems"] = [self._convert(item, _NO_NAMES) for item in items]
        if patterns := as_object(node.get("patternProperties"), "patternProperties"):
            if not all(map(is_pattern, patterns)):
                raise Fault("a key of patternProperties is no regular expression")
            schema["patternProperties"] = {k: self._convert(v, _NO_NAMES) for k, v in patterns.items()}
        return schema

    def _combined(self, node: Json, read_only: frozenset[str]) -> Schema:
        """The keywords that hold other schemas for the same value.

        `oneOf` becomes `anyOf`. In published documents its branches often overlap, and are told apart by a
        discriminator or not at all, so it would refuse what the API accepts.
        """
        schema: Schema = {k: self._convert(node[k], _NO_NAMES) for k in _ON_THE_SAME_VALUE if k in node}
        all_of = [self._parent(branch, node, read_only) for branch in as_list(node.get("allOf"), "allOf")]
        for keyword in ("anyOf", "oneOf"):
            branches = [self._convert(branch, read_only) for branch in as_list(node.get(keyword), keyword)]
            if branches and "anyOf" in schema:
                all_of.append({"anyOf": branches})
            elif branches:
                schema["anyOf"] = branches
        if "$ref" in node:
            schema["$ref"] = self._reference(node["$ref"], with_unions=True)
        if all_of:
            schema["allOf"] = all_of
        return schema

    def _parent(self, branch: Any, child: Json, read_only: frozenset[str]) -> Node:
        """Convert a branch of the `allOf` of `child`."""
        if not isinstance(branch, dict) or "$ref" not in branch:
            return self._convert(branch, read_only)
        parent = self._document.target(branch["$ref"])
        if not isinstance(parent, dict):
            return self._convert(branch, read_only)
        # A `Pet` that is one of `Cat` and `Dog`, each of which extends `Pet`, would be an endless circle.
        if any(subtype is child for subtype in self._subtypes(parent)):
            return {"$ref": self._reference(branch["$ref"], with_unions=False)}
        if read_only.intersection(_required(parent)) - self._read_only_names(parent):
            self._parents_inlined += 1
            if self._parents_inlined > _MAX_PARENTS:  # A parent counts once for each way to it.
                raise Fault(f"a schema extends more than the limit of {_MAX_PARENTS} others")
            return self._convert(parent, read_only)
        return self._convert(branch, read_only)

    def _subtypes(self, parent: Json) -> Iterator[Any]:
        for keyword in ("anyOf", "oneOf"):
            for branch in as_list(parent.get(keyword), keyword):
                if isinstance(branch, dict) and "$ref" in branch:
                    yield self._document.target(branch["$ref"])

    def _reference(self, reference: Any, *, with_unions: bool) -> str:
        """The reference to a shared schema, which is queued for conversion if it is new."""
        target = self._document.target(reference)
        key = id(target), with_unions
        if key not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII) or "Schema"
            while name in self.definitions:
                name += f"_{len(self._names)}"
            self._names[key], self.definitions[name] = name, True
            self._pending.append((name, target if with_unions else without(target, "anyOf", "oneOf")))
        return DEFS + self._names[key]

    def _read_only_names(self, node: Json) -> frozenset[str]:
        """The properties of `node` that only the API sets, and that a request therefore leaves out."""
        return frozenset(
            str(name)
            for schema in self._with_parents(node)
            for name, child in as_object(schema.get("properties"), "properties").items()
            if any(each.get("readOnly") is True for each in self._with_parents(child))
        )

    def _with_parents(self, node: Any) -> Iterator[Json]:
        """`node`, and each schema that it extends through `$ref` and `allOf`."""
        pending, seen = [node], set()
        while pending:
            current = pending.pop()
            if isinstance(current, dict) and id(current) not in seen:
                seen.add(id(current))
                if len(seen) > _MAX_PARENTS:
                    raise Fault(f"a schema extends more than the limit of {_MAX_PARENTS} others")
                yield current
                pending += as_list(current.get("allOf"), "allOf")
                if "$ref" in current and not current.get("readOnly"):
                    pending.append(self._document.target(current["$ref"]))


def check_size(schema: Any) -> None:
    """Raise `Fault` for a schema that is too large or too deep, as one that contains itself is."""
    if violation := size_violation(schema, MAX_OWN_SIZE):
        raise Fault(f"a schema is {violation}")


def with_definitions(schema: Schema, definitions: dict[str, Node]) -> Schema:
    """`schema` with the definitions that it leads to. Past the size limit, the farthest take any value."""
    found: dict[str, Node] = {}
    room = MAX_SCHEMA_SIZE - MAX_OWN_SIZE
    pending = deque(_references(schema))
    while pending:
        name = pending.popleft()
        if name in found:
            continue
        # Twice its length as JSON leaves room for the names of those that it leads to.
        size = 2 * len(json.dumps(definitions[name], ensure_ascii=False))
        found[name] = {}
        if size <= room:
            room -= size
            found[name] = definitions[name]
            pending += _references(definitions[name])
    return {**schema, "$defs": found} if found else schema


def _required(node: Json) -> list[str]:
    required = node.get("required")
    return list(map(as_text, required)) if isinstance(required, list) else []


def _references(schema: Node) -> list[str]:
    return [node["$ref"].removeprefix(DEFS) for node in descendants(schema) if "$ref" in node]


def _references_to_same_value(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        if "$ref" in schema:
            yield schema["$ref"].removeprefix(DEFS)
        for branch in (
            *map(schema.get, _ON_THE_SAME_VALUE),
            *schema.get("allOf", ()),
            *schema.get("anyOf", ()),
        ):
            yield from _references_to_same_value(branch)


def _or_null(schema: Schema) -> Schema:
    """`schema`, also accepting null."""
    if schema.keys() & {"$ref", "allOf", "anyOf", "const", "not"}:
        notes = {keyword: schema[keyword] for keyword in _NOTES if keyword in schema}
        return {**notes, "anyOf": [without(schema, *_NOTES), {"type": "null"}]}
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = list(dict.fromkeys([*types, "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
