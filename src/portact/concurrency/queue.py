"""A queue that any thread can write to, and that one sync or async reader waits on."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future
from typing import Generic, TypeVar

from portact.concurrency.cancel_scope import CancelScope
from portact.concurrency.waiting import Waiter

T = TypeVar("T")


class Queue(Generic[T]):
    """Items in order of arrival. `put` never blocks."""

    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self._arrival: Future[None] | None = None
        self._lock = threading.Lock()

    def put(self, item: T) -> None:
        """Add an item, and wake the reader."""
        with self._lock:
            self._items.append(item)
            arrival, self._arrival = self._arrival, None
        if arrival is not None:
            arrival.set_result(None)

    async def get(self, wait: Waiter, scope: CancelScope | None = None) -> T:
        """Wait for the next item. Raises `Stop` if `scope` is cancelled first."""
        with self._lock:
            if self._items:
                return self._items.popleft()
            arrival = self._arrival = Future()
        await wait.within(scope, arrival)
        return self._items.popleft()
