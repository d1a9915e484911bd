"""`SharedLog`: a scope's examples in a store, as a list that every worker reads in one order."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import ValidationError

from portact.agents.learning.example import Example
from portact.agents.learning.log_index import LogIndex
from portact.log import logger
from portact.stores.base import Store, StoreUnavailable

VERSION = 1
TTL = 30 * 86_400.0

_LEASE_SECONDS = 60.0
_SECONDS_BETWEEN_TRIES = 0.02


class Changes(NamedTuple):
    """What other workers have written.

    Attributes:
        replaces: It stands in place of all that came before.
        forgets: Somebody has asked for some of that to be forgotten.
    """

    examples: list[Example]
    replaces: bool = False
    forgets: bool = False


class SharedLog:
    """An entry either adds an example, or replaces all earlier entries, which are then deleted.

    An entry is written only if its number is free, so a writer has always read all that precedes its own.
    The *head* entry names the log, and says at which number it starts. One thread uses a log at a time.

    Attributes:
        was_emptied: The latest entry that was read forgets every example.
    """

    def __init__(self, store: Store, key: str, index: LogIndex) -> None:
        self._store, self._key, self._index = store, key, index
        self._head: dict[str, Any] | None = None
        self._next = 0
        self.was_emptied = False

    @property
    def needs_replacing(self) -> bool:
        """Whether the store has no log, or one whose first entries are half way to expiring."""
        return self._head is None or time.time() - self._head["written"] > TTL / 2

    def read(self) -> Changes:
        """The entries since the last read."""
        head, position = self._read_head(), self._next
        if head is None:  # If it has expired, it may have had entries that forget some of what was read.
            is_gone, self._head = self._head is not None, None
            return Changes([], replaces=is_gone, forgets=is_gone)
        forgot = head.get("forgot", -1)
        if self._head is None or head["log"] != self._head["log"]:
            position = 0
        changes = Changes([], forgets=forgot >= position)
        position = max(position, head["start"])
        while (entry := self._store.get(self._entry_key(head, position))) is not None:
            added = _read_entry(entry)
            if added.replaces:
                changes = Changes([], True, changes.forgets or added.forgets)
            changes.examples.extend(added.examples)
            self.was_emptied = added.forgets and not added.examples
            position += 1
        self._head, self._next = head, position
        return changes

    def append(self, example: Example) -> bool:
        """Add an example. Returns `False` if another worker wrote first: read, and try again."""
        assert self._head is not None, "a missing log is replaced, not added to"
        return self._write(self._head, Changes([example]))

    def replace(self, examples: Sequence[Example], *, forgets: bool = False) -> bool:
        """Make these the only examples. Returns `False` as `append` does."""
        changes = Changes(list(examples), True, forgets)
        if (old := self._head) is None:
            return self._create(changes)
        start = self._next
        head = old | {"start": start} | ({"forgot": start} if forgets else {"written": time.time()})
        with self._leased():  # Otherwise a slow worker could move the head back to a deleted entry.
            head["listed"] = self._index.add(self._key, head["written"], old.get("listed"))
            if not self._write(head, changes):
                return False
            self._store.set(self._key, head, _seconds_left(head))
        self._head, first = head, old["start"]
        while first and self._store.get(self._entry_key(head, first - 1)) is not None:
            first -= 1  # The last replacement was cut short.
        for position in range(first, start):
            self._store.delete(self._entry_key(head, position))
        return True

    def forget(self, is_meant: Callable[[Example], bool], unshared: Sequence[Example] = ()) -> int:
        """Take some examples out of the store, and return how many. The next `read` reports it.

        It writes even if it finds none, as another worker may have learned some while the store was down.

        Args:
            unshared: The examples with which to start a log if there is none.
        """
        while True:
            log = SharedLog(self._store, self._key, self._index)
            examples: Sequence[Example] = log.read().examples
            if log._head is None and self._head is None:
                examples = unshared
            kept = [example for example in examples if not is_meant(example)]
            if log.replace(kept, forgets=True):
                return len(examples) - len(kept)

    def _create(self, changes: Changes) -> bool:
        now = time.time()
        head = {"version": VERSION, "log": os.urandom(8).hex(), "start": 0, "written": now}
        head["listed"] = self._index.add(self._key, now)
        self._store.set(self._entry_key(head, 0), _entry(changes), TTL)
        if not self._store.add(self._key, head, TTL):
            self._store.delete(self._entry_key(head, 0))
            return False
        self._head, self._next = head, 1
        return True

    def _write(self, head: dict[str, Any], changes: Changes) -> bool:
        key = self._entry_key(head, self._next)
        if not self._store.add(key, _entry(changes), _seconds_left(head)):
            return False
        latest = self._read_head()
        if latest is None or latest["log"] != head["log"] or latest["start"] > self._next:
            self._store.delete(key)  # The number was free because it was deleted.
            return False
        self._next += 1
        return True

    @contextmanager
    def _leased(self) -> Iterator[None]:
        key, holder = f"{self._key}:replacing", os.urandom(8).hex()
        while self._store.lease(key, holder, 1, _LEASE_SECONDS):
            time.sleep(_SECONDS_BETWEEN_TRIES)
        try:
            yield
        finally:
            self._store.release(key, holder)

    def _read_head(self) -> dict[str, Any] | None:
        match head := self._store.get(self._key):
            case None:
                return None
            case {"version": version, "log": str(), "start": int(), "written": int() | float()} if (
                version == VERSION
            ):
                return dict(head)
        raise StoreUnavailable(
            "The store's learned routes are damaged, or of another version. "
            "Upgrade portact, or give the router another name=."
        )

    def _entry_key(self, head: dict[str, Any], position: int) -> str:
        return f"{self._key}:{head['log']}:{position}"


def _seconds_left(head: dict[str, Any]) -> float:
    """Entries expire with their head, without which nobody could find and delete them."""
    return max(1.0, float(head["written"]) + TTL - time.time())


def _entry(changes: Changes) -> dict[str, Any]:
    examples = [example.to_data() for example in changes.examples]
    return {"replaces": changes.replaces, "forgets": changes.forgets, "examples": examples}


def _read_entry(entry: Any) -> Changes:
    """An entry, less what cannot be read of it. One damaged run must not stop all learning."""
    if not isinstance(entry, dict) or not isinstance(entry.get("examples"), list):
        entry = {"examples": [None]}
    changes = Changes([], bool(entry.get("replaces")), bool(entry.get("forgets")))
    for data in entry["examples"]:
        try:
            changes.examples.append(Example.model_validate(data))
        except ValidationError:
            logger.warning("A learned run in the store cannot be read, and is left out")
    return changes
