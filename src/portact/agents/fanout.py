"""Tool calls that go on side by side, in threads for a sync caller and in tasks for an async one."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Generic, Self, TypeVar

from portact.core.job import Job
from portact.core.output import ActionOutput
from portact.core.run import Run
from portact.core.waiting import Waiter

K = TypeVar("K")


class Fanout(Generic[K]):
    """Work in progress, by key. Leaving the block cancels whatever can be cancelled."""

    def __init__(self, run: Run, wait: Waiter) -> None:
        self._run, self._wait = run, wait
        self._jobs: dict[K, Job[ActionOutput]] = {}
        self._ended: deque[K] = deque()
        self._woken: Future[None] = Future()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        for job in self._jobs.values():
            job.cancel()

    def __len__(self) -> int:
        return len(self._jobs)

    def start(self, key: K, work: Callable[[], Coroutine[Any, Any, ActionOutput]]) -> None:
        job = self._jobs[key] = self._wait.job(work)
        job.future.add_done_callback(lambda _: self._end(key))
        self._wait.start(job)

    async def next(self) -> tuple[K, ActionOutput]:
        """Whichever work ends first. The cost does not depend on how much is in progress."""
        with self._lock:
            woken = self._woken = Future()
            idle = not self._ended
        if idle:
            await self._wait.within(self._run, woken)
        key = self._ended.popleft()
        return key, self._jobs.pop(key).future.result()

    def _end(self, key: K) -> None:
        with self._lock:
            self._ended.append(key)
            self._woken.cancel()
