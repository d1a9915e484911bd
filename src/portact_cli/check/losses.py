"""Finding what is lost between an action's schema and the one that is sent to a model."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from portact import BaseAction
from portact.calls.spec import parameters_of
from portact.schema.normalize import normalize
from portact.schema.walk import ALL_TYPES, Document, Node, Schema, choices

_CONSTRAINTS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format"),
    *("minItems", "maxItems", "uniqueItems", "prefixItems", "contains"),
    *("minProperties", "maxProperties", "patternProperties", "propertyNames"),
    *("dependentRequired", "dependentSchemas", "not", "if"),
)


class _Value:
    """All that a schema says about one value, through references and unions."""

    def __init__(self, document: Document, nodes: list[Node]) -> None:
        self._document = document
        self.schemas = document.applicable_schemas(*nodes)
        self.types = frozenset[str]().union(*map(document.types, nodes))
        self.key = tuple(map(id, nodes))

    def values_of(self, keyword: str) -> list[Any]:
        """The values that the schemas give `keyword`."""
        return [schema[keyword] for schema in self.schemas if keyword in schema]

    @property
    def fields(self) -> list[str]:
        """The names of the value's properties."""
        return list(dict.fromkeys(name for properties in self.values_of("properties") for name in properties))

    @property
    def choices(self) -> list[Any]:
        """The values that `enum` or `const` allows, except null."""
        return [value for schema in self.schemas for value in choices(schema) or () if value is not None]

    def field(self, name: str) -> _Value:
        """The property of that name."""
        return _Value(self._document, [each[name] for each in self.values_of("properties") if name in each])

    def members(self, keyword: str) -> _Value:
        """The items or the further properties, as `keyword` describes them."""
        return _Value(self._document, [node for node in self.values_of(keyword) if isinstance(node, dict)])


def losses(action: BaseAction, sent: Schema) -> list[str]:
    """A line for each thing that `sent` loses, with its parameter. The call path still enforces them all."""
    own, sent = action.parameters, normalize(sent)
    root = _Value(Document(own), [own])
    pending, seen = deque([("", root, _Value(Document(sent), [sent]))]), set()
    found = [f"arguments: {word} is dropped" for word in ("oneOf", "anyOf") if word in own.keys() - sent]
    while pending:
        path, ours, theirs = pending.popleft()
        if not ours.schemas or (ours.key, theirs.key) in seen:
            continue
        seen.add((ours.key, theirs.key))
        found += [f"{path or 'arguments'}: {loss}" for loss in _lost(ours, theirs)]
        for name in ours.fields:
            place = f"{path}.{name}".lstrip(".")
            alias = None if path else parameters_of(action).aliases.get(name)
            if name in theirs.fields:
                pending.append((place, ours.field(name), theirs.field(name)))
            elif alias in theirs.fields:
                found.append(f"{place}: is renamed to {alias}")
                pending.append((place, ours.field(name), theirs.field(alias)))
            elif ours.field(name).types:
                found.append(f"{place}: is not shown")
        for keyword, mark in (("items", "[]"), ("additionalProperties", ".*")):
            pending.append((path + mark, ours.members(keyword), theirs.members(keyword)))
    return found


def _lost(ours: _Value, theirs: _Value) -> Iterator[str]:
    if not theirs.schemas or theirs.types == ALL_TYPES != ours.types:
        if ours.types != ALL_TYPES:
            yield "its type is dropped"
        return
    words = " ".join(theirs.values_of("description"))
    missing = [
        keyword for keyword in _CONSTRAINTS if ours.values_of(keyword) and not theirs.values_of(keyword)
    ]
    if ours.choices and not theirs.choices:
        missing.append("enum")
    elif any(value not in theirs.choices for value in ours.choices):
        yield "its choices become text"
    for keyword in missing:
        is_described = f"{keyword}: " in words or (keyword == "prefixItems" and "In order: " in words)
        yield f"{keyword} is {'only told in words' if is_described else 'dropped'}"
