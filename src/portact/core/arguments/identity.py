"""When two calls are the same call."""

import dataclasses
from collections.abc import Hashable, Mapping, Set
from typing import Any

from pydantic import BaseModel


def canonical(value: Any) -> Hashable:
    """A snapshot that is equal for equal values, whatever the order of their keys."""
    if isinstance(value, bool):
        return ("bool", value)  # Python has True == 1, JSON does not.
    if isinstance(value, Mapping):
        return ("map", frozenset((key, canonical(item)) for key, item in value.items()))
    if isinstance(value, list | tuple):
        return ("list", tuple(map(canonical, value)))
    if isinstance(value, Set):
        return ("set", frozenset(map(canonical, value)))
    if isinstance(value, BaseModel):
        return (type(value), canonical(dict(value)))
    if dataclasses.is_dataclass(value):
        return (type(value), canonical({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}))
    try:
        hash(value)
    except TypeError:
        return _Itself(value)
    snapshot: Hashable = value
    return snapshot


class _Itself:
    """An object that can only be compared by identity. Holding it keeps its id from being reused."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other.value is self.value
