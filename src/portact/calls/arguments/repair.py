"""Values that a model encoded wrongly, restated as the schema wants them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from portact.schema.payload import decode
from portact.schema.size_limits import MAX_ARGUMENT_SIZE, MAX_DEPTH, excess
from portact.schema.walk import ALL_TYPES, Document, Node, choices, type_of

Mark = Callable[[Any], Any]

_WORDS = {"null": None, "none": None, "true": True, "false": False}
_NON_FINITE = re.compile(r"\s*[-+]?(nan|inf|infinity)\s*", re.IGNORECASE)
_STRUCTURED_FORMATS = frozenset({"date", "time", "date-time", "duration", "uuid", "ipv4", "ipv6"})


class Misfit:
    """Stands in for a value that Pydantic would convert and the schema refuses: `true` for an integer."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)  # Pydantic quotes a discriminator's faulty value.


class Shape:
    """What may stand at one place in the arguments: the union of every schema that applies there.

    Taking unions together, instead of trying each branch, keeps repair linear. It also keeps it
    cautious: a value is changed only if no branch could accept it as it is.
    """

    def __init__(self, nodes: list[Node], document: Document, known: dict[Any, Shape] | None = None) -> None:
        self.nodes = nodes
        self.document = document
        self.types = frozenset[str]().union(*map(document.types, nodes or [True]))
        self._facets = document.facets(*nodes)
        self._known = {} if known is None else known

    def repair(self, value: Any, misfit: Mark = lambda value: value, depth: int = 0) -> Any:
        """`value` as the schema wants it, where that has one reading. The original is not changed.

        A scalar that cannot fit is replaced by what `misfit` returns for it.
        """
        if not self._facets or depth > MAX_DEPTH:
            return value
        if type(value) is str:
            value = self._from_text(value, misfit)
        kind = type_of(value)
        if kind == "object":
            return self._repair_object(value, misfit, depth + 1)
        if kind == "array":
            return [self.child(index).repair(item, misfit, depth + 1) for index, item in enumerate(value)]
        if kind == "number" and not math.isfinite(value):
            return value if self.types == ALL_TYPES else misfit(value)
        if kind in ("number", "integer", "boolean") and kind not in self.types:
            whole = kind == "number" and "integer" in self.types and value.is_integer()
            return int(value) if whole else misfit(value)
        return value

    def child(self, key: str | int) -> Shape:
        if isinstance(key, int):
            return self._items[min(key, len(self._items) - 1)]
        return self.properties.get(key) or self._others

    @cached_property
    def properties(self) -> dict[str, Shape]:
        def declared(name: str) -> list[Node]:
            found = (f.get("properties", {}).get(name, f.get("additionalProperties")) for f in self._facets)
            return [node for node in found if node is not None]

        names = dict.fromkeys(name for facet in self._facets for name in facet.get("properties", ()))
        return {name: self._shape(declared(name)) for name in names}

    def declared(self, keyword: str) -> list[Any]:
        """The values that the schemas at this place give `keyword`."""
        return [facet[keyword] for facet in self._facets if keyword in facet]

    @property
    def key_patterns(self) -> list[str]:
        return [pattern for facet in self._facets for pattern in facet.get("patternProperties", ())]

    @cached_property
    def _others(self) -> Shape:
        nodes = [f["additionalProperties"] for f in self._facets if f.get("additionalProperties")]
        return self._shape(nodes + [n for f in self._facets for n in f.get("patternProperties", {}).values()])

    @cached_property
    def _items(self) -> list[Shape]:
        """A shape for each position of a tuple, and a last one for every item after them."""
        arrays = [(f.get("prefixItems", []), f.get("items")) for f in self._facets]
        shapes = []
        for index in range(max((len(prefix) for prefix, _ in arrays), default=0) + 1):
            found = (prefix[index] if index < len(prefix) else rest for prefix, rest in arrays)
            shapes.append(self._shape([node for node in found if node is not None]))
        return shapes

    @cached_property
    def _optional(self) -> set[str]:
        return {n for f in self._facets for n in f.get("properties", ()) if n not in f.get("required", ())}

    def _shape(self, nodes: list[Node]) -> Shape:
        key = frozenset(map(id, nodes))
        if key not in self._known:
            self._known[key] = Shape(nodes, self.document, self._known)
        return self._known[key]

    def _repair_object(self, value: dict[Any, Any], misfit: Mark, depth: int) -> dict[Any, Any]:
        repaired = {}
        for key, item in value.items():
            shape = self.properties.get(key) or self._others
            item = shape.repair(item, misfit, depth)
            # Strict mode and smolagents both have the model write null for "left out".
            if item is not None or "null" in shape.types or key not in self._optional:
                repaired[key] = item
        return repaired

    def _from_text(self, text: str, misfit: Mark) -> Any:
        if self._takes_text(text):
            return text
        try:
            word = text.strip().lower()
            value = _WORDS[word] if word in _WORDS else decode(text)
        except ValueError:
            return misfit(text) if _NON_FINITE.fullmatch(text) else text
        kind = type_of(value)
        fits = kind in self.types or value is None or (kind == "number" and "integer" in self.types)
        return value if fits and kind != "string" and not excess(value, MAX_ARGUMENT_SIZE) else text

    def _takes_text(self, text: str) -> bool:
        if "string" not in self.types:
            return False
        if self._words is not None:
            return text in self._words or self.types == {"string"}
        return not (self._is_structured and text in ("null", "None"))

    @cached_property
    def _strings(self) -> list[dict[str, Any]]:
        leaves = [
            f for f in self._facets if not f.keys() & {"$ref", "allOf", "anyOf", "oneOf"} or "type" in f
        ]
        return [facet for facet in leaves if "string" in self.document.types(facet)]

    @cached_property
    def _words(self) -> set[str] | None:
        """The only strings accepted here, if they are listed."""
        listed = [choices(facet) for facet in self._strings]
        if not listed or None in listed:
            return None
        return {word for words in listed for word in words or () if isinstance(word, str)}

    @cached_property
    def _is_structured(self) -> bool:
        return bool(self._strings) and all(f.get("format") in _STRUCTURED_FORMATS for f in self._strings)
