"""The seam through which tracing and recording see every agent, request and tool of the process."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from portact.agents.result import RunResult
    from portact.core.action import BaseAction
    from portact.core.call import Policy
    from portact.core.context import Origin
    from portact.core.metering import Reply
    from portact.core.output import ActionOutput
    from portact.core.records import Step, ToolCall
    from portact.core.run import Run

Ending = Callable[["Reply | None"], object]
"""Called once, when a request or a tool call ends or its run does. A request's reply is passed, if any."""

calling: ContextVar[str | None] = ContextVar("portact_calling", default=None)
"""What tells this tool call from a parallel one with the same arguments, where its `Origin` does not."""


class Watcher:
    """Unlike a listener, a watcher stands around the work, and so can set its context or replace it.

    Attributes:
        policies: They go around all others, for every action.
    """

    policies: tuple[Policy, ...] = ()

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        return await proceed()

    async def action(
        self, action: BaseAction, payload: Any, origin: Origin, proceed: Callable[[], Awaitable[ActionOutput]]
    ) -> ActionOutput:
        """Around the whole call path, so it also sees a call whose arguments are refused."""
        return await proceed()

    def request(self, step: Step, prompt: Any) -> Ending | None:
        return None

    def tool(self, run: Run, call: ToolCall) -> Ending | None:
        """A tool call was reported to `run`, by a driver or by the action itself."""
        return None


watchers: list[Watcher] = []
