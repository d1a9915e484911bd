"""Values as JSON, for stores outside the process. Reading builds only the types that are listed here."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

VERSION = 1

_TAG = "$"
_PLAIN = frozenset({str, int, float, bool, type(None)})


def _items(values: Any) -> list[Any]:
    return [_written(value) for value in values]


# What JSON lacks is written as {"$": [the type's name, its content]}.
_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    dict: (lambda value: [_items(pair) for pair in value.items()], dict),
    tuple: (_items, tuple),
    set: (_items, set),
    frozenset: (_items, frozenset),
    bytes: (lambda value: b64encode(value).decode(), b64decode),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    timedelta: (lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
}
_READERS = {kind.__name__: read for kind, (_, read) in _TYPES.items()}


def encode(value: Any) -> str:
    """Raises `TypeError` for a value that would not come back equal, and of its own type."""
    try:
        return json.dumps([VERSION, _written(value)], separators=(",", ":"))
    except (RecursionError, ValueError) as error:
        raise TypeError(f"the value is no plain data: {error}") from None


def decode(text: str | bytes) -> Any:
    """Raises `ValueError` for anything that `encode` did not write."""
    try:
        version, value = json.loads(text, object_hook=_read)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise ValueError(f"it is not in format {VERSION}") from None
    if version != VERSION:
        raise ValueError(f"it is in format {version!r:.20}, and this portact reads format {VERSION}")
    return value


def _written(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is list:
        return _items(value)
    if kind is dict and _TAG not in value and set(map(type, value)) <= {str}:
        if _PLAIN.issuperset(map(type, value.values())):  # Most rows.
            return value
        return {key: _written(item) for key, item in value.items()}
    if kind not in _TYPES:
        raise TypeError(f"a {kind.__name__} is no plain data")
    return {_TAG: [kind.__name__, _TYPES[kind][0](value)]}


def _read(found: dict[str, Any]) -> Any:
    if _TAG not in found:
        return found
    name, content = found[_TAG]
    return _READERS[name](content)
