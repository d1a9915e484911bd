"""What stands between a block and the world: every agent, model request and tool call goes through it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from portact import RunResult
    from portact.core.run import Run
    from portact.core.waiting import Waiter
    from portact.testing.recording.file import Entry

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

    def notice(self, kind: str, thing: Any) -> None:
        """A step, a tool call or an artifact has been added to the run."""


current: ContextVar[Tape | None] = ContextVar("portact_tape", default=None)


class Detour(Protocol):
    def __call__(
        self,
        name: str,
        arguments: Any,
        work: Callable[[], Any],
        *,
        is_async: bool = False,
        call_id: str | None = None,
    ) -> Any:
        """Do `work`, which calls a tool, or give what it gave once. With `is_async`, both are awaited.

        `call_id` tells parallel calls with the same arguments apart. Without it, they go by their order.
        """


def as_work(function: Callable[[], Any]) -> Work:
    async def work() -> Any:
        return function()

    return work
