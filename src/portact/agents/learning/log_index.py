"""`LogIndex`: the list of a router's logs in a store, which has no way to list its keys."""

from __future__ import annotations

import time
from bisect import bisect_left
from itertools import count, takewhile

from portact.stores.base import Store


class LogIndex:
    """Lets `forget` find the scopes that this process has not met.

    Time is cut into periods as long as a log's life. Each has a list of numbered entries, which hold the
    keys of the logs written in it. So a living log is in this period's list or in the last one's.
    """

    def __init__(self, store: Store, key: str, seconds: float) -> None:
        self._store, self._key, self._seconds = store, key, seconds

    def add(self, log: str, written: float, listed: int | None = None) -> int:
        """List a log's key, unless the period of `written` is that in `listed`. Returns the period."""
        period = int(written // self._seconds)
        if period != listed:
            position = self._length(period)
            while not self._store.add(self._entry_key(period, position), log, 2 * self._seconds):
                position += 1
        return period

    def logs(self) -> set[str]:
        """The key of every log that may still exist."""
        now, keys = int(time.time() // self._seconds), set[str]()
        for period in (now - 1, now):
            entries = (self._store.get(self._entry_key(period, position)) for position in count())
            keys.update(map(str, takewhile(lambda entry: entry is not None, entries)))
        return keys

    def _length(self, period: int) -> int:
        def is_free(position: int) -> bool:
            return self._store.get(self._entry_key(period, position)) is None

        bound = 1
        while not is_free(bound - 1):
            bound *= 2
        return bisect_left(range(bound), True, bound // 2, bound - 1, key=is_free)

    def _entry_key(self, period: int, position: int) -> str:
        return f"{self._key}:{period}:{position}"
