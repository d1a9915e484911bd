"""What the learner may know of a caller's `deps`, so that nothing from them is learned as a constant."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from portact.agents.learning.example import ANYONE, short_hash
from portact.run.callers import Caller

MIN_CALLERS = 3

_OPAQUE = "?"
_MOST_OBJECTS = 500


class Asker(NamedTuple):
    """Who asked a question.

    Attributes:
        label: A hash of the `deps`. It is all that is kept.
        values: The texts and numbers in them, as text in lower case.
    """

    label: str = ANYONE
    values: frozenset[str] = frozenset()


def asker_with(deps: Any) -> Asker:
    """Read `deps` now, as they may change or stand for another user later."""
    if deps is None:
        return Asker()
    values, caller = _values_in(deps), Caller(deps, request=None)
    if caller.is_by_value:
        return Asker(short_hash(caller.key), values)
    return Asker(_OPAQUE + short_hash(sorted(values)), values)


def holds_for(caller: str, agreeing: set[str]) -> bool:
    """Whether what the runs of some callers had in common can be taken to hold for this caller too.

    Two objects that are not data may look alike and stand for different users, so they never count as one.
    """
    is_among_them = caller in agreeing and not caller.startswith(_OPAQUE)
    return is_among_them or ANYONE in agreeing or len(agreeing) >= MIN_CALLERS


def _values_in(deps: Any) -> frozenset[str]:
    values, waiting = set(), deque([deps])
    for _ in range(_MOST_OBJECTS):
        if not waiting:
            break
        thing = waiting.popleft()
        with suppress(Exception):  # An object of the user's may raise anything when it is read.
            if not isinstance(thing, str | int | float | UUID):
                waiting += _parts_of(thing)[:_MOST_OBJECTS]
            elif not isinstance(thing, bool):
                values.add(str(getattr(thing, "value", thing)).lower())
    return frozenset(values)


def _parts_of(thing: Any) -> list[Any]:
    if isinstance(thing, Mapping):
        return list(thing.values())
    if isinstance(thing, list | tuple | set | frozenset):
        return list(thing)
    if dataclasses.is_dataclass(thing):
        return [getattr(thing, field.name) for field in dataclasses.fields(thing)]
    return [part for name, part in vars(thing).items() if not name.startswith("_")]
