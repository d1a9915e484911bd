"""`Observer`: the hooks through which tracing and recording stand around agents and actions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from portact.calls.call import Policy, Proceed
from portact.calls.origin import Origin
from portact.calls.output import ActionOutput
from portact.calls.spec import ActionSpec
from portact.run.observers import RunObserver
from portact.run.run import Run
from portact.types.results import RunResult


class Observer(RunObserver):
    """Sees every agent and call of the process, once it is added to `observers`.

    Unlike a listener, it stands around the work, so it can set the work's context or replace it.

    Attributes:
        policies: They go around all other policies, for every action.
    """

    policies: tuple[Policy, ...] = ()

    async def agent(self, run: Run, proceed: Callable[[], Awaitable[RunResult]]) -> RunResult:
        """Stand around one request to an agent."""
        return await proceed()

    def substitute(self, action: ActionSpec, payload: Any) -> ActionSpec:
        """The action to call in place of `action`."""
        return action

    async def action(
        self, action: ActionSpec, payload: Any, origin: Origin, proceed: Proceed
    ) -> ActionOutput:
        """Stand around the whole call path, and so also around a call whose arguments are refused."""
        return await proceed()
