"""What an action's schema says, and the schema that is sent for it does not."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from portact import BaseAction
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
        self.facets = document.facets(*nodes)
        self.types = frozenset[str]().union(*map(document.types, nodes))
        self.key = tuple(map(id, nodes))

    def said(self, keyword: str) -> list[Any]:
        return [facet[keyword] for facet in self.facets if keyword in facet]

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for properties in self.said("properties") for name in properties))

    @property
    def choices(self) -> list[Any]:
        return [value for facet in self.facets for value in choices(facet) or () if value is not None]

    def field(self, name: str) -> _Value:
        return _Value(self._document, [each[name] for each in self.said("properties") if name in each])

    def members(self, keyword: str) -> _Value:
        return _Value(self._document, [node for node in self.said(keyword) if isinstance(node, dict)])


def losses(action: BaseAction, sent: Schema) -> list[str]:
    """Each loss, after the parameter that suffers it. The call path still enforces all of them."""
    own, sent = action.parameters, normalize(sent)
    root = _Value(Document(own), [own])
    pending, seen = deque([("", root, _Value(Document(sent), [sent]))]), set()
    found = [f"arguments: {word} is dropped" for word in ("oneOf", "anyOf") if word in own.keys() - sent]
    while pending:
        path, ours, theirs = pending.popleft()
        if not ours.facets or (ours.key, theirs.key) in seen:
            continue
        seen.add((ours.key, theirs.key))
        found += [f"{path or 'arguments'}: {loss}" for loss in _lost(ours, theirs)]
        for name in ours.fields:
            place, alias = (
                f"{path}.{name}".lstrip("."),
                None if path else action._parameters.aliases.get(name),
            )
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
    if not theirs.facets or theirs.types == ALL_TYPES != ours.types:
        if ours.types != ALL_TYPES:
            yield "its type is dropped"
        return
    words = " ".join(theirs.said("description"))
    missing = [keyword for keyword in _CONSTRAINTS if ours.said(keyword) and not theirs.said(keyword)]
    if ours.choices and not theirs.choices:
        missing.append("enum")
    elif any(value not in theirs.choices for value in ours.choices):
        yield "its choices become text"
    for keyword in missing:
        told = f"{keyword}: " in words or (keyword == "prefixItems" and "In order: " in words)
        yield f"{keyword} is {'only told in words' if told else 'dropped'}"
