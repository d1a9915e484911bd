"""The last step of the call path: running the action's function, and telling how that ended."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from portact.calls.containers import SCALARS
from portact.calls.exceptions import members, message_for, note_missing_deps
from portact.calls.lazy import Awaiter, await_here
from portact.calls.outcomes import may_have_taken_effect
from portact.calls.output import ActionOutput, FailedOutput, presented
from portact.calls.results import finished, is_finished
from portact.calls.spec import ActionSpec
from portact.calls.truncation import Presenter
from portact.concurrency.cancel_scope import active_scope
from portact.concurrency.job import Job, running_loop
from portact.concurrency.waiting import AWAITING, Waiter, complete
from portact.errors import ActionError
from portact.frameworks import is_control_flow
from portact.log import logger
from portact.run.journal import Suspended
from portact.run.run import active_run
from portact.types.records import CallOutcome

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_enclosing: ContextVar[Execution | None] = ContextVar("portact_execution", default=None)


class Execution:
    """One try of an action's function. Its caller may give up, while the function runs on in its thread.

    Args:
        lacks_deps: The function takes an `ActionContext`, and the caller gave no `deps` for it.
    """

    _callers_loop: AbstractEventLoop | None = None
    _awaited: Job[Any] | None = None
    _is_cancelled = False

    def __init__(
        self,
        action: ActionSpec,
        function: Callable[[], Any],
        is_async: bool,
        presenter: Presenter,
        *,
        lacks_deps: bool = False,
    ) -> None:
        self.job: Job[ActionOutput] = Job(self._await if is_async else self._call)
        self._action, self._function, self._presenter = action, function, presenter
        self._cancel_scope = active_scope()
        self._inner: list[Execution] = []
        self._saw_unknown = False
        self._lacks_deps = lacks_deps
        self.has_started = False

    @property
    def outcome(self) -> CallOutcome:
        """Whether the function took effect. While it runs, that is unknown."""
        future = self.job.future
        if not self.has_started:
            return "not_done"
        if not future.done():
            return "unknown"
        if (error := future.exception()) is not None:
            # An `Exception` gets here only if it is a framework's control flow, such as a pause.
            return "not_done" if isinstance(error, Exception | Suspended) else "unknown"
        if future.result().ok:
            return "done"
        return "unknown" if future.result().is_unknown else "not_done"

    async def run(self, wait: Waiter) -> ActionOutput:
        """Run the function. Cancelling the scope around the call cancels an async one."""
        if wait is AWAITING:
            self._callers_loop = running_loop()
        try:
            if (scope := self._cancel_scope) is None:
                await wait.run(self.job)
            else:
                with scope.on_cancel(self._cancel):
                    await wait.run(self.job)
                if self.job.future.exception() is not None:
                    scope.check()
        except BaseException:
            self._cancel()
            raise
        return self.job.future.result()

    def _call(self) -> ActionOutput:
        token = _enclosing.set(self._start())
        try:
            value = self._function()
            if type(value) is CoroutineType:
                value = complete(self._block_on(value))
            if type(value) not in SCALARS:
                value = complete(self._finished(value, self._block_on))
            return self._returned(value)
        except BaseException as error:
            return self._raised(error, is_cancelling=self._is_cancelled)
        finally:
            _enclosing.reset(token)

    async def _await(self) -> ActionOutput:
        token = _enclosing.set(self._start())
        try:
            value = await self._function()
            if type(value) not in SCALARS:
                value = await self._finished(value, await_here)
            return self._returned(value)
        except BaseException as error:
            return self._raised(error, is_cancelling=self._is_cancelled or _is_task_cancelling())
        finally:
            _enclosing.reset(token)

    async def _finished(self, value: Any, awaiter: Awaiter) -> Any:
        try:
            return await finished(value, self._action.name, awaiter)
        except Exception as error:
            # The function has returned, so its side effect may be over, whatever reading its value raises.
            self._saw_unknown |= not isinstance(error, ActionError)
            raise

    async def _block_on(self, awaitable: Awaitable[Any]) -> Any:
        """Wait in this thread for `awaitable`. It runs on the caller's event loop, where its clients live."""
        job: Job[Any] = Job(partial(await_here, awaitable))
        self._awaited = job
        loop = self._callers_loop
        if self._is_cancelled:
            job.cancel()
        job.start(loop if loop is not None and loop.is_running() else None)
        try:
            return job.future.result()
        finally:
            job.cancel()

    def _cancel(self) -> None:
        self._is_cancelled = True
        self.job.cancel()
        if self._awaited is not None:
            self._awaited.cancel()

    def _start(self) -> Execution:
        # Marked first: whoever sees the scope cancelled and this unmarked can be sure that it never runs.
        self.has_started = True
        try:
            if self._cancel_scope is not None:
                self._cancel_scope.check()
        except BaseException:
            self.has_started = False
            raise
        if not self._action.read_only and (outer := _enclosing.get()) is not None:
            outer._inner.append(self)
        return self

    def _returned(self, value: Any) -> ActionOutput:
        output = presented(value, self._action.name, self._presenter)
        if not output.ok and not output.is_unknown and self._inner_is_unknown():
            return presented(unknown(self._action, output.output_value), self._action.name, self._presenter)
        return output

    def _raised(self, error: BaseException, *, is_cancelling: bool) -> ActionOutput:
        was_given_up = self._cancel_scope is not None and self._cancel_scope.cancelled
        raise_interruption(error, is_cancelling=is_cancelling or was_given_up)
        if self._lacks_deps:
            note_missing_deps(error)
        output = failure_from(self._action, error, is_unknown=was_given_up or self._inner_is_unknown())
        return presented(output, self._action.name, self._presenter)

    def _inner_is_unknown(self) -> bool:
        """Whether an action that this one called may have taken effect, with nobody able to tell."""
        if self._action.read_only:
            return False
        return self._saw_unknown or any(inner.outcome == "unknown" for inner in self._inner)


