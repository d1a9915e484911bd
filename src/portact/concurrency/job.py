"""`Job`: one piece of sync or async work. Its result is kept even if nobody waits for it any more."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from portact.concurrency.cancel_scope import CancelScope, active_scope, time_left
from portact.concurrency.hung import NoThread, hung_threads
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
        self._cancelled = self._holds_thread = False
        self._fallback: Hashable = None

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

    def start(self, loop: AbstractEventLoop | None = None, *, must_run: bool = False) -> None:
        """Start in the background, in the caller's context. Async work goes to `loop`, or to ours.

        If no thread can be started, the job fails with `NoThread`. With `must_run`, and for a fallback's
        work, it runs to its end in the caller's thread instead.
        """
        context, scope = copy_context(), active_scope()
        self._fallback = None if scope is None else scope.fallback
        try:
            self._start(loop, context, scope)
        except NoThread as error:
            self._release_thread()
            if not must_run and self._fallback is None:
                self.future.set_exception(error)
            elif not self.is_async:
                context.run(self.run)
            elif running_loop() is None:
                context.run(self._run_on_new_loop)
            else:
                self.future.set_exception(error)

    def cancel(self) -> None:
        """Cancel async work, from any thread. Sync work cannot be stopped, and its thread counts as hung."""
        if self._cancelled or self.future.done():
            return
        self._cancelled = True
        self._count_as_hung()
        if (task := self._task) is not None:
            with suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)
                workers.probe(task.get_loop(), self._fallback)

    def _start(self, loop: AbstractEventLoop | None, context: Context, scope: CancelScope | None) -> None:
        if not self.is_async:
            self._spawn(partial(context.run, self.run), scope)
            return
        chosen = loop or workers.loop()
        if chosen is not running_loop():
            chosen.call_soon_threadsafe(
                lambda: _tasks.add(chosen.create_task(self._as_task())), context=context
            )
        elif loop is not None:
            _tasks.add(loop.create_task(self._as_task(), context=context))
        else:
            # The caller is about to block the very loop that it asks to do the work.
            self._spawn(partial(context.run, self._run_on_new_loop), scope)

    def _spawn(self, work: Callable[[], object], scope: CancelScope | None) -> None:
        """Do `work` on a thread, which counts as hung from when `scope` is cancelled until the work ends."""

        def hold_thread() -> None:
            with nullcontext() if scope is None else scope.on_cancel(self._count_as_hung):
                work()
            self._release_thread()

        self._holds_thread = True
        workers.spawn(hold_thread)

    def _count_as_hung(self) -> None:
        if self._holds_thread and not self.future.done():
            hung_threads.add(self, self._fallback)
            if not self._holds_thread:  # The work ended just before it was counted.
                hung_threads.discard(self)

    def _release_thread(self) -> None:
        self._holds_thread = False
        hung_threads.discard(self)

    def _run_on_new_loop(self) -> None:
        import asyncio

        async def until_deadline() -> None:
            if (seconds := time_left()) is not None:
                asyncio.get_running_loop().call_later(seconds, self.cancel)
            await self._as_task()

        try:
            asyncio.run(until_deadline())
        except BaseException as error:  # Such as a loop that could not be made.
            if not self.future.done():
                self.future.set_exception(error)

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
    """Wait for `awaitable` from sync code and return its result, whether or not this thread runs a loop."""

    async def wait() -> Any:
        return await awaitable

    job: Job[T] = Job(wait)
    job.start()
    try:
        return job.future.result()
    finally:
        job.cancel()
