"""When two calls are the same call."""

import dataclasses
import sys
from collections.abc import Hashable, Mapping, Set
from typing import Any


def canonical(value: Any) -> Hashable:
    """A snapshot that is equal for equal values, whatever the order of their keys."""
    if type(value) in (str, int, float):
        scalar: Hashable = value
        return scalar
    if isinstance(value, bool):
        return ("bool", value)  # Python has True == 1, JSON does not.
    if isinstance(value, Mapping):
        return ("map", frozenset(zip(value, map(canonical, value.values()), strict=True)))
    if isinstance(value, list | tuple):
        return ("list", tuple(map(canonical, value)))
    if isinstance(value, Set):
        return ("set", frozenset(map(canonical, value)))
    # Whoever holds a model has imported its base class, and nobody else should wait for that.
    kind: Any = type(value)
    if issubclass(kind, getattr(sys.modules.get("pydantic.main"), "BaseModel", ())):
        return (kind, canonical(dict(value)))
    if dataclasses.is_dataclass(value):
        return (kind, canonical({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}))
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
