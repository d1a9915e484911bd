"""`Job`: one piece of sync or async work. Its result is kept even if nobody waits for it any more."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from portact.concurrency.workers import workers

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

T = TypeVar("T")

# A loop holds its tasks weakly, and an abandoned task must still get to clean up.
_tasks: set[Task[None]] = set()


def is_async(function: Any) -> bool:
    """Whether `function` is an async function, or an object whose `__call__` is one."""
    while type(function) is partial:
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def running_loop() -> AbstractEventLoop | None:
    """The event loop that runs in this thread, if any. Asking does not import asyncio."""
    if (asyncio := sys.modules.get("asyncio")) is not None:
        with suppress(RuntimeError):
            loop: AbstractEventLoop = asyncio.get_running_loop()
            return loop
    return None


class Job(Generic[T]):
    """Runs `function` once. Whatever it returns or raises, cancellation included, ends in `future`."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.future: Future[T] = Future()
        self.is_async = is_async(function)
        self._function = function
        self._task: Task[None] | None = None
        self._cancelled = False

    def run(self) -> None:
        """Do sync work in this thread."""
        try:
            result = self._function()
            if inspect.iscoroutine(result):  # A lambda or a decorator stood in front of an async function.
                result = block_on(result)
        except BaseException as error:
            self.future.set_exception(error)
        else:
            self.future.set_result(result)

    async def arun(self) -> None:
        """Do async work in this task."""
        try:
            result = await self._function()
        except BaseException as error:
            self.future.set_exception(error)
        else:
            self.future.set_result(result)

    def start(self, loop: AbstractEventLoop | None = None) -> None:
        """Start in the background, in the caller's context. Async work goes to `loop`, or to ours."""
        context = copy_context()
        if not self.is_async:
            workers.spawn(lambda: context.run(self.run))
            return
        import asyncio

        chosen = loop or workers.loop()
        if chosen is not running_loop():
            chosen.call_soon_threadsafe(
                lambda: _tasks.add(chosen.create_task(self._as_task())), context=context
            )
        elif loop is not None:
            _tasks.add(loop.create_task(self._as_task(), context=context))
        else:
            # The caller is about to block the very loop that it asks to do the work.
            workers.spawn(lambda: context.run(asyncio.run, self._as_task()))

    def cancel(self) -> None:
        """Cancel async work, from any thread. Sync work cannot be stopped, and runs on."""
        if self._cancelled or self.future.done():
            return
        self._cancelled = True
        if (task := self._task) is not None:
            with suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)
                workers.probe(task.get_loop())

    async def _as_task(self) -> None:
        import asyncio

        self._task = task = asyncio.current_task()
        try:
            if self._cancelled:
                self.future.set_exception(asyncio.CancelledError())
            else:
                await self.arun()
        finally:
            self._task = None
            _tasks.discard(task)


def block_on(awaitable: Awaitable[T]) -> T:
    """The result of `awaitable`, for a sync caller, whether or not its thread runs a loop."""

    async def wait() -> Any:
        return await awaitable

    job: Job[T] = Job(wait)
    job.start()
    try:
        return job.future.result()
    finally:
        job.cancel()
