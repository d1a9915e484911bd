"""The user's own conditions on an answer. Weak models fail without raising."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from portact.agents.driver import Outcome
from portact.agents.result import Attempt, RunResult, conclude
from portact.core.action import BaseAction
from portact.core.job import Job
from portact.core.names import tool_name
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError


class Acceptance:
    def __init__(
        self, required: Iterable[str | BaseAction], accept: Callable[[RunResult], Any] | None
    ) -> None:
        tools = [required] if isinstance(required, str | BaseAction) else required or ()
        self._required = [str(getattr(tool, "name", getattr(tool, "__name__", tool))) for tool in tools]
        if accept is not None and not callable(accept):
            raise DefinitionError(f"accept is {accept!r}. Give a function of the RunResult.")
        self._accept = accept

    def __call__(self, run: Run, outcome: Outcome, wait: Waiter) -> Job[None] | None:
        succeeded = {call.name for call in run.tool_calls if call.status == "ok"}
        if missing := [name for name in self._required if not succeeded & {name, tool_name(name)}]:
            run.stop("rejected", f"the answer came with no successful call of {', '.join(missing)}")
            return None
        if (accept := self._accept) is None:
            return None

        async def judge() -> None:
            result = conclude(run, [Attempt(agent="agent")], outcome.output, outcome.native)
            try:
                accepted = await wait.call(accept, result)
            except Exception as error:
                run.refuse("rejected", error)
            if not accepted:
                run.refuse("rejected", "accept said no to the answer")

        return wait.job(judge)
