"""The threads that carry out the operations of remote stores.

Each store has a pool of its own, so one that hangs delays no other. The threads are daemons, and an idle pool
has none. The standard library's pool does neither, and cannot lend a slot to its caller's thread.
"""

from __future__ import annotations

import atexit
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from portact.concurrency.forks import after_fork
from portact.concurrency.hung import NoThread
from portact.concurrency.workers import workers

T = TypeVar("T")

SLOTS = 30
"""How many operations of one pool run at once. That leaves a `RedisStore` a connection to renew leases."""

_EXIT_SECONDS = 2.0


class _Pool:
    def __init__(self) -> None:
        self.running = 0
        self.queued: OrderedDict[Future[Any], Callable[[], Any]] = OrderedDict()


_lock = threading.RLock()  # The garbage collector may end a waiting coroutine while this is held.
_pools: dict[Hashable, _Pool] = {}


def submit(name: Hashable, work: Callable[[], T], *, may_block: bool = False) -> Future[T]:
    """Run `work` in the pool of this name, in order of arrival. Until it starts, it can be cancelled.

    Args:
        may_block: If a slot is free, do the work in the calling thread, which saves a switch of threads.
    """
    future: Future[T] = Future()
    in_context = partial(copy_context().run, work)
    with _lock:
        pool = _pools.setdefault(name, _Pool())
        if pool.running >= SLOTS:
            pool.queued[future] = in_context
            future.add_done_callback(partial(_dequeue, pool))
            return future
        pool.running += 1
    if not may_block:
        _hand_over(partial(_serve, name, pool, (future, in_context)))
        return future
    _run(future, work)
    if (following := _next(name, pool)) is not None:
        _hand_over(partial(_serve, name, pool, following))
    return future


def backlog(name: Hashable) -> int:
    """How much work waits for a slot in the pool of this name."""
    pool = _pools.get(name)
    return 0 if pool is None else len(pool.queued)


_Task = tuple[Future[Any], Callable[[], Any]]


def _hand_over(serve: Callable[[], None]) -> None:
    try:
        workers.spawn(serve)
    except NoThread:  # Late is better than never: a lease or a result would be left unwritten.
        serve()


def _serve(name: Hashable, pool: _Pool, task: _Task | None) -> None:
    while task is not None:
        _run(*task)
        task = _next(name, pool)


def _run(future: Future[T], work: Callable[[], T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        result = work()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


def _next(name: Hashable, pool: _Pool) -> _Task | None:
    """The next task for a slot. If there is none, the slot is given back."""
    with _lock:
        if pool.queued:
            return pool.queued.popitem(last=False)
        pool.running -= 1
        if not pool.running:
            _pools.pop(name, None)
    return None


def _dequeue(pool: _Pool, future: Future[Any]) -> None:
    with _lock:
        pool.queued.pop(future, None)


@atexit.register
def _finish_before_exit() -> None:
    """Give writes that nobody waits for, such as a call's result, a moment to reach their store."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while _pools and time.monotonic() < deadline:
        time.sleep(0.01)


def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _pools.clear()


after_fork(_reset_in_child)
