"""The `with` blocks in which a driver reports one model request or one tool call to its run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from portact.types.records import Step, ToolCall
from portact.types.replies import Reply


class RequestReport:
    """A model request in progress. An exception that leaves its block reports the request as failed."""

    def __init__(self, step: Step, on_reply: Callable[[Step, Reply | None], None]) -> None:
        self.step = step
        self._on_reply = on_reply
        self._is_open = True

    def reply(self, reply: Reply | None) -> None:
        """Report the reply, or with `None` that the request failed. Only the first report counts."""
        if self._is_open:
            self._is_open = False
            self._on_reply(self.step, reply)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A cancelled request stays open. It may still be billed, so the run estimates it at its end.
        if isinstance(error, Exception):
            self.reply(None)


class ToolReport:
    """A tool call in progress. An exception that leaves its block reports a failure, or a pause."""

    def __init__(
        self,
        call: ToolCall,
        on_result: Callable[..., None],
        on_error: Callable[[ToolCall, Exception], None],
        on_pause: Callable[[ToolCall], None],
    ) -> None:
        self.call = call
        self._on_result, self._on_error, self._on_pause = on_result, on_error, on_pause
        self._is_open = True

    def result(self, result: Any, *, failed: bool = False) -> None:
        """Report what the tool gave the agent. `failed` is for an error that was returned, not raised."""
        if self._close():
            self._on_result(self.call, result, failed=failed)

    def error(self, error: Exception) -> None:
        """Report what the tool raised. A framework's pause is reported as one."""
        if self._close():
            self._on_error(self.call, error)

    def pause(self) -> None:
        """Report that the call waits for a person, and will start again."""
        if self._close():
            self._on_pause(self.call)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A cancelled call stays open, as nobody knows its outcome.
        if isinstance(error, Exception):
            self.error(error)

    def _close(self) -> bool:
        was_open, self._is_open = self._is_open, False
        return was_open
