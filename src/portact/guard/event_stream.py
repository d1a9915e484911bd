"""`EventStream`: the events of a request, for `stream` and `astream`."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any, Self

from portact.concurrency.queue import Queue
from portact.concurrency.waiting import Waiter
from portact.events import Event
from portact.guard.listener import OnEvent
from portact.run.run import Run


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
        self._wait.start(self._job, must_run=True)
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
