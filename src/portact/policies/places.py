"""Waiting for one of a limited number of places, and holding it for as long as the work really lasts."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from uuid import uuid4

from portact.core.call import Call
from portact.core.workers import workers
from portact.stores.base import Store, StoreUnavailable, using

_LONGEST_WAIT = 30.0
_SHARE_OF_TIME_LEFT = 0.8  # The rest is for the model to act on a refusal.
_LOCAL_LEASE = 365 * 86_400.0
_REMOTE_LEASE = 6.0
_POLL_SECONDS = 0.25

_lock = threading.Lock()
_waiting: dict[str, OrderedDict[Future[None], None]] = {}
_held: set[Place] = set()
_renewing = threading.Lock()


def patience(call: Call) -> float:
    """How long a call may wait for its turn."""
    left = None if call._run is None else call._run.time_left
    bounds = [call.action.timeout, None if left is None else left * _SHARE_OF_TIME_LEFT]
    return min((bound for bound in bounds if bound is not None), default=_LONGEST_WAIT)


class Place:
    """A lease. In a remote store it is short and kept alive, so that a worker that dies frees it."""

    def __init__(self, store: Store, key: str, limit: int = 1) -> None:
        self._store, self._key, self._holder = store, key, uuid4().hex
        self._lease = partial(
            store.lease, key, self._holder, limit, _REMOTE_LEASE if store.remote else _LOCAL_LEASE
        )

    async def take(self, call: Call) -> bool:
        """Wait for the place, within the call's patience."""
        give_up, pause = time.monotonic() + patience(call), 0.01
        while True:
            with _Turn(self._key) as freed:
                if not await using(self._store, call._wait, self._lease):
                    break
                if (left := give_up - time.monotonic()) <= 0:
                    return False
                # A place freed in this process wakes a waiter. One freed elsewhere is found by asking.
                await call._wait.within(call._run, freed, timeout=min(pause, left))
            pause = min(2 * pause, _POLL_SECONDS)
        if self._store.remote:
            _held.add(self)
            if _renewing.acquire(blocking=False):
                workers.spawn(_renew)
        return True

    def give_back(self) -> None:
        _held.discard(self)
        with suppress(StoreUnavailable):  # The lease runs out.
            self._store.release(self._key, self._holder)
        with _lock:
            if waiters := _waiting.get(self._key):
                waiters.popitem(last=False)[0].set_result(None)


class _Turn:
    def __init__(self, key: str) -> None:
        self._key = key
        self._freed: Future[None] = Future()

    def __enter__(self) -> Future[None]:
        with _lock:
            _waiting.setdefault(self._key, OrderedDict())[self._freed] = None
        return self._freed

    def __exit__(self, *failure: object) -> None:
        with _lock:
            waiters = _waiting.get(self._key, OrderedDict())
            waiters.pop(self._freed, None)
            if not waiters:
                _waiting.pop(self._key, None)


def _renew() -> None:
    while True:
        time.sleep(_REMOTE_LEASE / 4)
        for place in list(_held):
            with suppress(StoreUnavailable):
                place._lease()
                if place not in _held:  # It was given back meanwhile.
                    place.give_back()


async def afterwards(call: Call, store: Store, finish: Callable[[], None]) -> None:
    """Run `finish` once the call's function has ended, and off the event loop if the store is remote."""
    if not store.remote:
        call._when_finished(finish)
    elif call._job is None or call._job.future.done():
        await using(store, call._wait, finish)
    else:
        call._when_finished(partial(workers.spawn, finish))


def _after_fork() -> None:
    global _lock, _renewing
    _lock, _renewing = threading.Lock(), threading.Lock()
    _waiting.clear()
    _held.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
