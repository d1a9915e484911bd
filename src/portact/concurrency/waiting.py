"""Waiting, for sync and for async callers. This is the only logic that is written twice.

All other code is written once, as a coroutine that does its waiting through a `Waiter`. Async callers
await it with `AWAITING`. Sync callers give it `BLOCKING`, whose methods block instead of suspending, so
`complete` can run it to its end with no event loop.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from portact.concurrency.cancel_scope import CancelScope, Stop, active_scope
from portact.concurrency.hung import NoThread, check_capacity
from portact.concurrency.job import Job, running_loop

T = TypeVar("T")


class Waiter(ABC):
    """Waits in the way that suits the caller: by blocking its thread, or by suspending its task."""

    @abstractmethod
    async def either(self, blocking: Callable[[], T], awaiting: Callable[[], Awaitable[T]]) -> T:
        """Call `blocking` for a sync caller, and `awaiting` for an async one."""

    @abstractmethod
    async def until(self, *futures: Future[Any], timeout: float | None = None) -> None:
        """Return when one of `futures` is done, or after `timeout` seconds. Nothing is cancelled."""

    @abstractmethod
    def start(self, job: Job[Any], *, must_run: bool = False) -> None:
        """Start `job` in the background. See `Job.start`."""

    @abstractmethod
    def job(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Job[T]:
        """A job for a coroutine that waits through this waiter. It gets a thread, or else a task."""

    @abstractmethod
    async def _run_here(self, job: Job[Any]) -> bool:
        """Run `job` in place and return `True`, if it and its caller are both sync or both async."""

    async def run(self, job: Job[Any], timeout: float | None = None) -> None:
        """Run `job` until it ends or `timeout` passes. Its future tells which."""
        if timeout is None and await self._run_here(job):
            return
        self.start(job)
        try:
            await self.until(job.future, timeout=timeout)
        finally:
            job.cancel()

    async def within(
        self, scope: CancelScope | None, *futures: Future[Any], timeout: float | None = None
    ) -> None:
        """Wait as `until` does, but raise `Stop` as soon as `scope` is cancelled or out of time."""
        if scope is None:
            await self.until(*futures, timeout=timeout)
            return
        cancelled: Future[None] = Future()
        with scope.on_cancel(cancelled.cancel):
            while not any(future.done() for future in futures):
                scope.check()
                left = scope.time_left
                if timeout is not None and (left is None or timeout < left):
                    await self.until(cancelled, *futures, timeout=timeout)
                    scope.check()
                    return
                await self.until(cancelled, *futures, timeout=left)

    async def run_in_scope(self, scope: CancelScope, job: Job[Any]) -> None:
        """Run `job` inside `scope`, and return when it ends or the scope is cancelled.

        If the caller itself is interrupted or cancelled, so is the scope. While too many threads hang, a job
        that could leave another is not started, and fails with `NoThread`.
        """
        try:
            with scope.entered(), suppress(Stop):
                scope.check()
                if self._may_run_inline(scope, job):
                    copy_context().run(job.run)
                else:
                    check_capacity(scope.fallback)
                    self.start(job)
                    await self.within(scope, job.future)
        except NoThread as error:
            job.future.set_exception(error)
        except BaseException as interruption:
            scope.cancel("error", interruption)
            raise
        finally:
            job.cancel()

    def _may_run_inline(self, scope: CancelScope, job: Job[Any]) -> bool:
        """With no deadline to keep, sync work stays on a sync caller's thread, where its objects live.

        A thread that runs an event loop is the exception, as the work may start a loop of its own.
        """
        return self is BLOCKING and not job.is_async and scope.time_left is None and running_loop() is None

    async def sleep(self, seconds: float) -> None:
        """Sleep, but raise `Stop` if the calling code is cancelled or runs out of time meanwhile."""
        await self.within(active_scope(), timeout=seconds)

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a user's function, which may be sync or async."""
        job: Job[Any] = Job(partial(function, *args, **kwargs))
        await self.run(job)
        return job.future.result()


class _Blocking(Waiter):
    """Waits by blocking the thread."""

    async def either(self, blocking: Callable[[], T], awaiting: Callable[[], Awaitable[T]]) -> T:
        return blocking()

    async def until(self, *futures: Future[Any], timeout: float | None = None) -> None:
        asleep = threading.Lock()  # Several times cheaper than an event.
        asleep.acquire()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # Another future was first.
                asleep.release()

        for future in futures:
            future.add_done_callback(wake)
        asleep.acquire(timeout=-1 if timeout is None else min(max(timeout, 0), threading.TIMEOUT_MAX))

    def start(self, job: Job[Any], *, must_run: bool = False) -> None:
        job.start(must_run=must_run)

    def job(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Job[T]:
        return Job(lambda: complete(work()))

    async def _run_here(self, job: Job[Any]) -> bool:
        if not job.is_async:
            job.run()
        return not job.is_async


class _Awaiting(Waiter):
    """Waits by suspending the task."""

    async def either(self, blocking: Callable[[], T], awaiting: Callable[[], Awaitable[T]]) -> T:
        return await awaiting()

    async def until(self, *futures: Future[Any], timeout: float | None = None) -> None:
        import asyncio

        loop = asyncio.get_running_loop()
        woken = loop.create_future()

        def resume() -> None:
            if not woken.done():
                woken.set_result(None)

        def wake(_: object) -> None:
            if running_loop() is loop:
                resume()
                return
            with suppress(RuntimeError):  # The waiter and its loop are long gone.
                loop.call_soon_threadsafe(resume)

        for future in futures:
            future.add_done_callback(wake)
        timer = None if timeout is None else loop.call_later(timeout, resume)
        try:
            await woken
        finally:
            if timer is not None:
                timer.cancel()

    def start(self, job: Job[Any], *, must_run: bool = False) -> None:
        job.start(running_loop(), must_run=must_run)

    def job(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Job[T]:
        async def awaited() -> T:
            return await work()

        return Job(awaited)

    async def _run_here(self, job: Job[Any]) -> bool:
        if job.is_async:
            await job.arun()
        return job.is_async


BLOCKING: Waiter = _Blocking()
AWAITING: Waiter = _Awaiting()


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end with no event loop. It must wait only through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    coroutine.close()
    raise RuntimeError("Code that serves sync callers awaited an event loop. Wait through the call instead.")
