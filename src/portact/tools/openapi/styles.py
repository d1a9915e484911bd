"""Writing a value in a path, a query, a header or a cookie, by OpenAPI's `style` and `explode`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from portact.tools.openapi.document import Fault, Json, as_object, as_text
from portact.tools.openapi.media_types import is_json, preferred

Escape = Callable[[str], str]
Pair = tuple[str, str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_STYLES = {"simple", "label", "matrix", "form", "deepObject", *_DELIMITERS}


@dataclass(frozen=True, slots=True)
class Style:
    """How one value is written.

    Attributes:
        as_json: The value is written as JSON text, and that text in this style.
        allows_reserved: Characters such as `/` are not escaped.
    """

    name: str
    explode: bool
    as_json: bool = False
    allows_reserved: bool = False

    @classmethod
    def of(cls, node: Json, default: str) -> Style:
        """The style that a Parameter Object or an Encoding Object asks for."""
        name = as_text(node.get("style")) or default
        if name not in _STYLES:
            raise Fault(f"the style {name!r:.60} is unknown. Use one of {', '.join(sorted(_STYLES))}")
        content = as_object(node.get("content"), "content")
        return cls(
            name,
            explode=node.get("explode", name == "form") is True,
            as_json=bool(content) and is_json(preferred(map(str, content))),
            # `x-multi-segment` is GitHub's mark on a path parameter that may hold slashes.
            allows_reserved=True in (node.get("allowReserved"), node.get("x-multi-segment")),
        )

    def text(self, name: str, value: Any, escape: Escape) -> str:
        """The value for a path or a header."""
        if self.name == "matrix":
            pairs = self.pairs(name, value, escape)
            return "".join(f";{escape(key)}={text}".removesuffix("=") for key, text in pairs)
        if self.as_json:
            return escape(to_json(value).decode())
        if isinstance(value, dict) and self.explode:
            items = [f"{escape(key)}={escape(scalar_text(item))}" for key, item in _present(value)]
        else:
            items = [escape(scalar_text(item)) for item in _flat(value)]
        if self.name == "label":
            return "." + ("." if self.explode else ",").join(items)
        return self._delimiter(escape).join(items)

    def pairs(self, name: str, value: Any, escape: Escape) -> list[Pair]:
        """The fields for a query, a cookie or a form. Their values are escaped, and their names are not."""
        if self.as_json:
            return [(name, escape(to_json(value).decode()))]
        if self.name == "deepObject":
            return [(key, escape(scalar_text(item))) for key, item in _bracketed(name, value)]
        if not self.explode:
            items = [escape(scalar_text(item)) for item in _flat(value)]
            return [(name, self._delimiter(escape).join(items))] if items else []
        if isinstance(value, dict):
            return [
                (key, escape(scalar_text(each))) for key, item in _present(value) for each in as_items(item)
            ]
        return [(name, escape(scalar_text(item))) for item in as_items(value)]

    def _delimiter(self, escape: Escape) -> str:
        return escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","


def scalar_text(value: Any) -> str:
    """Text as it is, and any other value as JSON, such as `true`."""
    return value if isinstance(value, str) else to_json(value).decode()


def as_items(value: Any) -> list[Any]:
    """The items of a list, or else the value alone. Nulls are left out."""
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _present(value: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, item) for key, item in value.items() if item is not None]


def _flat(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [part for pair in _present(value) for part in pair]
    return as_items(value)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """`deepObject`. The specification leaves nesting and lists open, and this is the common reading."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _bracketed(f"{name}[{key}]", item)
    elif isinstance(value, list):
        is_nested = any(isinstance(item, dict | list) for item in value)
        for index, item in enumerate(value):
            yield from _bracketed(f"{name}[{index if is_nested else ''}]", item)
    elif value is not None:
        yield name, value
