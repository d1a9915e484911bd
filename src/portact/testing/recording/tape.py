"""What stands between a block and the world: every agent, model request and tool call goes through it."""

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


class Tape:
    """Lets everything through. A recorder keeps what happens, and a player stands in for it."""

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        return await proceed()

    async def request(self, httpx: Any, asked: Entry, keys: set[str], send: Work, wait: Waiter) -> Any:
        return await send()

    async def tool(self, asked: Entry, work: Work, wait: Waiter) -> Any:
        return await work()

    def out_of_reach(self, library: str) -> None:
        """A model request is about to go through an HTTP library whose replies cannot be kept."""

    def fail(self, message: str) -> None:
        """The block does something that can be neither recorded nor replayed."""

    def notice(self, kind: str, thing: Any) -> None:
        """A step, a tool call or an artifact has been added to the run."""


current: ContextVar[Tape | None] = ContextVar("portact_tape", default=None)


def as_work(function: Callable[[], Any]) -> Work:
    async def work() -> Any:
        return function()

    return work
