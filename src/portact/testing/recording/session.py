"""`Session`: the interface through which a block's agents, model requests and tool calls go."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from portact.concurrency.waiting import Waiter
    from portact.run.run import Run
    from portact.testing.recording.file import Entry
    from portact.types.results import RunResult

Work = Callable[[], Awaitable[Any]]


class Session:
    """The base of `Recorder` and `Player`. By itself it lets everything through, and keeps nothing."""

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        """Run an agent."""
        return await proceed()

    async def request(self, httpx: Any, request: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        """Get the HTTP response to a model request. `keys` are the secrets in its headers and its URL."""
        return await send()

    async def tool(self, call: Entry, work: Work, wait: Waiter) -> Any:
        """Get the result of a tool call."""
        return await work()

    def unsupported_client(self, library: str) -> None:
        """Report a model request through an HTTP library that cannot be intercepted."""

    def fail(self, message: str) -> None:
        """Fail the block, which does something that can be neither recorded nor replayed."""

    def add_to_run(self, kind: str, thing: Any) -> None:
        """Report that the run has another of its `"steps"`, `"calls"` or `"artifacts"`."""


current_session: ContextVar[Session | None] = ContextVar("portact_session", default=None)


def as_work(function: Callable[[], Any]) -> Work:
    """A sync function as an async one."""

    async def work() -> Any:
        return function()

    return work
