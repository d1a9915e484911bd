"""The last step of the call path: running the action's function, and telling how that ended."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from types import CoroutineType
from typing import Any

from portact.calls.outcomes import may_have_taken_effect
from portact.calls.output import ActionOutput, FailedOutput, presented
from portact.calls.spec import ActionSpec
from portact.calls.truncation import Presenter
from portact.concurrency.cancel_scope import active_scope
from portact.concurrency.job import Job, block_on
from portact.concurrency.waiting import Waiter
from portact.errors import ActionError
from portact.frameworks import is_control_flow
from portact.log import logger
from portact.run.journal import Suspended
from portact.run.run import active_run
from portact.types.records import CallOutcome

_enclosing: ContextVar[Execution | None] = ContextVar("portact_execution", default=None)


class Execution:
    """One try of an action's function. Its caller may give up, while the function runs on in its thread."""

    def __init__(
        self, action: ActionSpec, function: Callable[[], Any], is_async: bool, presenter: Presenter
    ) -> None:
        self.job: Job[ActionOutput] = Job(self._await if is_async else self._call)
        self._action, self._function, self._presenter = action, function, presenter
        self._cancel_scope = active_scope()
        self._inner: list[Execution] = []
        self._saw_unknown = False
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
        if (scope := self._cancel_scope) is None:
            await wait.run(self.job)
        else:
            with scope.on_cancel(self.job.cancel):
                await wait.run(self.job)
            if self.job.future.exception() is not None:
                scope.check()
        return self.job.future.result()

    def _call(self) -> ActionOutput:
        token = _enclosing.set(self._start())
        try:
            value = self._function()
            return self._returned(block_on(value) if type(value) is CoroutineType else value)
        except Exception as error:
            return self._raised(error)
        finally:
            _enclosing.reset(token)

    async def _await(self) -> ActionOutput:
        token = _enclosing.set(self._start())
        try:
            return self._returned(await self._function())
        except Exception as error:
            return self._raised(error)
        finally:
            _enclosing.reset(token)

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

    def _raised(self, error: Exception) -> ActionOutput:
        was_given_up = self._cancel_scope is not None and self._cancel_scope.cancelled
        output = failure_from(self._action, error, is_unknown=was_given_up or self._inner_is_unknown())
        return presented(output, self._action.name, self._presenter)

    def _inner_is_unknown(self) -> bool:
        """Whether an action that this one called may have taken effect, with nobody able to tell."""
        if self._action.read_only:
            return False
        return self._saw_unknown or any(inner.outcome == "unknown" for inner in self._inner)


def note_unknown_outcome() -> None:
    """Tell the action around the calling code, if any, that a call with no `Execution` ended as unknown."""
    if (outer := _enclosing.get()) is not None:
        outer._saw_unknown = True


def failure_from(
    action: ActionSpec, error: Exception, *, has_started: bool = True, is_unknown: bool = False
) -> FailedOutput:
    """The failure that a model reads for an exception. Control flow and a guardrail's are raised again.

    Args:
        has_started: The exception came from the action's function, so it may have taken effect.
        is_unknown: The outcome is unknown, whatever the exception is.
    """
    if (run := active_run()) is not None and run.is_blocked_by(error):
        raise error
    if isinstance(error, ActionError):
        message = str(error) or f"{action.name} failed."
    elif is_control_flow(error):
        raise error
    else:
        logger.error("Action %r raised %s", action.name, type(error).__name__, exc_info=error)
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
        if action.mask_errors:
            message = f"{action.name} failed with an internal error."
    if has_started and not action.read_only and (is_unknown or may_have_taken_effect(error)):
        return unknown(action, message, error)
    return FailedOutput(action.name, message, error=error)


def unknown(action: ActionSpec, message: Any, error: BaseException | None = None) -> FailedOutput:
    """The failure that tells a model that the call may have taken effect."""
    advice = "It is safe to call it again." if action.idempotent else "Do not call it again."
    text = f"{str(message).removesuffix('.')}. Its outcome is unknown: it may have taken effect. {advice}"
    return FailedOutput(action.name, text, error=error, is_unknown=True)