def output_for(action: ActionSpec, value: Any, presenter: Presenter) -> ActionOutput:
    """The output for what a sync function has returned to a caller that needed no `Execution`."""
    if is_finished(value):
        return presented(value, action.name, presenter)
    return Execution(action, lambda: value, False, presenter)._call()


def raise_interruption(error: BaseException, *, is_cancelling: bool) -> None:
    """Raise what ends more than this call, such as `KeyboardInterrupt`, also out of a group.

    A `CancelledError` does so only if `is_cancelling`. Otherwise it came from something that the function
    waited for, and is a failure of the call like any other.
    """
    for member in members(error):
        if not isinstance(member, Exception) and (is_cancelling or not _is_cancellation(member)):
            raise member


def _is_cancellation(error: BaseException) -> bool:
    """Whether `error` is the `CancelledError` of `asyncio` or of `concurrent.futures`."""
    return any(cls.__name__ == "CancelledError" for cls in type(error).__mro__)


def _is_task_cancelling() -> bool:
    import asyncio

    task = asyncio.current_task() if running_loop() is not None else None
    return task is None or task.cancelling() > 0


def note_unknown_outcome() -> None:
    """Tell the action around the calling code, if any, that a call with no `Execution` ended as unknown."""
    if (outer := _enclosing.get()) is not None:
        outer._saw_unknown = True


def failure_from(
    action: ActionSpec, error: BaseException, *, has_started: bool = True, is_unknown: bool = False
) -> FailedOutput:
    """The failure that a model reads for an exception. Control flow and a guardrail's are raised again.

    Args:
        has_started: The exception came from the action's function, so it may have taken effect.
        is_unknown: The outcome is unknown, whatever the exception is.
    """
    run, errors = active_run(), members(error)
    for member in errors:  # A framework does not know its own exception inside a group.
        is_blocked = run is not None and run.is_blocked_by(member)
        if is_blocked or (not isinstance(member, ActionError) and is_control_flow(member)):
            raise member
    if run is not None and run.is_blocked_by(error):
        raise error
    if unexpected := [member for member in errors if not isinstance(member, ActionError)]:
        logger.error("Action %r raised %s", action.name, type(unexpected[0]).__name__, exc_info=error)
    message = message_for(error, action.name, is_masked=action.mask_errors)
    is_unknown = is_unknown or any(map(_is_cancellation, errors))
    if has_started and not action.read_only and (is_unknown or may_have_taken_effect(error)):
        return unknown(action, message, error)
    return FailedOutput(action.name, message, error=error)


def unknown(action: ActionSpec, message: Any, error: BaseException | None = None) -> FailedOutput:
    """The failure that tells a model that the call may have taken effect."""
    advice = "It is safe to call it again." if action.idempotent else "Do not call it again."
    text = f"{str(message).removesuffix('.')}. Its outcome is unknown: it may have taken effect. {advice}"
    return FailedOutput(action.name, text, error=error, is_unknown=True)
