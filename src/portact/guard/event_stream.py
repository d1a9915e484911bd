"""How a run's events reach the user: through a callback, or through a stream."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any, Self

from portact.concurrency.queue import Queue
from portact.concurrency.waiting import Waiter
from portact.events import Event, Finished
from portact.log import logger
from portact.run.run import Run

OnEvent = Callable[[Event], object]


class SafeListener:
    """Calls a user's `on_event`. It never breaks the run, and passes on nothing after the run's end."""

    def __init__(self, on_event: OnEvent | None) -> None:
        self._on_event = on_event

    def __call__(self, event: Event) -> None:
        on_event = self._on_event
        if isinstance(event, Finished):
            self.close()
        if on_event is not None:
            try:
                on_event(event)
            except Exception:
                logger.exception("A listener failed on %s", type(event).__name__)

    def close(self) -> None:
        """Pass on no more events."""
        self._on_event = None


class EventStream:
    """The events of a request that runs in the background, so that a slow reader costs it no time.

    Leaving the `with` block stops the request.
    """

    def __init__(self, run: Run, wait: Waiter, serve: Callable[[OnEvent], Coroutine[Any, Any, Any]]) -> None:
        self._run, self._wait = run, wait
        self._events: Queue[Event | None] = Queue()
        self._job = wait.job(lambda: serve(self._events.put))

    def __enter__(self) -> Self:
        self._job.future.add_done_callback(lambda _: self._events.put(None))
        self._wait.start(self._job)
        return self

    def __exit__(self, *failure: object) -> None:
        if not self._run.finished:
            self._run.stop("error", "the stream was closed")

    async def next(self) -> Event | None:
        """The next event, or `None` after the last. Raises what the request raised."""
        event = await self._events.get(self._wait)
        if event is None:
            self._job.future.result()
        return event
