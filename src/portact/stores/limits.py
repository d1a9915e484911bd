"""`Limit`: a limit on leases that one process keeps even if its store fails or forgets."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from portact.stores.base import Store, StoreUnavailable
from portact.stores.memory import MemoryStore
from portact.stores.repairs import repair

_RELEASE_SECONDS = 30.0

# The leases that this process holds in any other store.
_own_leases = MemoryStore()


class Limit:
    """At most `count` leases under one key. Each is taken in the store, and also counted in this process.

    Args:
        on_outage: If this is given, the process's own count decides while the store is down, and this is
            called with the first error. Otherwise the store alone decides, and its error is raised.
    """

    def __init__(
        self, store: Store, key: str, count: int, on_outage: Callable[[Exception], object] | None = None
    ) -> None:
        self.store, self.key, self.count = store, key, count
        self.had_outage = False
        self._on_outage = on_outage
        is_counted_here = on_outage is not None and type(store) is not MemoryStore
        self._own_key = f"{store._identity()}:{key}" if is_counted_here else None

    def take(self, holder: str, ttl: float, own_ttl: float) -> float:
        """Take a lease, as `Store.lease` does. This process counts it for `own_ttl` seconds."""
        try:
            delay = self.store.lease(self.key, holder, self.count, ttl)
        except StoreUnavailable as error:
            if self._on_outage is None or self._own_key is None:
                raise
            if not self.had_outage:
                self.had_outage = True
                self._on_outage(error)
            return _own_leases.lease(self._own_key, holder, self.count, own_ttl)
        if delay or self._own_key is None:
            return delay
        # The store knows nothing of leases that were taken while it was down, or that it has lost.
        if delay := _own_leases.lease(self._own_key, holder, self.count, own_ttl):
            with suppress(StoreUnavailable):
                self.store.release(self.key, holder)
        return delay

    def release(self, holder: str) -> None:
        """End a lease for good. A store that is down is told once it is back."""
        self.release_own(holder)
        repair(self.store, partial(self.store.release, self.key, holder), _RELEASE_SECONDS)

    def release_own(self, holder: str) -> None:
        """Stop counting a lease in this process, and leave the store as it is."""
        if self._own_key is not None:
            _own_leases.release(self._own_key, holder)
