"""What the learner may know of a caller's `deps`, so that nothing from them is learned as a constant."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from portact.agents.learning.example import ANYONE, Example, short_hash
from portact.run.callers import Caller

MIN_CALLERS = 3

_OPAQUE = "?"
_MOST_OBJECTS = 500
_PART_LENGTH = 4  # Enough to tell two callers apart, and too little to confirm a guessed password.


class Asker(NamedTuple):
    """Who asked a question.

    Attributes:
        label: A hash of the `deps`.
        values: The texts and numbers in them, as text in lower case. They are never kept.
        parts: A hash of each value in them, with its field.
    """

    label: str = ANYONE
    values: frozenset[str] = frozenset()
    parts: frozenset[str] = frozenset()


def asker_with(deps: Any) -> Asker:
    """Read `deps` now, as they may change or stand for another user later."""
    if deps is None:
        return Asker()
    fields, caller = list(_fields_in(deps)), Caller(deps, request=None)
    values = frozenset(str(value).lower() for _, value in fields if not isinstance(value, bool))
    label = short_hash(caller.key) if caller.is_by_value else _OPAQUE + short_hash(sorted(values))
    return Asker(label, values, frozenset(short_hash(field)[:_PART_LENGTH] for field in fields))


class Agreement:
    """The callers of some runs that agree on a constant or a wording, which may come from their `deps`."""

    def __init__(self, runs: Iterable[Example] = ()) -> None:
        self._labels: set[str] = set()
        self._common_parts: set[str] = set()
        for run in runs:
            self.add(run)

    def add(self, run: Example) -> None:
        """Count the caller of one more run."""
        if self._labels:
            self._common_parts.intersection_update(run.caller_parts)
        else:
            self._common_parts.update(run.caller_parts)
        self._labels.add(run.caller)

    def holds_for(self, asker: Asker) -> bool:
        """Whether what the runs agree on can be taken to hold for this caller too.

        Two objects that are not data may look alike and stand for different users, so they never count as
        one. And one user's `deps` may differ in a request's id, so what they all had must be here too.
        """
        is_among_them = asker.label in self._labels and not asker.label.startswith(_OPAQUE)
        if is_among_them or ANYONE in self._labels:
            return True
        return len(self._labels) >= MIN_CALLERS and self._common_parts <= asker.parts


def _fields_in(deps: Any) -> Iterator[tuple[str, str | bool]]:
    """Each single value in `deps`, with the names that lead to it."""
    waiting = deque([("", deps)])
    for _ in range(_MOST_OBJECTS):
        if not waiting:
            return
        path, thing = waiting.popleft()
        with suppress(Exception):  # An object of the user's may raise anything when it is read.
            if isinstance(thing, Enum):
                waiting.append((path, thing.value))
            elif isinstance(thing, bool):
                yield path, thing
            elif isinstance(thing, str | int | float | UUID | Decimal | date | PurePath):
                yield path, str(thing)
            else:
                waiting += [
                    (f"{path}.{name}", part) for name, part in islice(_parts_of(thing), _MOST_OBJECTS)
                ]


def _parts_of(thing: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(thing, Mapping):
        return thing.items()
    if isinstance(thing, list | tuple | set | frozenset):
        return (("", item) for item in thing)
    if dataclasses.is_dataclass(thing):
        return [(field.name, getattr(thing, field.name)) for field in dataclasses.fields(thing)]
    return [(name, part) for name, part in vars(thing).items() if not name.startswith("_")]
