"""Stopping a query: at its time limit, when its run is stopped, or when its caller is interrupted."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

from portact.core.run import active_run
from portact.core.workers import workers
from portact.errors import ActionError

T = TypeVar("T")
_GRACE_SECONDS = 0.4


class Stopped(ActionError):
    """A query was interrupted."""


class Watch:
    """Links the thread that runs one query to the thread that waits for it."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._stopped = False
        self._interrupt: Callable[[], object] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """`interrupt` is called only during the block, so it never reaches a connection's next query."""
        self._interrupt = interrupt
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._interrupt = None

    def check(self) -> None:
        if self._stopped:
            raise Stopped

    def stop(self, ended: threading.Event) -> None:
        """Interrupt until the work ends: an engine forgets an interrupt that comes between statements."""
        self._stopped = True
        while True:
            with self._lock, suppress(Exception):
                if self._interrupt is not None:
                    self._interrupt()
            if ended.wait(0.05):
                return


def bounded(work: Callable[[Watch], T], timeout: float | None) -> T:
    """Do `work` on another thread, so that the caller is back in time even if the engine is slow to stop."""
    run = active_run()
    limits = [limit for limit in (timeout, run.time_left if run else None) if limit is not None]
    watch = Watch(min(limits, default=None))
    outcome: Future[T] = Future()
    ended, wake = threading.Event(), threading.Event()

    def perform() -> None:
        try:
            outcome.set_result(work(watch))
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()
        wake.set()

    start = time.monotonic()
    with run.on_stop(wake.set) if run else nullcontext():
        workers.spawn(perform)
        try:
            woken = wake.wait(watch.seconds)
        finally:
            if not (in_time := ended.is_set()):
                workers.spawn(lambda: watch.stop(ended))
    if in_time:
        return outcome.result()
    elapsed = time.monotonic() - start
    ended.wait(_GRACE_SECONDS)
    if woken:
        raise Stopped(f"The query was stopped after {elapsed:.1f} s, because its run was stopped.")
    raise Stopped(
        f"The query timed out after {watch.seconds:.3g} s, and was stopped. "
        "Filter or aggregate more, and check that each join has its condition."
    )
