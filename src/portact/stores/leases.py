"""`Lease`: one of a limited number of slots under a key, held for as long as the work lasts."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from portact.concurrency.forks import after_fork
from portact.concurrency.hung import NoThread
from portact.concurrency.waiting import Waiter
from portact.concurrency.workers import workers
from portact.log import logger
from portact.stores.base import LeaseTerms, Store, StoreUnavailable
from portact.stores.limits import Limit
from portact.stores.operations import run_store_op, start_store_op
from portact.stores.wait_queue import WaitQueue

T = TypeVar("T")

_LOCAL_LEASE = 365 * 86_400.0
_REMOTE_LEASE = 6.0
_RETRY_SECONDS = 0.2

_lock = threading.RLock()  # The garbage collector may end a holder's coroutine while this is held.
_held: set[Lease] = set()
_renewed: dict[int, set[Lease]] = {}
"""The held leases of each remote store. A store is listed for as long as its renewing thread runs."""


class Lease:
    """One slot under a key. In a remote store it is short and is renewed, so a dead worker frees it.

    A `Lease` is acquired once. The arguments are those of `Limit`.
    """

    def __init__(
        self, store: Store, key: str, limit: int = 1, on_outage: Callable[[Exception], object] | None = None
    ) -> None:
        self._store = store
        self._is_released = False
        self._taken_at = 0.0
        self._limit = Limit(store, key, limit, on_outage)
        self._queue = WaitQueue(store, key, limit, released_early=True)
        self._terms = LeaseTerms(
            key, os.urandom(16).hex(), limit, _REMOTE_LEASE if store.remote else _LOCAL_LEASE
        )

    @property
    def is_held(self) -> bool:
        """Whether the lease has been acquired, and not yet released."""
        return self in _held

    @property
    def may_have_lapsed(self) -> bool:
        """Whether its first term is over, so that a missed renewal could have lost it to another."""
        return time.time() - self._taken_at > self._terms.ttl

    async def acquire(self, wait: Waiter, max_wait: float) -> bool:
        """Wait up to `max_wait` seconds for the lease. Returns whether it is now held."""
        if await self._wait_for(self._take, wait, max_wait):
            self._hold()
        elif self._limit.had_outage:  # The store may have granted it, with a reply that was lost.
            start_store_op(self._store, self.release)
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
            delay = self._take()
            result = get_result()
            if result is None:
                return delay
            if not delay:
                self.release()
            return 0.0

        ended_in_time = await self._wait_for(try_once, wait, max_wait)
        if result is not None:
            self._queue.wake_all()
        elif ended_in_time:
            self._hold()
        return result

    def release(self) -> None:
        """Free the slot for the next caller."""
        self._is_released = True
        self.stop_renewing()
        self._limit.release(self._terms.holder)
        self._queue.wake_first()

    def stop_renewing(self) -> None:
        """Let the lease run out, unless it is released before that."""
        with _lock:
            _held.discard(self)
            _renewed.get(id(self._store), set()).discard(self)

    def _take(self) -> float:
        self._taken_at = time.time()  # Unlike the monotonic clock, this counts a machine's sleep.
        return self._limit.take(self._terms.holder, self._terms.ttl, _LOCAL_LEASE)

    async def _wait_for(self, try_once: Callable[[], float], wait: Waiter, max_wait: float) -> bool:
        try_lease = partial(run_store_op, self._store, wait, try_once, undo=self.release)
        return not await self._queue.wait(try_lease, wait, max_wait)

    def _hold(self) -> None:
        store = self._store
        with _lock:
            _held.add(self)
            if not store.remote:
                return
            is_first = id(store) not in _renewed
            _renewed.setdefault(id(store), set()).add(self)
        try:
            if is_first:
                workers.spawn(partial(_keep_renewing, store))
        except NoThread:  # The call must not run on a lease that nobody renews.
            with _lock:
                del _renewed[id(store)]
            self.release()
            raise


def _keep_renewing(store: Store) -> None:
    """Renew all the leases of `store` together, for as long as any is held."""
    due = time.monotonic() + _REMOTE_LEASE / 4
    while True:
        time.sleep(max(0.0, due - time.monotonic()))
        with _lock:
            leases = list(_renewed[id(store)])
            if not leases:
                del _renewed[id(store)]
                return
        due = time.monotonic() + _REMOTE_LEASE / 4
        try:
            store._renew([lease._terms for lease in leases])
        except StoreUnavailable:
            due = time.monotonic() + _RETRY_SECONDS
        except Exception:
            logger.exception("A store raised an error that is not StoreUnavailable")
        for lease in leases:
            if lease._is_released:  # The renewal may have come after the release, and taken it again.
                start_store_op(store, lease.release)


def _reset_in_child() -> None:
    """The threads that hold leases stay with the parent, and would never free the child's copies."""
    global _lock
    _lock = threading.RLock()
    _renewed.clear()
    for lease in _held.copy():
        if lease._store.remote:
            lease.stop_renewing()
            lease._limit.release_own(lease._terms.holder)
        else:
            lease.release()


after_fork(_reset_in_child)
