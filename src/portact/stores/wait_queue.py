"""Waiting for a lease, in order of arrival. In each process only the first waiter keeps asking the store."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future

from portact.concurrency.cancel_scope import active_scope
from portact.concurrency.forks import after_fork
from portact.concurrency.waiting import Waiter
from portact.stores.base import Store

_FIRST_POLL, _LONGEST_POLL = 0.01, 0.25
_POLL_FROM_BEHIND = 5.0  # The first waiter may be on an event loop that is blocked.

_lock = threading.Lock()
_queues: dict[Hashable, OrderedDict[object, Future[None]]] = {}


class WaitQueue:
    """The callers in this process that wait for a lease under one key.

    Args:
        released_early: Holders release their leases. Otherwise the store knows how long the wait will be.
    """

    def __init__(self, store: Store, key: str, limit: int, *, released_early: bool) -> None:
        self._name, self._released_early = (id(store), key, limit), released_early

    async def wait(self, try_lease: Callable[[], Awaitable[float]], wait: Waiter, max_wait: float) -> float:
        """Return 0 once `try_lease` does. After `max_wait` seconds, return the delay that it last gave."""
        if self._name not in _queues and not await try_lease():
            return 0.0
        waiter = object()
        try:
            return await self._poll(waiter, try_lease, wait, time.monotonic() + max_wait)
        finally:
            self._leave(waiter)

    def wake_first(self) -> None:
        """Tell the first waiter that a lease is free. One that another process frees is found by polling."""
        with _lock:
            queue = _queues.get(self._name)
            if queue and not (woken := next(iter(queue.values()))).done():
                woken.set_result(None)

    def wake_all(self) -> None:
        """Wake every waiter, as the result that they wait for has come."""
        with _lock:
            queue = _queues.pop(self._name, OrderedDict())
        for woken in queue.values():
            if not woken.done():
                woken.set_result(None)

    async def _poll(
        self, waiter: object, try_lease: Callable[[], Awaitable[float]], wait: Waiter, deadline: float
    ) -> float:
        interval = _FIRST_POLL
        is_first, woken = self._enqueue(waiter)
        pause = 0.0 if is_first else _POLL_FROM_BEHIND
        while True:
            if pause:
                await wait.within(active_scope(), woken, timeout=min(pause, deadline - time.monotonic()))
                is_first, woken = self._enqueue(waiter)
            delay = await try_lease()
            shortest_wait = 0.0 if self._released_early else delay
            if not delay or time.monotonic() + shortest_wait >= deadline:
                return delay
            if not is_first:
                pause = _POLL_FROM_BEHIND
            elif self._released_early:
                pause = interval
            else:
                pause = delay
            interval = min(2 * interval, _LONGEST_POLL)

    def _enqueue(self, waiter: object) -> tuple[bool, Future[None]]:
        """Join the queue, or stay in it. Returns whether `waiter` is first, and what will wake it."""
        woken: Future[None] = Future()
        with _lock:
            queue = _queues.setdefault(self._name, OrderedDict())
            queue[waiter] = woken
            return next(iter(queue)) is waiter, woken

    def _leave(self, waiter: object) -> None:
        with _lock:
            queue = _queues.get(self._name, OrderedDict())
            was_first = next(iter(queue), None) is waiter
            queue.pop(waiter, None)
            if not queue:
                _queues.pop(self._name, None)
        if was_first:
            self.wake_first()


def _reset_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _queues.clear()


after_fork(_reset_in_child)
