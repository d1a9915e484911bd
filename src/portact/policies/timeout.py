"""The `timeout` option: a deadline for each try of a call.

The deadline of a whole run, which is the guard's `timeout`, is enforced in `guard/attempt.py`.
"""

from __future__ import annotations

from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput


class Timeout:
    """Gives up a try after `seconds`, and cancels all that it started."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        output = await call.proceed_within(self._seconds, proceed)
        if output is not None:
            return output
        error = TimeoutError(f"timed out after {self._seconds:g} s")
        message = f"{call.action.name} {error}."
        if call.action.read_only or not call.has_started:
            return call.failure(message, error)
        return call.unknown(message, error)
