"""`Lease`: one of a limited number of slots under a key, held for as long as the work lasts."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from portact.concurrency.waiting import Waiter
from portact.concurrency.workers import workers
from portact.stores.base import Store, StoreUnavailable, run_store_op
from portact.stores.wait_queue import WaitQueue

T = TypeVar("T")

_LOCAL_LEASE = 365 * 86_400.0
_REMOTE_LEASE = 6.0

_held: set[Lease] = set()
_renewing = threading.Lock()


class Lease:
    """One slot under a key. In a remote store it is short and is renewed, so a dead worker frees it.

    Args:
        limit: How many leases may be held under `key` at once.
    """

    def __init__(self, store: Store, key: str, limit: int = 1) -> None:
        self._store, self._key, self._holder = store, key, os.urandom(16).hex()
        self._queue = WaitQueue(store, key, limit, released_early=True)
        seconds = _REMOTE_LEASE if store.remote else _LOCAL_LEASE
        self._lease = partial(store.lease, key, self._holder, limit, seconds)

    @property
    def is_held(self) -> bool:
        """Whether the lease has been acquired, and not yet released."""
        return self in _held

    async def acquire(self, wait: Waiter, max_wait: float) -> bool:
        """Wait up to `max_wait` seconds for the lease. Returns whether it is now held."""
        if await self._wait_for(self._lease, wait, max_wait):
            self._hold()
        return self.is_held

    async def acquire_or_get_result(
        self, get_result: Callable[[], T | None], wait: Waiter, max_wait: float
    ) -> T | None:
        """Wait for the lease, or for its holder to leave a result. If this gives `None`, see `is_held`."""
        result = await run_store_op(self._store, wait, get_result)
        if result is not None:
            return result

        def try_once() -> float:
            nonlocal result
            delay, is_needed = self._lease(), False
            try:
                result = get_result()
                is_needed = result is None
            finally:
                if not delay and not is_needed:
                    self.release()
            return delay if is_needed else 0.0

        ended_in_time = await self._wait_for(try_once, wait, max_wait)
        if result is not None:
            self._queue.wake_all()
        elif ended_in_time:
            self._hold()
        return result

    def release(self) -> None:
        """Free the slot for the next caller."""
        _held.discard(self)
        with suppress(StoreUnavailable):  # The lease runs out by itself.
            self._store.release(self._key, self._holder)
        self._queue.wake_first()

    async def _wait_for(self, try_once: Callable[[], float], wait: Waiter, max_wait: float) -> bool:
        try_lease = partial(run_store_op, self._store, wait, try_once, undo=lambda _: self.release())
        return not await self._queue.wait(try_lease, wait, max_wait)

    def _hold(self) -> None:
        _held.add(self)
        if self._store.remote and _renewing.acquire(blocking=False):
            workers.spawn(_renew)


def _renew() -> None:
    """Runs while any remote lease is held. It looks again after letting go, or it could miss a new one."""
    while True:
        try:
            time.sleep(_REMOTE_LEASE / 4)
            for lease in _remote():
                with suppress(StoreUnavailable):
                    lease._lease()
                    if lease not in _held:  # It was released meanwhile.
                        lease.release()
        finally:
            _renewing.release()
        if not (_remote() and _renewing.acquire(blocking=False)):
            return


def _remote() -> list[Lease]:
    return [lease for lease in _held.copy() if lease._store.remote]


def _after_fork() -> None:
    """The threads that hold leases stay with the parent, and would never free the child's copies."""
    global _renewing
    _renewing = threading.Lock()
    _held.difference_update(_remote())
    for lease in _held.copy():
        lease.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
