"""`Backlog`: the learning that is done after the answer has gone, one piece at a time."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context

from portact.concurrency.hung import NoThread
from portact.concurrency.workers import workers
from portact.log import logger

_LONGEST = 1_000


class Backlog:
    """A queue of work that holds a thread only while it has any. Work that fails is logged and dropped."""

    _has_thread: bool

    def __init__(self) -> None:
        self._reset()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, work: Callable[[], object]) -> Future[None]:
        """Queue `work`. The future is done when the work has ended, or was dropped for want of room."""
        if self._pid != os.getpid():  # The thread stayed in the parent process.
            self._reset()
        ended: Future[None] = Future()
        with self._lock:
            if len(self._waiting) >= _LONGEST:
                ended.set_result(None)
                return ended
            self._waiting.append((work, ended))
            needs_thread, self._has_thread = not self._has_thread, True
        if needs_thread:
            try:
                workers.spawn(self._work_off)
            except NoThread:  # The next piece of work tries again, and so does `wait`.
                self._has_thread = False
        return ended

    def wait(self) -> None:
        """Return when all the work that was queued before has ended."""
        if self._pid != os.getpid():
            return
        with self._lock:
            if not self._waiting:
                return
            _, last = self._waiting[-1]
            needs_thread, self._has_thread = not self._has_thread, True
        if needs_thread:
            self._work_off()
        last.result()

    def _work_off(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._has_thread = False
                    return
                work, ended = self._waiting[0]
            try:
                Context().run(work)  # It is no part of any run.
            except Exception as error:
                logger.warning("A run could not be learned (%s)", type(error).__name__)
            finally:
                with self._lock:
                    self._waiting.popleft()
                ended.set_result(None)

    def _reset(self) -> None:
        self._pid, self._lock, self._has_thread = os.getpid(), threading.Lock(), False
        self._waiting: deque[tuple[Callable[[], object], Future[None]]] = deque()
