"""The threads and the event loops that portact owns.

All are daemons, and none is joined: a hung tool must not keep the process alive, nor starve other calls.
Idle threads and extra loops end after `_IDLE_SECONDS`. A forked process starts with none.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TYPE_CHECKING

from portact.concurrency.forks import after_fork
from portact.concurrency.greenlets import thread_target
from portact.concurrency.hung import NoThread, hung_threads

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_IDLE_SECONDS = 2.0
_BLOCKED_AFTER_SECONDS = 0.25


def _start_thread(target: Callable[[], object], name: str) -> None:
    try:
        threading.Thread(target=thread_target(target), name=name, daemon=True).start()
    except (RuntimeError, MemoryError) as error:
        raise NoThread(
            "Not started, because the system would start no more threads. Raise the limit of this process."
        ) from error


class _LoopThread:
    """An event loop on a thread of its own, which can tell whether cancelled work blocks it.

    Attributes:
        last_used: When it was last handed out.
    """

    def __init__(self, may_end: Callable[[_LoopThread], bool]) -> None:
        """`may_end` is asked from time to time while the loop has no task."""
        import asyncio

        try:
            self.loop = asyncio.new_event_loop()
        except OSError as error:
            raise NoThread(f"Not started, because no event loop could be made ({error}).") from error
        self.last_used = time.monotonic()
        self._may_end, self._has_ended = may_end, False
        self._answered = threading.Event()
        self._answered.set()
        self._probed_at = 0.0
        self._probed_for: Hashable = None
        self._thread: threading.Thread | None = None
        try:
            _start_thread(self._serve, "portact-loop")
        except NoThread:
            self.loop.close()
            raise

    @property
    def has_answered(self) -> bool:
        """Whether the loop has answered the latest probe."""
        return self._answered.is_set()

    def probe(self, owner: Hashable) -> None:
        """Ask the loop for a sign of life. If it gives none, its thread counts as hung, and as `owner`'s."""
        if self._answered.is_set():
            self._probed_at, self._probed_for = time.monotonic(), owner
            self._answered.clear()
            self.loop.call_soon_threadsafe(self._answer)

    def responds(self) -> bool:
        """Whether the loop can take work. This waits briefly for the answer to a recent probe."""
        patience = self._probed_at + _BLOCKED_AFTER_SECONDS - time.monotonic()
        if self.has_answered or threading.current_thread() is self._thread:
            return True
        if self._answered.wait(max(0.0, patience)):
            return True
        hung_threads.add(self, self._probed_for)
        if self.has_answered:  # It answered just before it was counted.
            hung_threads.discard(self)
        return False

    def _answer(self) -> None:
        self._answered.set()
        hung_threads.discard(self)

    def _end_if_idle(self) -> None:
        import asyncio

        if not asyncio.all_tasks(self.loop) and self._may_end(self):
            self._has_ended = True
            self.loop.stop()
        else:
            self.loop.call_later(_IDLE_SECONDS, self._end_if_idle)

    def _serve(self) -> None:
        self._thread = threading.current_thread()
        self.loop.call_later(_IDLE_SECONDS, self._end_if_idle)
        while not self._has_ended:
            with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these out of a task, and stops.
                self.loop.run_forever()
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        self.loop.close()


class _Worker:
    """The hand-over of work to one thread.

    It uses a lock and not a queue. gevent may patch after portact is imported, and then replaces only locks.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        self.work: Callable[[], object] | None = work
        self.wake = threading.Lock()
        self.wake.acquire()


class _Workers:
    """Hands out threads and event loops. No lock is held while a thread starts, as gevent switches there."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._loops: list[_LoopThread] = []
        self._inherited: list[_LoopThread] = []

    def reset(self) -> None:
        """Forget the parent's threads and loops, in a forked process."""
        # Collecting one of its loops here would close it, and so change a selector that the parent uses.
        self._inherited += self._loops
        self._lock, self._idle, self._loops = threading.Lock(), [], []

    def spawn(self, work: Callable[[], object]) -> None:
        """Run `work`, which must not raise, on an idle thread or else a new one. May raise `NoThread`."""
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        if idle is None:
            worker = _Worker(work)
            _start_thread(lambda: self._serve(worker), "portact-worker")
        else:
            idle.work = work
            idle.wake.release()

    def loop(self) -> AbstractEventLoop:
        """The loop for async work that sync callers start. May raise `NoThread`.

        It lasts, since async clients bind to one loop. Another stands in only while abandoned work blocks it.
        """
        while True:
            known = list(self._loops)
            found = next((each for each in known if each.responds()), None)
            if found is None:
                # Callers that race here each start a loop. All but the first are extra, and end unused.
                started = _LoopThread(self._may_end)
                with self._lock:
                    self._loops.append(started)
                continue
            with self._lock:
                if found in self._loops:
                    found.last_used = time.monotonic()
                    return found.loop

    def probe(self, loop: AbstractEventLoop, owner: Hashable = None) -> None:
        """Work on `loop` was cancelled. If the loop is ours, find out whether that work lets go of it."""
        for each in list(self._loops):
            if each.loop is loop:
                each.probe(owner)

    def _may_end(self, idle: _LoopThread) -> bool:
        """Give up an idle loop if it has not been used lately, and an older one can take its work."""
        with self._lock:
            if idle not in self._loops or time.monotonic() - idle.last_used < _IDLE_SECONDS:
                return False
            if not any(older.has_answered for older in self._loops[: self._loops.index(idle)]):
                return False
            self._loops.remove(idle)
            return True

    def _serve(self, worker: _Worker) -> None:
        pid = os.getpid()
        while worker.work is not None:
            worker.work()
            if os.getpid() != pid:  # The work forked, or under gevent it was copied by a fork.
                return
            worker.work = None
            with self._lock:
                self._idle.append(worker)
            if not worker.wake.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if worker in self._idle:
                        self._idle.remove(worker)
                        return
                worker.wake.acquire()  # It was taken just as it timed out, so its work is on the way.


workers = _Workers()
after_fork(workers.reset)
