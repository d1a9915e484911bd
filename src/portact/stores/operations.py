"""Waiting for a store's operations, within the caller's deadline and without blocking an event loop.

An operation that has been sent cannot be called back. When its caller gives up, it runs on in its thread.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from portact.concurrency.cancel_scope import active_scope, time_left
from portact.concurrency.waiting import BLOCKING, Waiter
from portact.stores import pools
from portact.stores.base import Store, StoreUnavailable

T = TypeVar("T")

# The shares of the time left that one wait may take. The rest is for going on without the store.
_SHARE_FOR_AN_ANSWER = 0.5
_SHARE_FOR_A_WRITE = 0.25
_LONGEST_BACKLOG = 1_000

_DONE: Future[None] = Future()
_DONE.set_result(None)


class StoreTooSlow(StoreUnavailable):
    """The store did not answer in the time that this caller has. It may well be up."""


async def run_store_op(
    store: Store,
    wait: Waiter,
    operations: Callable[[], T],
    *,
    undo: Callable[[], object] | None = None,
    always_undo: bool = False,
    timeout: float | None = None,
) -> T:
    """The result of `operations`, which the caller needs in order to go on.

    Raises `StoreTooSlow` after half the time left, and `Stop` if the caller's scope is cancelled.

    Args:
        undo: Is run after the operations if the caller does not get their result, as they failed or it gave
            up. It must be harmless where they took no effect.
        always_undo: Run `undo` also if the operations were dropped before they started.
        timeout: Seconds after which to give up, if that is sooner.
    """
    if not store.remote:
        try:
            return operations()
        except BaseException:
            if undo is not None:
                undo()
            raise
    seconds = _seconds_to_wait(_SHARE_FOR_AN_ANSWER, timeout)
    future = pools.submit(id(store), operations, may_block=wait is BLOCKING and seconds is None)
    try:
        if not future.done():
            await wait.within(active_scope(), future, timeout=seconds)
        if not future.done():
            raise StoreTooSlow("The store did not answer in time.")
        return future.result()
    except BaseException:
        has_started = not future.cancel()
        if undo is not None and (has_started or always_undo):
            future.add_done_callback(lambda _: start_store_op(store, undo))
        raise


async def finish_store_op(
    store: Store, wait: Waiter, operations: Callable[[], object], *, timeout: float | None = None
) -> Future[Any]:
    """Run `operations`, which the caller can go on without, such as the clean-up after a call.

    This waits for at most a quarter of the time left, or `timeout` seconds, and then leaves them running.
    Their future is returned. If they raised meanwhile, so does this.
    """
    if not store.remote:
        operations()
        return _DONE
    seconds = _seconds_to_wait(_SHARE_FOR_A_WRITE, timeout)
    if (scope := active_scope()) is not None and scope.cancelled:
        seconds = 0.0
    future = pools.submit(id(store), operations, may_block=wait is BLOCKING and seconds is None)
    if seconds != 0 and not future.done():
        await wait.until(future, timeout=seconds)
    if future.done():
        future.result()
    return future


def start_store_op(store: Store, operations: Callable[[], object]) -> None:
    """Run `operations` in the background."""
    pools.submit(id(store), operations)


def is_overloaded(store: Store) -> bool:
    """Whether so many operations wait for `store` that one which is not needed should be left out."""
    return pools.backlog(id(store)) >= _LONGEST_BACKLOG


def _seconds_to_wait(share: float, timeout: float | None) -> float | None:
    bounds = [] if timeout is None else [timeout]
    if (left := time_left()) is not None:
        bounds.append(left * share)
    return min(bounds, default=None)
