"""`Listener`: calls a user's `on_event`, in order, and never past a request's deadline."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context, copy_context

from portact.concurrency.cancel_scope import time_left
from portact.concurrency.hung import HungThreads, NoThread
from portact.concurrency.job import running_loop
from portact.concurrency.waiting import BLOCKING, Waiter, complete
from portact.concurrency.workers import workers
from portact.events import Event, Finished
from portact.log import logger

OnEvent = Callable[[Event], object]

MAX_LEFT_BEHIND = 100
"""How many threads one `on_event` function may keep busy after their requests have ended."""

_IN_STEP_SECONDS = 0.05  # For how long in all an agent's thread waits, to stay in step with the listener.
_GRACE_SECONDS = 0.1  # A request that has used up its time waits this long for its last events.
_HUNG_AFTER_SECONDS = 1.0

# Counted apart from the threads of tools, so that a broken log does not send requests to the fallback.
_left_behind = HungThreads()


class Listener:
    """Passes one request's events to `on_event`, one at a time. Its errors are logged, not raised.

    With no deadline to keep, `on_event` is called in the thread in which the event happens. Otherwise the
    events are queued for a thread of portact's.

    Args:
        has_deadline: Says whether the request has one, so far.
    """

    def __init__(self, on_event: OnEvent, has_deadline: Callable[[], bool]) -> None:
        self._on_event, self._has_deadline = on_event, has_deadline
        self._name = _name_of(on_event)
        self._lock = threading.Lock()
        self._pending: deque[tuple[Context, Event]] = deque()
        self._caught_up: Future[None] | None = None  # There is one while a thread works through the queue.
        self._last_progress = 0.0
        self._patience = _IN_STEP_SECONDS
        self._is_queued = self._is_closed = False

    def __call__(self, event: Event) -> None:
        if self._is_closed:
            return
        self._is_closed = isinstance(event, Finished)
        left = time_left()
        self._is_queued = self._is_queued or self._has_deadline() or left is not None
        if not self._is_queued:
            self._deliver(event, Exception)
            return
        caught_up = self._enqueue(event)
        # What a quick listener prints then comes before what the next tool prints. A loop must never wait.
        if left and self._patience > 0 and running_loop() is None:
            started = time.monotonic()
            complete(BLOCKING.until(caught_up, timeout=min(self._patience, left)))
            self._patience -= time.monotonic() - started

    async def flush(self, wait: Waiter, seconds: float | None) -> None:
        """Wait until `on_event` has had every event, or seems hung, or the request's `seconds` are over."""
        give_up = float("inf") if seconds is None else time.monotonic() + max(seconds, _GRACE_SECONDS)
        while (caught_up := self._caught_up) is not None:
            patience = min(give_up, self._last_progress + _HUNG_AFTER_SECONDS) - time.monotonic()
            if patience <= 0:
                logger.warning("The listener %s is slow, so its request ends without it", self._name)
                return
            await wait.until(caught_up, timeout=patience)

    def close(self) -> None:
        """Take no more events. Those in the queue are still passed on."""
        self._is_closed = True
        with self._lock:
            if self._caught_up is not None:
                _left_behind.add(self, self._name)

    def _enqueue(self, event: Event) -> Future[None]:
        """Queue the event, and return a future that is done once the queue is empty."""
        with self._lock:
            self._pending.append((copy_context(), event))
            if self._caught_up is not None:
                return self._caught_up
            caught_up = self._caught_up = Future()
            self._last_progress = time.monotonic()
        try:
            if _left_behind.owned_by(self._name) >= MAX_LEFT_BEHIND:
                raise NoThread(f"It is still busy with {MAX_LEFT_BEHIND} requests that have ended.")
            workers.spawn(self._deliver_pending)
        except NoThread as error:
            logger.warning("The listener %s gets no more events of this request. %s", self._name, error)
            with self._lock:
                self._is_closed, self._caught_up = True, None
                self._pending.clear()
                _left_behind.discard(self)
            caught_up.set_result(None)
        return caught_up

    def _deliver_pending(self) -> None:
        while True:
            with self._lock:
                if not self._pending:
                    caught_up, self._caught_up = self._caught_up, None
                    _left_behind.discard(self)
                    break
                context, event = self._pending.popleft()
            context.run(self._deliver, event, BaseException)  # Nobody is there to catch even `SystemExit`.
            self._last_progress = time.monotonic()
        if caught_up is not None:
            caught_up.set_result(None)

    def _deliver(self, event: Event, logged: type[BaseException]) -> None:
        try:
            self._on_event(event)
        except logged:
            logger.exception("A listener failed on %s", type(event).__name__)


def _name_of(on_event: OnEvent) -> str:
    """A name that is the same for each request's own closure, bound method or instance."""
    function = getattr(on_event, "func", on_event)  # That of a `partial`.
    name = str(getattr(function, "__qualname__", type(function).__qualname__))
    code = getattr(function, "__code__", None)
    return name if code is None else f"{name} (line {code.co_firstlineno})"
