"""`Mark`: the entry that says that a call with an idempotency key has started.

Each mark holds a random token, so a call can only ever remove its own. If the reply to a mark was lost, the
mark may still reach the store at any later time. Its call then also writes `unstarted:<token>`, which lets
whoever finds the mark remove it.
"""

from __future__ import annotations

import os
import threading
from typing import Any

from portact.concurrency.forks import after_fork
from portact.stores.base import Store

KEPT_SECONDS = 86_400.0

_UNKNOWN = {"started": True}
_TRIES = 3

_being_withdrawn: dict[str, Mark] = {}
"""The marks of this process that took no effect, and that their store has yet to hear of, by token."""


class Mark:
    """One call's mark under `key`. Its methods wait for the store."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._key = store, key
        self._token = os.urandom(16).hex()
        self._entry = {"started": True, "by": self._token}
        self._may_be_stored = self._may_arrive_late = False
        self._lock = threading.Lock()

    def place(self) -> dict[str, Any] | None:
        """Write the mark. If an earlier call's mark or result is in the way, return that entry instead."""
        for _ in range(_TRIES):
            self._may_be_stored = self._may_arrive_late = True
            self._may_be_stored = self._store.add(self._key, self._entry, KEPT_SECONDS)
            self._may_arrive_late = False
            if self._may_be_stored:
                return None
            earlier: dict[str, Any] | None = self._store.get(self._key)
            if earlier is not None and not self._remove_if_withdrawn(earlier):
                return earlier
        return _UNKNOWN

    def withdraw(self) -> None:
        """Remove the mark, as its call took no effect. If this raises, it may be called again."""
        with self._lock:
            _being_withdrawn[self._token] = self
            if self._may_be_stored and self._store._delete_if(self._key, self._entry):
                self._may_arrive_late = False
            self._may_be_stored = False
            if self._may_arrive_late:
                self._store.set(f"unstarted:{self._token}", True, KEPT_SECONDS)
                self._may_arrive_late = False
            del _being_withdrawn[self._token]

    def _remove_if_withdrawn(self, entry: dict[str, Any]) -> bool:
        """Remove `entry` if it is the mark of a call that is known to have taken no effect."""
        if not is_mark(entry) or (token := entry.get("by")) is None:
            return False
        if (own := _being_withdrawn.get(token)) is not None:
            own.withdraw()
        elif self._store.get(f"unstarted:{token}") is None:
            return False
        self._store._delete_if(self._key, entry)
        return True


def is_mark(entry: dict[str, Any]) -> bool:
    """Whether an entry under an idempotency key is a mark, and not a result."""
    return "started" in entry


after_fork(_being_withdrawn.clear)
