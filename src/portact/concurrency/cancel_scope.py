"""Cancel scopes: a deadline and a stop signal for a piece of work and all that it starts.

Every run has a scope, and so has each try of an action with a `timeout`. Scopes nest: cancelling one
cancels those inside it. A thread cannot be killed, so code that waits or starts work calls `check`.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from portact.errors import AgentStopped
from portact.types.records import StopReason

current_scope: ContextVar[CancelScope | None] = ContextVar("portact_cancel_scope", default=None)


class Stop(BaseException):
    """Unwinds cancelled work. It is no `Exception`, which frameworks turn into a retry or an answer."""


def active_scope() -> CancelScope | None:
    """The cancel scope that the calling code is in, if any."""
    scope = current_scope.get()
    return None if scope is None else scope.nearest_active()


def check_cancelled() -> None:
    """Raise `Stop` if the calling code has been cancelled, or is past a deadline."""
    if (scope := active_scope()) is not None:
        scope.check()


def time_left() -> float | None:
    """The seconds until the nearest deadline of the calling code, or `None` if it has none."""
    scope = active_scope()
    return None if scope is None else scope.time_left


class CancelScope:
    """A deadline and a stop signal. Any thread may use it.

    Attributes:
        reason: Why this scope itself was cancelled, if it was.
        error: The exception behind `reason`.
        fallback: Identifies the fallback that the work is part of, if any. New scopes inside take it over.
            A fallback's work is started even when threads are short.
    """

    def __init__(self, timeout: float | None = None, parent: CancelScope | None = None) -> None:
        self.parent = parent
        self.reason: StopReason | None = None
        self.error: BaseException | None = None
        self.fallback: Hashable = parent.fallback if parent else None
        self._timeout = timeout
        self._ancestors: tuple[CancelScope, ...] = (parent, *parent._ancestors) if parent else ()
        self._lock: threading.Lock = parent._lock if parent else threading.Lock()
        self._callbacks: dict[object, Callable[[], object]] = {}
        self._started_at = time.monotonic()
        self._closed_at: float | None = None

    @property
    def cancelled(self) -> bool:
        """Whether this scope, or one around it, has been cancelled."""
        return self.reason is not None or (self.parent is not None and self.parent.cancelled)

    @property
    def closed(self) -> bool:
        """Whether the work in this scope has ended or paused."""
        return self._closed_at is not None

    @property
    def seconds_used(self) -> float:
        """For how long the scope has been open."""
        until = time.monotonic() if self._closed_at is None else self._closed_at
        return until - self._started_at

    @property
    def time_left(self) -> float | None:
        """The seconds until the nearest deadline of this scope or one around it."""
        outer = self.parent.time_left if self.parent else None
        if self._timeout is None:
            return outer
        own = max(0.0, self._started_at + self._timeout - time.monotonic())
        return own if outer is None else min(own, outer)

    def nearest_active(self) -> CancelScope | None:
        """The scope that binds code which was started in this one.

        A task may outlive a scope that closed normally. It is then bound only by the scopes around that one.
        """
        scope: CancelScope | None = self
        while scope is not None and scope.closed and not scope.cancelled:
            scope = scope.parent
        return scope

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make this the scope of the block, and of the threads and tasks that copy its context."""
        token = current_scope.set(self)
        try:
            yield
        finally:
            current_scope.reset(token)

    def check(self) -> None:
        """Raise `Stop` if this scope, or one around it, is cancelled or past its deadline."""
        for scope in (self, *self._ancestors):
            timeout = scope._timeout
            if timeout is not None and time.monotonic() >= scope._started_at + timeout:
                scope.cancel("timeout", f"no answer within {timeout:g} s")
            if scope.reason is not None:
                raise Stop(scope.reason)

    def cancel(self, reason: StopReason, cause: BaseException | str) -> None:
        """Cancel the scope. Only the first reason is kept."""
        with self._lock:
            if self.reason is not None:
                return
            self.error = AgentStopped(cause) if isinstance(cause, str) else cause
            self.reason = reason
            callbacks = list(self._callbacks.values())
        for callback in callbacks:
            callback()

    @contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` if the scope is cancelled before the block ends. It may be called twice."""
        key, scopes = object(), (self, *self._ancestors)
        with self._lock:
            for scope in scopes:
                scope._callbacks[key] = callback
        try:
            if self.cancelled:
                callback()
            yield
        finally:
            with self._lock:
                for scope in scopes:
                    del scope._callbacks[key]

    def close(self) -> None:
        """Note that the work has ended or paused."""
        if self._closed_at is None:
            self._closed_at = time.monotonic()

    def spend(self, seconds: float) -> None:
        """Count time that was used before this scope was made, by a run that has paused since."""
        self._started_at -= seconds

    def reopen(self) -> None:
        """Go on after a pause, with the time that was left."""
        self._started_at = time.monotonic() - self.seconds_used
        self._closed_at = None
