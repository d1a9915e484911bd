"""Retries of actions and model requests, with jittered backoff. None starts after a deadline or a stop."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, wait_exponential, wait_random

from portact.concurrency.cancel_scope import time_left
from portact.concurrency.waiting import Waiter
from portact.errors import ModelError

T = TypeVar("T")

_BACKOFF = wait_exponential(multiplier=0.2, max=10) + wait_random(0, 0.2)
_LONGEST_WAIT = 60.0
_TRANSIENT_STATUSES = (408, 409, 429)


async def retrying(
    attempt: Callable[[], Awaitable[T]],
    retries: int,
    wait: Waiter,
    worth_retrying: Callable[[T | BaseException], bool],
) -> T:
    """Call `attempt` until it is not worth retrying, and return or raise what it last gave.

    A wait that would pass the deadline is not begun.
    """

    def again(state: RetryCallState) -> bool:
        assert state.outcome is not None
        return worth_retrying(state.outcome.exception() or state.outcome.result())

    def delay(state: RetryCallState) -> float:
        assert state.outcome is not None
        # An action's failure is a result, which keeps its exception.
        error = state.outcome.exception() or getattr(state.outcome.result(), "error", None)
        return max(_BACKOFF(state), retry_after(error))

    def exhausted(state: RetryCallState) -> bool:
        left = time_left()
        longest = _LONGEST_WAIT if left is None else left
        return state.attempt_number > retries or state.upcoming_sleep > longest

    async def once() -> T:
        return await attempt()

    def last(state: RetryCallState) -> T:
        assert state.outcome is not None
        result: T = state.outcome.result()
        return result

    policy = AsyncRetrying(wait.sleep, stop=exhausted, wait=delay, retry=again, retry_error_callback=last)
    return await policy(once)


def is_transient(outcome: object) -> bool:
    """Whether a model request failed in a way that may pass. Model clients share no exception class."""
    if not isinstance(outcome, Exception):
        return False
    status = getattr(outcome, "status_code", None) or getattr(_response(outcome), "status_code", None)
    if isinstance(status, int):
        return status in _TRANSIENT_STATUSES or status >= 500
    return any("Connection" in cls.__name__ or "Timeout" in cls.__name__ for cls in type(outcome).__mro__)


def _response(error: object) -> object:
    return getattr(error, "response", None)


def retry_after(error: BaseException | None) -> float:
    """The seconds that a provider asked us to wait before a retry, or 0."""
    if isinstance(error, ModelError):
        return error.retry_after
    for headers in (
        getattr(error, "litellm_response_headers", None),
        getattr(_response(error), "headers", None),
    ):
        value = headers.get("retry-after") if headers else None
        if value:
            with suppress(ValueError):
                return float(value)
            with suppress(ValueError):
                return parsedate_to_datetime(value).timestamp() - time.time()
    return 0.0
