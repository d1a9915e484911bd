"""`MemoryStore`: the default store, in one process's memory."""

from __future__ import annotations

import heapq
import threading
import time
from collections import OrderedDict
from typing import Any, NamedTuple
from weakref import WeakSet

from portact.amounts import check_amount
from portact.concurrency.forks import after_fork
from portact.errors import DefinitionError
from portact.stores.base import Store

_SWEEP_SECONDS = 60.0
_all: WeakSet[MemoryStore] = WeakSet()


class _Entry(NamedTuple):
    value: Any
    expires: float
    size: int = 0


class MemoryStore(Store):
    """Keeps objects as they are, for the threads and tasks of one process.

    Args:
        max_entries: How many cached results and references are kept. The least recently used go first.
        max_size: Their total size, in characters of the text that a model would read.

    Idempotency keys and leases are never evicted, since losing one would repeat a side effect.
    """

    remote = False

    def __init__(self, max_entries: int = 10_000, max_size: int = 256_000_000) -> None:
        check_amount("max_entries", max_entries, whole=True)
        check_amount("max_size", max_size, whole=True)
        self._max_entries, self._max_size = max_entries, max_size
        self._lock = threading.RLock()
        self._kept: dict[str, _Entry] = {}
        self._evictable: OrderedDict[str, _Entry] = OrderedDict()
        self._expiries: list[tuple[float, str]] = []  # A heap. It may list entries that are gone.
        self._size = 0
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        _all.add(self)

    def get(self, key: str) -> Any | None:
        with self._lock:
            if key in self._evictable:
                self._evictable.move_to_end(key)
            entry = self._kept.get(key) or self._evictable.get(key)
        return entry.value if entry is not None and entry.expires > time.monotonic() else None

    def set(self, key: str, value: Any, ttl: float, *, size: int | None = None) -> None:
        with self._lock:
            self._sweep()
            self.delete(key)
            entry = _Entry(value, time.monotonic() + ttl, size or 0)
            (self._kept if size is None else self._evictable)[key] = entry
            self._size += entry.size
            if size is not None:
                heapq.heappush(self._expiries, (entry.expires, key))
                self._make_room()

    def add(self, key: str, value: Any, ttl: float) -> bool:
        with self._lock:
            if absent := self.get(key) is None:
                self.set(key, value, ttl)
        return absent

    def delete(self, key: str) -> None:
        with self._lock:
            if entry := self._kept.pop(key, None) or self._evictable.pop(key, None):
                self._size -= entry.size

    def lease(self, key: str, holder: str, limit: int, ttl: float) -> float:
        with self._lock:
            now = time.monotonic()
            leases: OrderedDict[str, float] = self.get(key) or OrderedDict()
            # The leases of one key are of one length, so the oldest is the first to run out.
            while leases and next(iter(leases.values())) <= now:
                leases.popitem(last=False)
            if leases.pop(holder, None) is None and len(leases) >= limit:
                return next(iter(leases.values())) - now
            leases[holder] = now + ttl
            self.set(key, leases, ttl)
            return 0.0

    def release(self, key: str, holder: str) -> None:
        with self._lock:
            if leases := self.get(key):
                leases.pop(holder, None)
                if not leases:
                    self.delete(key)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets an empty store of its own."""
        return type(self), (self._max_entries, self._max_size)

    def _make_room(self) -> None:
        """Keep the evictable entries within their bounds. Those that have expired go before any other."""
        evictable, now = self._evictable, time.monotonic()
        while self._expiries and self._expiries[0][0] <= now:
            _, key = heapq.heappop(self._expiries)
            if key in evictable and evictable[key].expires <= now:
                self.delete(key)
        while len(evictable) > 1 and (len(evictable) > self._max_entries or self._size > self._max_size):
            self.delete(next(iter(evictable)))
        if len(self._expiries) > 2 * len(evictable):
            self._expiries = [(entry.expires, key) for key, entry in evictable.items()]
            heapq.heapify(self._expiries)

    def _sweep(self) -> None:
        if (now := time.monotonic()) >= self._sweep_at:
            self._sweep_at = now + _SWEEP_SECONDS
            for key in [k for k, e in (*self._kept.items(), *self._evictable.items()) if e.expires <= now]:
                self.delete(key)


def _reset_in_child() -> None:
    for store in _all:  # Another thread may have held its lock at that moment.
        store._lock = threading.RLock()


DEFAULT = MemoryStore()
after_fork(_reset_in_child)


def store_of(action: Any) -> Store:
    """The store of an action. An attribute `store` that holds anything else is the author's own."""
    if isinstance(action.store, str) and "://" in action.store:
        raise DefinitionError("store is a URL. Give RedisStore(url), from portact.stores.")
    return action.store if isinstance(action.store, Store) else DEFAULT
