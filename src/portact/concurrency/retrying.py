"""Retries of actions and model requests, with jittered backoff. None starts after a deadline or a stop."""

from __future__ import annotations

import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, wait_exponential, wait_random

from portact.concurrency.cancel_scope import time_left
from portact.concurrency.waiting import Waiter
from portact.errors import ModelError, causes_of

T = TypeVar("T")

_BACKOFF = wait_exponential(multiplier=0.2, max=10) + wait_random(0, 0.2)
_LONGEST_WAIT = 60.0
_TRANSIENT_STATUSES = (408, 409, 429)
_LONGEST_BODY = 20_000
# Gemini asks for its delay in the body, in a `RetryInfo`. Clients quote that as JSON or as a Python dict.
_RETRY_DELAY = re.compile(r"""retryDelay\W{1,8}(\d{1,9}(?:\.\d{1,9})?)s""")
# These are codes. The message is no guide: Gemini's limit for a minute has the words of OpenAI's spent quota.
_SPENT_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit_reached|quotaId\W{1,8}\w{0,80}PerDay")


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
    if is_quota_spent(outcome):
        return False
    status = getattr(outcome, "status_code", None) or getattr(_response(outcome), "status_code", None)
    if isinstance(status, int):
        return status in _TRANSIENT_STATUSES or status >= 500
    return any("Connection" in cls.__name__ or "Timeout" in cls.__name__ for cls in type(outcome).__mro__)


def is_quota_spent(error: BaseException) -> bool:
    """Whether a provider says that the credit, or the day's quota, is used up. No short wait helps then."""
    if isinstance(error, ModelError):
        return error.is_quota_spent
    return _SPENT_QUOTA.search(_details(error)) is not None


def retry_after(error: BaseException | None) -> float:
    """The seconds that a provider asked us to wait before a retry, or 0."""
    if error is None:
        return 0.0
    if isinstance(error, ModelError):
        return error.retry_after
    for headers in (
        getattr(error, "litellm_response_headers", None),
        getattr(_response(error), "headers", None),
    ):
        if not headers:
            continue
        with suppress(TypeError, ValueError):
            return float(headers.get("retry-after-ms")) / 1000
        with suppress(TypeError, ValueError):
            return float(headers.get("retry-after"))
        with suppress(TypeError, ValueError):
            return parsedate_to_datetime(headers.get("retry-after")).timestamp() - time.time()
    delay = _RETRY_DELAY.search(_details(error))
    return float(delay[1]) if delay else 0.0


def _response(error: object) -> object:
    return getattr(error, "response", None)


def _details(error: BaseException) -> str:
    """All that a provider said. LiteLLM's error has only the message, and its cause has the rest."""
    texts = []
    for cause in causes_of(error):
        if isinstance(cause, ModelError):  # An earlier request's, in whose handler this one was made.
            break
        with suppress(Exception):  # An action's exception may have a `__str__` that fails.
            texts += [str(cause)[:_LONGEST_BODY], str(getattr(cause, "body", ""))[:_LONGEST_BODY]]
    return "\n".join(texts)
