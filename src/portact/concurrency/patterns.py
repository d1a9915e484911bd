"""Regular expressions that cannot outlast a deadline.

Python's `re` can backtrack for hours on a short text, and no other thread runs meanwhile. The `regex` package
reads the same syntax, takes a time-out and releases the GIL. It is imported at the first use.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from portact.concurrency.cancel_scope import active_scope, check_cancelled, time_left
from portact.concurrency.greenlets import on_system_thread
from portact.concurrency.job import Job
from portact.concurrency.waiting import BLOCKING, Waiter, complete
from portact.errors import ActionError

MAX_SECONDS = 1.0
"""The CPU time for all the searches of one call's arguments, or for one route's search."""

# A short text is first searched in the caller's thread, for a moment. Nearly all searches end there.
_SHORT_TEXT = 10_000
_QUICK_SECONDS = 0.002
_FREE_SECONDS = 0.0001  # Such a search is not counted, so that a long list of easy values passes.

_FLAG_NAMES = ("ASCII", "IGNORECASE", "MULTILINE", "DOTALL", "VERBOSE")
# An escape, a comment, a set or a count. Or else a brace, which is plain text to `re`.
_TOKEN = r"\\N\{[^}]*\}|\\.|\(\?#[^)]*\)|(?P<set>\[\^?\]?(?:\\.|[^\]\\])*+\])|\{\d*,?\d*\}|(?P<brace>\{)"


class PatternTimeout(ActionError):
    """A text took too long to search for a pattern."""


@dataclass
class _Allowance:
    seconds: float


_allowance: ContextVar[_Allowance | None] = ContextVar("portact_pattern_time", default=None)


@contextmanager
def shared_time_limit() -> Iterator[None]:
    """Give all the searches in the block `MAX_SECONDS` together. Otherwise each has that much."""
    token = _allowance.set(_Allowance(MAX_SECONDS))
    try:
        yield
    finally:
        _allowance.reset(token)


class BoundedPattern:
    """A pattern of `re`. A search raises `PatternTimeout` after `MAX_SECONDS`, or `Stop` at a deadline."""

    def __init__(self, pattern: str | re.Pattern[str]) -> None:
        """Raises `re.error` if the pattern is invalid."""
        import regex

        original = re.compile(pattern)
        flags = regex.VERSION0
        for name in _FLAG_NAMES:  # The two packages number their flags differently.
            if original.flags & getattr(re, name):
                flags |= getattr(regex, name)
        self.text = original.pattern
        try:
            self._compiled = regex.compile(_without_extensions(original), flags)
        except regex.error as error:
            raise re.error(error.msg, self.text) from None

    def search(self, text: str) -> Any:
        """The first match in `text`, or `None`."""
        return complete(self.asearch(text, BLOCKING))

    async def asearch(self, text: str, wait: Waiter) -> Any:
        """`search`, for code that serves both kinds of caller. A slow search does not block an event loop."""
        if len(text) <= _SHORT_TEXT:
            started = time.thread_time()
            try:
                return self._compiled.search(text, concurrent=False, timeout=_QUICK_SECONDS)
            except TimeoutError:
                pass
            finally:
                self._spend(time.thread_time() - started)
        job: Job[tuple[Any, float]] = Job(partial(on_system_thread, self._slow_search(text)))
        wait.start(job)
        await wait.within(active_scope(), job.future)
        found, seconds = job.future.result()
        self._spend(seconds)
        if isinstance(found, TimeoutError):
            check_cancelled()
            raise self._timeout()
        return found

    def _slow_search(self, text: str) -> Any:
        """A function that gives the match or the `TimeoutError`, and the CPU time that it took."""
        allowance, left = _allowance.get(), time_left()
        limit = MAX_SECONDS if allowance is None else allowance.seconds
        if left is not None:
            limit = min(limit, left + 0.05)  # A little over, so that the run ends by its own deadline.

        def search() -> tuple[Any, float]:
            started = time.thread_time()
            try:
                found = self._compiled.search(text, concurrent=True, timeout=limit)
            except TimeoutError as error:
                found = error
            return found, time.thread_time() - started

        return search

    def _spend(self, seconds: float) -> None:
        if seconds <= _FREE_SECONDS:
            return
        check_cancelled()
        if (allowance := _allowance.get()) is not None:
            allowance.seconds -= seconds
            if allowance.seconds <= 0:
                raise self._timeout()

    def _timeout(self) -> PatternTimeout:
        return PatternTimeout(
            f"A text took too long to check against the pattern {self.text[:200]}. "
            "Send a shorter one that fits it."
        )


def _without_extensions(pattern: re.Pattern[str]) -> str:
    """The pattern, with what only `regex` gives a meaning escaped: `{id}` and `[[:alpha:]]`, for example."""

    def escape(token: re.Match[str]) -> str:
        if token["brace"]:
            return r"\{"
        if token["set"]:
            return "[" + re.sub(r"(\\.)|\[", lambda part: part[1] or r"\[", token[0][1:], flags=re.DOTALL)
        return token[0]

    comment = r"#[^\n]*|" if pattern.flags & re.VERBOSE else ""
    return re.sub(comment + _TOKEN, escape, pattern.pattern, flags=re.DOTALL)
