"""`Store`: the interface that storage backends implement."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from portact.concurrency.waiting import BLOCKING, Waiter
from portact.errors import PortactError

T = TypeVar("T")


class StoreUnavailable(PortactError):
    """The store cannot be reached, or an entry cannot be read."""


class Store(ABC):
    """Values and leases that expire. Each operation is atomic.

    A store that cannot be reached raises `StoreUnavailable`, and one that cannot hold a value `TypeError`.

    Attributes:
        remote: Operations wait for I/O, so async callers make them in a thread.
    """

    remote = True

    @abstractmethod
    def get(self, key: str) -> Any | None:
        """The value under `key`, or `None`."""

    @abstractmethod
    def set(self, key: str, value: Any, ttl: float, *, size: int | None = None) -> None:
        """Keep `value` for `ttl` seconds. One that is given a `size` may be evicted sooner, to make room."""

    @abstractmethod
    def add(self, key: str, value: Any, ttl: float) -> bool:
        """`set`, only if `key` holds nothing. Says whether it did."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove the value, or all the leases, under `key`."""

    @abstractmethod
    def lease(self, key: str, holder: str, limit: int, ttl: float) -> float:
        """Take one of `limit` leases for `ttl` seconds, or renew the one that `holder` has.

        Returns 0 on success, and otherwise the seconds until a lease runs out. Unless `limit` is 1,
        every lease under one key has the same `ttl`.
        """

    @abstractmethod
    def release(self, key: str, holder: str) -> None:
        """End the lease of `holder` early."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Store:
        return self


async def run_store_op(
    store: Store, wait: Waiter, operations: Callable[[], T], undo: Callable[[T], object] | None = None
) -> T:
    """Run operations of `store` without blocking an event loop.

    They run to their end even if the caller is cancelled, and `undo` then gets their result.
    """
    if not store.remote or wait is BLOCKING:
        return operations()
    future = _threads().submit(copy_context().run, operations)
    try:
        await wait.until(future)
    except BaseException:
        if undo is not None:
            _threads().submit(lambda: undo(future.result()))
        raise
    return future.result()


@cache
def _threads() -> ThreadPoolExecutor:
    """Few, so that a thousand tasks start no thousand threads, and apart from those that a tool may hang."""
    return ThreadPoolExecutor(32, "portact-store")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.cache_clear)
