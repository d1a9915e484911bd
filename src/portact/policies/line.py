"""Waiting for a lease, first come first served. Only the first in a process's line keeps asking the store."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future

from portact.core.call import Call
from portact.stores.base import Store

_LONGEST_WAIT = 30.0
_SHARE_OF_TIME_LEFT = 0.8  # The rest is for the model to act on a refusal.
_FIRST_POLL, _LONGEST_POLL = 0.01, 0.25
_POLL_FROM_BEHIND = 5.0  # The first in line may be on an event loop that is blocked.

_lock = threading.Lock()
_lines: dict[Hashable, OrderedDict[object, Future[None]]] = {}


def patience(call: Call) -> float:
    """How long a call may wait for its turn."""
    left = None if call._run is None else call._run.time_left
    bounds = [call.action.timeout, None if left is None else left * _SHARE_OF_TIME_LEFT]
    return min((bound for bound in bounds if bound is not None), default=_LONGEST_WAIT)


class Line:
    """The calls of this process that wait for one key.

    Args:
        frees_early: Holders give their leases back. Otherwise the store knows how long the wait will be.
    """

    def __init__(self, store: Store, key: str, limit: int, *, frees_early: bool) -> None:
        self._name, self._frees_early = (id(store), key, limit), frees_early

    async def wait(self, call: Call, lease: Callable[[], Awaitable[float]]) -> float:
        """0 once `lease` has succeeded. If patience runs out, the delay that it last gave."""
        if self._name not in _lines and not await lease():
            return 0.0
        try:
            return await self._queue(call, lease, time.monotonic() + patience(call))
        finally:
            self._leave(call)

    def wake(self) -> None:
        """Tell the first in line that a place is free. One that another process frees is found by asking."""
        with _lock:
            if (line := _lines.get(self._name)) and not (woken := next(iter(line.values()))).done():
                woken.set_result(None)

    def dismiss(self) -> None:
        """Wake everyone, as what they wait for has come."""
        with _lock:
            line = _lines.pop(self._name, OrderedDict())
        for woken in line.values():
            if not woken.done():
                woken.set_result(None)

    async def _queue(self, call: Call, lease: Callable[[], Awaitable[float]], give_up: float) -> float:
        poll = _FIRST_POLL
        is_first, woken = self._stand(call)
        pause = 0.0 if is_first else _POLL_FROM_BEHIND
        while True:
            if pause:
                await call._wait.within(call._run, woken, timeout=min(pause, give_up - time.monotonic()))
                is_first, woken = self._stand(call)
            if not (delay := await lease()):
                return 0.0
            if time.monotonic() + (0 if self._frees_early else delay) >= give_up:
                return delay
            pause = _POLL_FROM_BEHIND if not is_first else poll if self._frees_early else delay
            poll = min(2 * poll, _LONGEST_POLL)

    def _stand(self, call: Call) -> tuple[bool, Future[None]]:
        """Join the line, or stay in it. Gives whether the call is first, and what will wake it."""
        woken: Future[None] = Future()
        with _lock:
            line = _lines.setdefault(self._name, OrderedDict())
            line[call] = woken
            return next(iter(line)) is call, woken

    def _leave(self, call: Call) -> None:
        with _lock:
            line = _lines.get(self._name, OrderedDict())
            was_first = next(iter(line), None) is call
            line.pop(call, None)
            if not line:
                _lines.pop(self._name, None)
        if was_first:
            self.wake()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _lines.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
