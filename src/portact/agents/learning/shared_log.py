"""`SharedLog`: a scope's examples in a store, as a list that every worker reads in one order."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from portact.agents.learning.example import Example
from portact.stores.base import Store, StoreUnavailable

VERSION = 1
TTL = 30 * 86_400.0


class Changes(NamedTuple):
    """What other workers have written. With `replaces`, it stands in place of all that came before."""

    examples: list[Example]
    replaces: bool


class SharedLog:
    """An entry either adds an example, or replaces all earlier entries, which are then deleted.

    An entry is written only if its number is free, so a writer has always read all that precedes its own.
    The *head* entry names the log, and says at which number it starts. One thread uses a log at a time.
    """

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._key = store, key
        self._head: dict[str, Any] | None = None
        self._next = 0

    @property
    def needs_replacing(self) -> bool:
        """Whether the store has no log, or one whose first entries are half way to expiring."""
        return self._head is None or time.time() - self._head["written"] > TTL / 2

    def read(self) -> Changes:
        """The entries since the last read."""
        head, position = self._read_head(), self._next
        if head is None:
            self._head = None
            return Changes([], False)
        if self._head is None or head["log"] != self._head["log"] or head["start"] > position:
            position = head["start"]
        changes = Changes([], False)
        while (entry := self._store.get(self._entry_key(head, position))) is not None:
            if entry["replaces"]:
                changes = Changes([], True)
            changes.examples.extend(map(Example.model_validate, entry["examples"]))
            position += 1
        self._head, self._next = head, position
        return changes

    def append(self, example: Example) -> bool:
        """Add an example. Returns `False` if another worker wrote first: read, and try again."""
        assert self._head is not None, "a missing log is replaced, not added to"
        return self._write(self._head, [example], replaces=False)

    def replace(self, examples: Sequence[Example]) -> bool:
        """Make these the only examples. Returns `False` as `append` does."""
        if (head := self._head) is None:
            return self._create(examples)
        start = self._next
        if not self._write(head, examples, replaces=True):
            return False
        self._head = head | {"start": start, "written": time.time()}
        self._store.set(self._key, self._head, TTL)
        for position in range(head["start"], start):
            self._store.delete(self._entry_key(head, position))
        return True

    def _create(self, examples: Sequence[Example]) -> bool:
        head = {"version": VERSION, "log": os.urandom(8).hex(), "start": 0, "written": time.time()}
        self._store.set(self._entry_key(head, 0), _entry(examples, replaces=True), TTL)
        if not self._store.add(self._key, head, TTL):
            self._store.delete(self._entry_key(head, 0))
            return False
        self._head, self._next = head, 1
        return True

    def _write(self, head: dict[str, Any], examples: Sequence[Example], *, replaces: bool) -> bool:
        key = self._entry_key(head, self._next)
        if not self._store.add(key, _entry(examples, replaces=replaces), TTL):
            return False
        latest = self._read_head()
        if latest is None or latest["start"] > self._next:  # The number was free because it was deleted.
            self._store.delete(key)
            return False
        self._next += 1
        return True

    def _read_head(self) -> dict[str, Any] | None:
        head: dict[str, Any] | None = self._store.get(self._key)
        if head is not None and head.get("version") != VERSION:
            raise StoreUnavailable("The store's learned routes are of another version. Upgrade portact.")
        return head

    def _entry_key(self, head: dict[str, Any], position: int) -> str:
        return f"{self._key}:{head['log']}:{position}"


def _entry(examples: Sequence[Example], *, replaces: bool) -> dict[str, Any]:
    return {"replaces": replaces, "examples": [example.to_data() for example in examples]}
