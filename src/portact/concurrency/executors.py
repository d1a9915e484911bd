"""Threads for the blocking tools of a guarded agent.

A standard pool will not do: a tool that hangs fills it, delays `asyncio.run` and blocks the exit.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, thread
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from portact.concurrency.cancel_scope import current_scope
from portact.concurrency.job import Job

T = TypeVar("T")

_prepared: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
_NOT_AWAITED = "_portact_not_awaited"


class RunExecutor(ThreadPoolExecutor):
    """An executor that gives the work of a run a daemon thread, and leaves all other work to `others`."""

    def __init__(self, others: ThreadPoolExecutor | None = None) -> None:
        super().__init__()
        self._others, self._pid = others, os.getpid()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if current_scope.get() is None:
            return self._other_pool().submit(fn, *args, **kwargs)
        job: Job[T] = Job(partial(fn, *args, **kwargs))
        job.future.set_running_or_notify_cancel()
        job.start()
        return job.future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._others is not None:
            self._others.shutdown(wait, cancel_futures=cancel_futures)

    def _other_pool(self) -> ThreadPoolExecutor:
        # After a fork, a pool would wait for threads that only the parent has.
        if self._others is None or self._pid != os.getpid():
            self._others, self._pid = ThreadPoolExecutor(thread_name_prefix="asyncio"), os.getpid()
        return self._others


def prepare_loop() -> None:
    """Make a `RunExecutor` the running loop's default executor, where frameworks send sync tools."""
    if (loop := asyncio.get_running_loop()) not in _prepared:
        _prepared.add(loop)
        loop.set_default_executor(RunExecutor(getattr(loop, "_default_executor", None)))


def exempt_thread_from_join() -> None:
    """Let the process exit without waiting for the calling thread.

    Call it from a pool that a framework made for one run. Python joins such threads, even daemons.
    """
    setattr(threading.current_thread(), _NOT_AWAITED, True)


def _forget_threads() -> None:
    with thread._global_shutdown_lock:
        for each in list(thread._threads_queues):
            if each.daemon and hasattr(each, _NOT_AWAITED):
                del thread._threads_queues[each]  # type: ignore[attr-defined]


# These hooks run last to first, so this one comes before the pools are joined. `atexit` comes after.
threading._register_atexit(_forget_threads)  # type: ignore[attr-defined]
