"""Counting hung threads: those that still work for a caller who has given up.

A thread cannot be killed, so each tool that never returns costs one for good. Past `MAX_HUNG_THREADS`, work
with a deadline is refused at once. A fallback is not, until it has left `MAX_PER_FALLBACK` threads itself.

This module only counts. A run's deadline is enforced in `guard/attempt.py`.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Hashable

from portact.concurrency.forks import after_fork

MAX_HUNG_THREADS = 200
MAX_PER_FALLBACK = 20


class NoThread(RuntimeError):
    """Work was not started, because too many threads hang or the system would start no more."""


class HungThreads:
    """A count of hung threads, in all and by owner. Any thread may use it."""

    def __init__(self) -> None:
        self._reset()
        after_fork(self._reset)

    def __len__(self) -> int:
        return len(self._owners)

    def add(self, work: object, owner: Hashable) -> None:
        """Count the thread that is busy with `work`. Adding it again changes nothing."""
        with self._lock:
            if work not in self._owners:
                self._owners[work] = owner
                self._counts[owner] += 1

    def discard(self, work: object) -> None:
        """Stop counting the thread that was busy with `work`, if it is counted."""
        if work in self._owners:
            with self._lock:
                if work in self._owners:
                    self._counts -= {self._owners.pop(work): 1}

    def owned_by(self, owner: Hashable) -> int:
        """How many of the hung threads are `owner`'s."""
        return self._counts[owner]

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._owners: dict[object, Hashable] = {}
        self._counts: Counter[Hashable] = Counter()


hung_threads = HungThreads()


def check_capacity(fallback: Hashable) -> None:
    """Raise `NoThread` if too many threads hang. `fallback` is the fallback that asks, if one does."""
    if len(hung_threads) < MAX_HUNG_THREADS:
        return
    if fallback is None or hung_threads.owned_by(fallback) >= MAX_PER_FALLBACK:
        raise NoThread(
            f"Not started, because {len(hung_threads)} threads still run work that was given up. "
            "Give the client of each sync tool a time-out."
        )
