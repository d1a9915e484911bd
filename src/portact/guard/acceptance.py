"""The `required_tools` and `accept` options: the user's own conditions on an answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.attempt import build_result
from portact.guard.driver import Outcome
from portact.run.run import Run
from portact.schema.names import tool_name
from portact.tools.action import BaseAction
from portact.types.results import Attempt, RunResult


class Acceptance:
    """Rejects an answer that came without the required tools, or that `accept` says no to."""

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
        missing = [name for name in self._required if not succeeded & {name, tool_name(name)}]
        if missing:
            run.stop("rejected", f"the answer came with no successful call of {', '.join(missing)}")
            return None
        if (accept := self._accept) is None:
            return None

        async def ask_accept() -> None:
            try:
                is_accepted = await wait.call(accept, build_result(run, [Attempt(agent="agent")], outcome))
            except Exception as error:
                run.refuse("rejected", error)
            if not is_accepted:
                run.refuse("rejected", "accept said no to the answer")

        return wait.job(ask_accept)
