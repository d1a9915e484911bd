"""Repairing values that a model encoded wrongly, such as `"5"` for an integer, by their schema."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from portact.calls.containers import own_copy
from portact.schema.payload import decode
from portact.schema.size_limits import MAX_ARGUMENT_SIZE, MAX_DEPTH, size_violation
from portact.schema.walk import ALL_TYPES, Document, Node, choices, type_of
from portact.text.rendering import render

OnInvalid = Callable[[Any], Any]

_LITERALS = {"null": None, "none": None, "true": True, "false": False}
_NON_FINITE = re.compile(r"\s*[-+]?(nan|inf|infinity)\s*", re.IGNORECASE)
_STRUCTURED_FORMATS = frozenset({"date", "time", "date-time", "duration", "uuid", "ipv4", "ipv6"})


class InvalidValue:
    """Wraps a value that the schema refuses but Pydantic would convert, such as `true` for an integer."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)  # Pydantic quotes a discriminator's faulty value.


class Shape:
    """The values allowed at one place in the arguments: the union of every schema that applies there.

    Taking unions together, instead of trying each branch, keeps repair linear. It also keeps it
    cautious: a value is changed only if no branch could accept it as it is.
    """

    def __init__(self, nodes: list[Node], document: Document, known: dict[Any, Shape] | None = None) -> None:
        self.nodes = nodes
        self.document = document
        self.types = frozenset[str]().union(*map(document.types, nodes or [True]))
        self._schemas = document.applicable_schemas(*nodes)
        self._known = {} if known is None else known

    def repair(self, value: Any, on_invalid: OnInvalid = lambda value: value, depth: int = 0) -> Any:
        """A copy of `value` as the schema wants it, where that has one reading.

        A scalar that cannot fit is replaced by what `on_invalid` returns for it.
        """
        if not self._schemas or depth > MAX_DEPTH:
            return own_copy(value)
        if type(value) is str:
            value = self._from_text(value, on_invalid)
        kind = type_of(value)
        if kind in ("object", "array") and kind not in self.types and self._is_json_text:
            return render(value)
        if kind == "object":
            return self._repair_object(value, on_invalid, depth + 1)
        if kind == "array":
            return [self.child(index).repair(item, on_invalid, depth + 1) for index, item in enumerate(value)]
        if kind == "number" and not math.isfinite(value):
            return value if self.types == ALL_TYPES else on_invalid(value)
        if kind in ("number", "integer", "boolean") and kind not in self.types:
            whole = kind == "number" and "integer" in self.types and value.is_integer()
            return int(value) if whole else on_invalid(value)
        return value

    def child(self, key: str | int) -> Shape:
        """The shape of a property, by its name, or of an item, by its index."""
        if isinstance(key, int):
            return self._items[min(key, len(self._items) - 1)]
        return self.properties.get(key) or self._other_properties

    @cached_property
    def properties(self) -> dict[str, Shape]:
        """The shape of each declared property."""

        def declared(name: str) -> list[Node]:
            found = (f.get("properties", {}).get(name, f.get("additionalProperties")) for f in self._schemas)
            return [node for node in found if node is not None]

        names = dict.fromkeys(name for schema in self._schemas for name in schema.get("properties", ()))
        return {name: self._shape(declared(name)) for name in names}

    def declared(self, keyword: str) -> list[Any]:
        """The values that the schemas at this place give `keyword`."""
        return [schema[keyword] for schema in self._schemas if keyword in schema]

    @property
    def key_patterns(self) -> list[str]:
        """The patterns of `patternProperties` that apply here."""
        return [pattern for schema in self._schemas for pattern in schema.get("patternProperties", ())]

    @cached_property
    def _other_properties(self) -> Shape:
        nodes = [f["additionalProperties"] for f in self._schemas if f.get("additionalProperties")]
        return self._shape(
            nodes + [n for f in self._schemas for n in f.get("patternProperties", {}).values()]
        )

    @cached_property
    def _items(self) -> list[Shape]:
        """A shape for each position of a tuple, and a last one for every item after them."""
        arrays = [(f.get("prefixItems", []), f.get("items")) for f in self._schemas]
        shapes = []
        for index in range(max((len(prefix) for prefix, _ in arrays), default=0) + 1):
            found = (prefix[index] if index < len(prefix) else rest for prefix, rest in arrays)
            shapes.append(self._shape([node for node in found if node is not None]))
        return shapes

    @cached_property
    def _optional(self) -> set[str]:
        return {n for f in self._schemas for n in f.get("properties", ()) if n not in f.get("required", ())}

    def _shape(self, nodes: list[Node]) -> Shape:
        key = frozenset(map(id, nodes))
        if key not in self._known:
            self._known[key] = Shape(nodes, self.document, self._known)
        return self._known[key]

    def _repair_object(self, value: dict[Any, Any], on_invalid: OnInvalid, depth: int) -> dict[Any, Any]:
        repaired = {}
        for key, item in value.items():
            shape = self.properties.get(key) or self._other_properties
            item = shape.repair(item, on_invalid, depth)
            # Strict mode and smolagents both have the model write null for "left out".
            if item is not None or "null" in shape.types or key not in self._optional:
                repaired[key] = item
        return repaired

    def _from_text(self, text: str, on_invalid: OnInvalid) -> Any:
        if self._takes_text(text):
            return text
        try:
            word = text.strip().lower()
            value = _LITERALS[word] if word in _LITERALS else decode(text)
        except ValueError:
            return on_invalid(text) if _NON_FINITE.fullmatch(text) else text
        kind = type_of(value)
        fits = kind in self.types or value is None or (kind == "number" and "integer" in self.types)
        return value if fits and kind != "string" and not size_violation(value, MAX_ARGUMENT_SIZE) else text

    def _takes_text(self, text: str) -> bool:
        if "string" not in self.types:
            return False
        if self._allowed_strings is not None:
            return text in self._allowed_strings or self.types == {"string"}
        return not (self._is_structured and text in ("null", "None"))

    @cached_property
    def _string_schemas(self) -> list[dict[str, Any]]:
        leaves = [
            f for f in self._schemas if not f.keys() & {"$ref", "allOf", "anyOf", "oneOf"} or "type" in f
        ]
        return [schema for schema in leaves if "string" in self.document.types(schema)]

    @cached_property
    def _allowed_strings(self) -> set[str] | None:
        """The only strings accepted here, if they are listed."""
        listed = [choices(schema) for schema in self._string_schemas]
        if not listed or None in listed:
            return None
        return {word for words in listed for word in words or () if isinstance(word, str)}

    @cached_property
    def _is_json_text(self) -> bool:
        return "application/json" in self.declared("contentMediaType")

    @cached_property
    def _is_structured(self) -> bool:
        return bool(self._string_schemas) and all(
            f.get("format") in _STRUCTURED_FORMATS for f in self._string_schemas
        )
