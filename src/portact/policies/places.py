"""One of a limited number of places, held for as long as the work really lasts."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from portact.core.call import Call
from portact.core.workers import workers
from portact.policies.line import Line
from portact.stores.base import Store, StoreUnavailable, using

T = TypeVar("T")

_LOCAL_LEASE = 365 * 86_400.0
_REMOTE_LEASE = 6.0

_held: set[Place] = set()
_renewing = threading.Lock()


class Place:
    """A lease. In a remote store it is short and kept alive, so that a worker that dies frees it."""

    def __init__(self, store: Store, key: str, limit: int = 1) -> None:
        self._store, self._key, self._holder = store, key, os.urandom(16).hex()
        self._line = Line(store, key, limit, frees_early=True)
        self._lease = partial(
            store.lease, key, self._holder, limit, _REMOTE_LEASE if store.remote else _LOCAL_LEASE
        )

    async def take(self, call: Call) -> bool:
        """Wait for the place, within the call's patience."""
        if await self._wait_for(call, self._lease):
            self._hold()
        return self.is_held

    async def take_unless(self, call: Call, find: Callable[[], T | None]) -> T | None:
        """Wait for the place, or for its holder to leave a result. With none, see `is_held`."""
        if (found := await using(self._store, call._wait, find)) is not None:
            return found

        def ask() -> float:
            nonlocal found
            delay, is_wanted = self._lease(), False
            try:
                is_wanted = (found := find()) is None
            finally:
                if not (delay or is_wanted):
                    self.give_back()
            return delay if is_wanted else 0.0

        is_served = await self._wait_for(call, ask)
        if found is not None:
            self._line.dismiss()
        elif is_served:
            self._hold()
        return found

    @property
    def is_held(self) -> bool:
        return self in _held

    def give_back(self) -> None:
        _held.discard(self)
        with suppress(StoreUnavailable):  # The lease runs out.
            self._store.release(self._key, self._holder)
        self._line.wake()

    async def _wait_for(self, call: Call, ask: Callable[[], float]) -> bool:
        lease = partial(using, self._store, call._wait, ask, undo=lambda _: self.give_back())
        return not await self._line.wait(call, lease)

    def _hold(self) -> None:
        _held.add(self)
        if self._store.remote and _renewing.acquire(blocking=False):
            workers.spawn(_renew)


async def afterwards(call: Call, store: Store, finish: Callable[[], None]) -> None:
    """Run `finish` once the call's function has ended, and off the event loop if the store is remote."""
    if not store.remote:
        call._when_finished(finish)
    elif call._job is None or call._job.future.done():
        await using(store, call._wait, finish)
    else:
        call._when_finished(partial(workers.spawn, finish))


def _renew() -> None:
    """Runs while any remote place is held. It looks again after letting go, or it could miss a new one."""
    while True:
        try:
            time.sleep(_REMOTE_LEASE / 4)
            for place in _remote():
                with suppress(StoreUnavailable):
                    place._lease()
                    if place not in _held:  # It was given back meanwhile.
                        place.give_back()
        finally:
            _renewing.release()
        if not (_remote() and _renewing.acquire(blocking=False)):
            return


def _remote() -> list[Place]:
    return [place for place in _held.copy() if place._store.remote]


def _after_fork() -> None:
    """The threads that hold places stay with the parent, and would never free the child's copies."""
    global _renewing
    _renewing = threading.Lock()
    _held.difference_update(_remote())
    for place in _held.copy():
        place.give_back()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
