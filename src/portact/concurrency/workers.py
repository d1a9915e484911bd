"""The threads and the event loop that portact owns.

All are daemons, and none is joined: a hung tool must not keep the process alive, nor starve other calls.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_IDLE_SECONDS = 2.0
_BLOCKED_AFTER_SECONDS = 0.25


class _Loop:
    def __init__(self) -> None:
        import asyncio

        self.loop = asyncio.new_event_loop()
        self._answered = threading.Event()
        self._answered.set()
        self._probed_at = 0.0
        self._thread = threading.Thread(target=self._serve, name="portact-loop", daemon=True)
        self._thread.start()

    def probe(self) -> None:
        if self._answered.is_set():
            self._probed_at = time.monotonic()
            self._answered.clear()
            self.loop.call_soon_threadsafe(self._answered.set)

    def responds(self) -> bool:
        patience = self._probed_at + _BLOCKED_AFTER_SECONDS - time.monotonic()
        return threading.current_thread() is self._thread or self._answered.wait(max(0.0, patience))

    def _serve(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these out of a task, and stops.
                self.loop.run_forever()


class _Workers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[Callable[[], object]]] = []
        self._loops: list[_Loop] = []

    def spawn(self, work: Callable[[], object]) -> None:
        """Run `work`, which must not raise, on an idle thread or else a new one."""
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="portact-worker", daemon=True).start()
        inbox.put(work)

    def loop(self) -> AbstractEventLoop:
        """The loop for async work that sync callers start.

        It lasts, since async clients bind to one loop. Another stands in only while abandoned work blocks it.
        """
        with self._lock:
            if not self._loops:
                self._loops.append(_Loop())
            loops = list(self._loops)
        if (found := next((each for each in loops if each.responds()), None)) is None:
            self._loops.append(found := _Loop())
        return found.loop

    def probe(self, loop: AbstractEventLoop) -> None:
        """Work on `loop` was cancelled. If the loop is ours, find out whether that work lets go of it."""
        for each in list(self._loops):
            if each.loop is loop:
                each.probe()

    def _serve(self, inbox: SimpleQueue[Callable[[], object]]) -> None:
        while True:
            try:
                work = inbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
                continue
            work()
            del work
            with self._lock:
                self._idle.append(inbox)


workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=workers.reset)
