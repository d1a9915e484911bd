"""Stopping a query: at its time limit, when its run is stopped, or when its caller is interrupted."""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

from portact.concurrency.cancel_scope import active_scope
from portact.concurrency.workers import workers
from portact.errors import ActionError

T = TypeVar("T")
_GRACE_SECONDS = 0.4
_EXIT_SECONDS = 10


class Stopped(ActionError):
    """A query was interrupted."""


class QueryCanceller:
    """Lets the thread that waits for a query interrupt the thread that runs it."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self.ended = threading.Event()
        self._stopped = False
        self._interrupt: Callable[[], object] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Register the engine's `interrupt` for the block only, so that it cannot hit a later query."""
        self._interrupt = interrupt
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._interrupt = None

    def check(self) -> None:
        """Raise `Stopped` if the query has been interrupted."""
        if self._stopped:
            raise Stopped

    def interrupt(self) -> None:
        """Interrupt the query once, without waiting for it to end."""
        self._stopped = True
        with self._lock, suppress(Exception):
            if self._interrupt is not None:
                self._interrupt()

    def stop(self, deadline: float = math.inf) -> None:
        """Interrupt until the work ends: an engine forgets an interrupt that comes between statements."""
        self.interrupt()
        while not self.ended.wait(0.05) and time.monotonic() < deadline:
            self.interrupt()


_running: set[QueryCanceller] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _stop_all() -> None:
    """A daemon thread that is still inside DuckDB when Python exits aborts the process."""
    watches, deadline = list(_running), time.monotonic() + _EXIT_SECONDS
    for canceller in watches:
        canceller.interrupt()
    for canceller in watches:
        canceller.stop(deadline)


def run_cancellable(work: Callable[[QueryCanceller], T], timeout: float | None) -> T:
    """Do `work` on another thread, so that the caller is back in time even if the engine is slow to stop."""
    scope = active_scope()
    limits = [limit for limit in (timeout, scope.time_left if scope else None) if limit is not None]
    canceller = QueryCanceller(min(limits, default=None))
    outcome: Future[T] = Future()
    ended, wake = canceller.ended, threading.Event()

    def perform() -> None:
        try:
            outcome.set_result(work(canceller))
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()
        _running.discard(canceller)
        wake.set()

    start = time.monotonic()
    with scope.on_cancel(wake.set) if scope else nullcontext():
        _running.add(canceller)
        workers.spawn(perform)
        try:
            woken = wake.wait(canceller.seconds)
        finally:
            if not (in_time := ended.is_set()):
                workers.spawn(canceller.stop)
    if in_time:
        return outcome.result()
    elapsed = time.monotonic() - start
    ended.wait(_GRACE_SECONDS)
    if woken:
        raise Stopped(f"The query was stopped after {elapsed:.1f} s, because its run was stopped.")
    raise Stopped(
        f"The query timed out after {canceller.seconds:.3g} s, and was stopped. "
        "Filter or aggregate more, and check that each join has its condition."
    )
