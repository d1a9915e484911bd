"""Keys that are equal for equal values. They define "the same call" and "the same caller".

A key depends on values alone: not on the order of a dict, nor on whether a number is written `7` or `7.0`,
nor on any `repr`. It is the same in every process.
"""

from __future__ import annotations

import dataclasses
import os
import re
import sys
import weakref
from collections.abc import Callable, Mapping, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from hashlib import sha256
from pathlib import PurePath
from typing import Any, NoReturn, TypeGuard
from uuid import UUID

Scope = str | int | float
"""What an action's `scope` gives for a caller, such as the name of a tenant."""

_PLAIN = (type(None), bool, int, str)
_REPR_IS_THE_VALUE = (bytes, date, time, timedelta, UUID)
_VERSION_1_SCALARS = (
    *(type(None), str, int, float, complex, Decimal, Fraction, bytes, bytearray),
    *(Enum, date, time, timedelta, UUID, PurePath),
)
_LONGEST_INTEGER = 4_000  # Python refuses to write an integer of more than 4,300 digits.

_tokens: dict[int, str] = {}


class NotData(TypeError):
    """A value holds an object that cannot be compared by value, such as a connection."""

    def __init__(self, thing: object) -> None:
        self.kind = type(thing).__name__
        super().__init__(f"a {self.kind} cannot be compared by value")


def is_scope(value: object) -> TypeGuard[Scope]:
    """Whether `value` can name a group of callers: text or a number, but not `True` or `False`."""
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def short_hash(value: object, length: int) -> str:
    """A hash in `length` hex digits of a text, a number, or a tuple or list of those."""
    return sha256(ascii(value).encode()).hexdigest()[:length]


def call_key(name: str, arguments: Any) -> str:
    """The key of a call. Two calls are the same call if their keys are equal.

    An argument that is not data equals only itself.
    """
    try:
        return f"{name}:{_hash(canonical_text(arguments))}"
    except RecursionError:  # Such arguments are past the limit on nesting, and the call is refused.
        return f"{name}:too deep"


def value_key(value: Any) -> str:
    """The key of a value that is data throughout. Raises `NotData` for any other."""
    return _hash(_Writer(_scalar_text, _refuse).text(value))


def canonical_text(value: Any) -> str:
    """A text that is equal for equal values. An object that is not data equals only itself."""
    return _Writer(_scalar_text, object_token).text(value)


def data_parts_text(value: Any) -> str:
    """Like `canonical_text`, but an object that is not data counts only by its class."""
    return _Writer(_scalar_text, lambda thing: type(thing).__qualname__).text(value)


def version_1_key(value: Any) -> str:
    """The key that store format 1 gives `value`, in which `7` and `7.0` differ. Raises `NotData`.

    Entries are never written under it. It is read so that entries of earlier releases are still found.
    """
    return _hash(_Writer(_version_1_scalar_text, _refuse).text(value))


def object_token(thing: object) -> str:
    """A random text that stands for this one object. Its `id` would not do, as ids are reused."""
    if (token := _tokens.get(id(thing))) is not None:
        return token
    try:
        weakref.finalize(thing, _tokens.pop, id(thing), None)
    except TypeError:
        return _pinned_token(id(thing), _Pin(thing))
    return _tokens.setdefault(id(thing), os.urandom(16).hex())


