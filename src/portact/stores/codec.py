"""The value codec: Python values as JSON data, and back. Nothing is pickled.

`Codec` walks a value and leaves JSON's own types as they are. Any other value becomes an object with a tag.
Stores and saved runs use `Codec` itself, which builds only the types that are listed here. Recordings use a
subclass, which also rebuilds the classes that tools return.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from portact.text.rendering import as_data
from portact.types.items import Items
from portact.types.media import Media

VERSION = 1

_PLAIN = frozenset({str, int, float, bool, type(None)})
_MAX_LENIENT_DEPTH = 150
LONGEST_INTEGER = 14_000
"""In bits. Python refuses to write or read a decimal integer of more than 4,300 digits."""

# For each type that JSON lacks: how to take a value apart, and how to put it together again.
_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    dict: (lambda value: [list(pair) for pair in value.items()], dict),
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    bytes: (lambda value: b64encode(value).decode(), b64decode),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    timedelta: (lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
    int: (hex, lambda text: int(text, 16)),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
    Media: (lambda media: [media.data, media.media_type, media.name], lambda parts: Media(*parts)),
}
_BUILDERS = {kind.__name__: build for kind, (_, build) in _TYPES.items()}


class Codec:
    """Converts values to JSON data and back. A type that JSON lacks is `{"$": [its name, its content]}`.

    Attributes:
        tag: The key that marks an object as an encoded value.
        plain_types: The types that stand for themselves.
    """

    tag = "$"
    plain_types = _PLAIN

    def to_data(self, value: Any) -> Any:
        """Encode `value`. Raises `TypeError` if it would not come back equal, and of its own type."""
        kind = type(value)
        if kind in self.plain_types:
            return value
        if kind is list or kind is Items:
            return [self.to_data(item) for item in value]
        if kind is not dict or self.tag in value or not set(map(type, value)) <= {str}:
            return self.write_tagged(value)
        if self.plain_types.issuperset(map(type, value.values())):  # Most rows.
            return dict(value)
        return {key: self.to_data(item) for key, item in value.items()}

    def from_data(self, data: Any) -> Any:
        """Decode what `to_data` gave."""
        if isinstance(data, list):
            return [self.from_data(item) for item in data]
        if not isinstance(data, dict):
            return data
        if self.tag in data:
            return self.read_tagged(data)
        return {key: self.from_data(item) for key, item in data.items()}

    def write_tagged(self, value: Any) -> Any:
        """Encode a value of a type that JSON lacks."""
        kind = type(value)
        if kind not in _TYPES:
            raise TypeError(f"a {kind.__name__} is no plain data")
        take_apart, _ = _TYPES[kind]
        return {self.tag: [kind.__name__, self.to_data(take_apart(value))]}

    def read_tagged(self, data: dict[str, Any]) -> Any:
        """Decode what `write_tagged` gave."""
        name, content = data[self.tag]
        return _BUILDERS[name](self.from_data(content))


class LenientCodec(Codec):
    """A `Codec` that refuses nothing. Any other object comes back as the JSON that a model reads of it."""

    plain_types = _PLAIN - {int}

    def __init__(self) -> None:
        self._path: set[int] = set()

    def to_data(self, value: Any) -> Any:
        if type(value) is int and value.bit_length() <= LONGEST_INTEGER:
            return value
        if id(value) in self._path or len(self._path) > _MAX_LENIENT_DEPTH:  # It may contain itself.
            return "..."
        self._path.add(id(value))
        try:
            return super().to_data(value)
        finally:
            self._path.discard(id(value))

    def write_tagged(self, value: Any) -> Any:
        # As JSON data, an object could not be a key or a member of a set again.
        has_objects_as_keys = type(value) in (dict, set, frozenset) and not is_plain_data(list(value))
        if type(value) in _TYPES and not has_objects_as_keys:
            return super().write_tagged(value)
        if isinstance(value, str):
            return str.__str__(value)
        return self.to_data(as_data(value))


_CODEC = Codec()


def is_plain_data(value: Any) -> bool:
    """Whether `value` comes back from the codec as it was."""
    try:
        _CODEC.to_data(value)
    except (RecursionError, TypeError):
        return False
    return True


def encode(value: Any) -> str:
    """The text of a store entry. Raises `TypeError` for a value that would not come back equal."""
    try:
        return json.dumps([VERSION, _CODEC.to_data(value)], separators=(",", ":"))
    except (RecursionError, ValueError) as error:
        raise TypeError(f"the value is no plain data: {error}") from None


def decode(text: str | bytes) -> Any:
    """The value of a store entry. Raises `ValueError` for anything that `encode` did not write."""
    try:
        version, data = json.loads(text)
        if version == VERSION:
            return _CODEC.from_data(data)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise ValueError(f"it is not in format {VERSION}") from None
    raise ValueError(f"it is in format {version!r:.20}, and this portact reads format {VERSION}")
