"""Running several jobs at once: in threads for a sync caller, and in tasks for an async one."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any, Generic, Self, TypeVar

from portact.concurrency.cancel_scope import active_scope
from portact.concurrency.job import Job
from portact.concurrency.queue import Queue
from portact.concurrency.waiting import Waiter

K = TypeVar("K")
T = TypeVar("T")


class Fanout(Generic[K, T]):
    """Jobs in progress, each under a key. Leaving the `with` block cancels those that can be cancelled."""

    def __init__(self, wait: Waiter) -> None:
        self._wait = wait
        self._jobs: dict[K, Job[T]] = {}
        self._ended: Queue[K] = Queue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        for job in self._jobs.values():
            job.cancel()

    def __len__(self) -> int:
        return len(self._jobs)

    def start(self, key: K, work: Callable[[], Coroutine[Any, Any, T]]) -> None:
        """Start `work` in the background."""
        job = self._jobs[key] = self._wait.job(work)
        job.future.add_done_callback(lambda _: self._ended.put(key))
        self._wait.start(job)

    async def next(self) -> tuple[K, T]:
        """Wait for whichever job ends first, and return its key and its result."""
        key = await self._ended.get(self._wait, active_scope())
        return key, self._jobs.pop(key).future.result()