class _Writer:
    """Writes one value as canonical text.

    Args:
        scalar_text: Gives the text of a single value, or `None` for a container or any other object.
        other_text: Gives the text of an object that is not data.
    """

    def __init__(self, scalar_text: Callable[[Any], str | None], other_text: Callable[[object], str]) -> None:
        self._scalar_text, self._other_text = scalar_text, other_text
        self._path: list[int] = []

    def text(self, value: Any) -> str:
        if (text := self._scalar_text(value)) is not None:
            return text
        if id(value) in self._path:  # It contains itself.
            return f"^{self._path.index(id(value))}"
        self._path.append(id(value))
        text = self._compound_text(value)
        self._path.pop()
        return text

    def _compound_text(self, value: Any) -> str:
        kind = type(value)  # Not `isinstance`, which believes a proxy that claims its target's class.
        if issubclass(kind, Mapping):
            pairs = sorted(f"{self.text(key)}:{self.text(item)}" for key, item in value.items())
            text = "{" + ",".join(pairs) + "}"
        elif issubclass(kind, list | tuple):
            text = "[" + ",".join(map(self.text, value)) + "]"
        elif issubclass(kind, Set):
            text = "<" + ",".join(sorted(map(self.text, value))) + ">"
        elif issubclass(kind, str):
            text = str.__repr__(value)
        elif issubclass(kind, int):
            text = int.__repr__(value)
        elif (contents := _record_contents(value)) is not None:
            return kind.__qualname__ + self.text(contents)
        else:
            return self._other_text(value)
        # A subclass may say who the caller is in an attribute.
        attributes = getattr(value, "__dict__", None)
        return text + self.text(attributes) if attributes else text


def _scalar_text(value: Any) -> str | None:
    kind = type(value)
    if kind in _PLAIN or kind in _REPR_IS_THE_VALUE:
        return repr(value)
    if kind is dict or kind is list:
        return None
    if issubclass(kind, Enum):
        return f"{kind.__qualname__}.{value.name or value.value}"
    if issubclass(kind, float):
        return _number_text(Decimal(float.__repr__(value)))
    if issubclass(kind, Decimal):
        return _number_text(value)
    if issubclass(kind, datetime):
        moment = value if value.utcoffset() is None else value.astimezone(UTC)
        return f"datetime({moment.isoformat()})"
    if kind is bytearray:
        return repr(bytes(value))
    if kind is re.Pattern:
        return f"pattern({value.pattern!r},{value.flags})"
    if kind in (complex, Fraction) or issubclass(kind, PurePath) or _is_address(kind):
        return f"{kind.__name__}({str(value)!r})"
    return None


def _number_text(number: Decimal) -> str:
    """One text for `7`, `7.0` and `Decimal("7.00")`. `Decimal.normalize` would round long numbers."""
    if not number.is_finite() or abs(number.adjusted()) > _LONGEST_INTEGER:
        return Decimal.__str__(number)
    if not number:
        return "0"
    text = Decimal.__format__(number, "f")
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _version_1_scalar_text(value: Any) -> str | None:
    kind = type(value)
    if issubclass(kind, str) and not issubclass(kind, Enum) and kind.__repr__ is not str.__repr__:
        raise NotData(value)  # Its `repr` may hide what tells one caller from another.
    if issubclass(kind, _VERSION_1_SCALARS) or _is_address(kind):
        return repr(value)
    return None


def _is_address(kind: type) -> bool:
    return kind.__module__ == "ipaddress" or _is_pydantic(kind, "networks", "AnyUrl")


def _record_contents(value: Any) -> Any:
    """All that a model, a dataclass or a secret holds. `None` if `value` is none of these."""
    kind = type(value)
    if _is_pydantic(kind, "main", "BaseModel"):
        return [dict(value), value.__pydantic_private__]
    if dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        return fields | getattr(value, "__dict__", {})
    if any(_is_pydantic(kind, "types", name) for name in ("Secret", "SecretStr", "SecretBytes")):
        return [value.get_secret_value()]
    return None


def _is_pydantic(kind: type, module: str, name: str) -> bool:
    """Whoever holds such a value has imported its module, and nobody else should wait for that import."""
    return issubclass(kind, getattr(sys.modules.get(f"pydantic.{module}"), name, ()))


def _hash(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:40]


def _refuse(thing: object) -> NoReturn:
    raise NotData(thing)


@dataclasses.dataclass(frozen=True)
class _Pin:
    thing: object = dataclasses.field(compare=False)


@lru_cache(maxsize=128)
def _pinned_token(address: int, pin: _Pin) -> str:
    """The token of an object that takes no weak reference. Holding it keeps its id from being reused."""
    return os.urandom(16).hex()
