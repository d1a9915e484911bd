"""How events get from the threads of a run to whoever follows it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Self

from portact.core.log import logger
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.events import Event, Finished


class Listener:
    """A user's callback. It never breaks the run, and hears nothing from work that outlives the run."""

    def __init__(self, callback: Callable[[Event], object] | None) -> None:
        self._callback = callback

    def __call__(self, event: Event) -> None:
        callback = self._callback
        if isinstance(event, Finished):
            self.close()
        if callback is not None:
            try:
                callback(event)
            except Exception:
                logger.exception("A listener failed on %s", type(event).__name__)

    def close(self) -> None:
        self._callback = None


class Inbox:
    """The events of a run that goes on in the background, so that a slow reader costs it no time."""

    def __init__(
        self, run: Run, wait: Waiter, serve: Callable[[Callable[[Event], None]], Coroutine[Any, Any, Any]]
    ) -> None:
        self._run = run
        self._wait = wait
        self._job = wait.job(lambda: serve(self._put))
        self._events: deque[Event | None] = deque()
        self._arrived: Future[None] = Future()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._job.future.add_done_callback(lambda _: self._put(None))
        self._wait.start(self._job)
        return self

    def __exit__(self, *failure: object) -> None:
        if not self._run.finished:
            self._run.stop("error", "the stream was closed")

    async def next(self) -> Event | None:
        """The next event, or `None` after the last."""
        with self._lock:
            arrived = self._arrived = Future()
            empty = not self._events
        if empty:
            await self._wait.until(arrived)
        if (event := self._events.popleft()) is None:
            self._job.future.result()
        return event

    def _put(self, event: Event | None) -> None:
        with self._lock:
            self._events.append(event)
            self._arrived.cancel()
