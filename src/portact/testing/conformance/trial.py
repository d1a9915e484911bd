"""`Trial`: one run of a framework's real agent on a scripted model."""

from __future__ import annotations

import atexit
from collections.abc import Iterable
from functools import cache
from typing import Any

from portact.adapter.harness import Harness
from portact.concurrency.job import block_on
from portact.guard.safe_agent import SafeReactAgent
from portact.testing.script import Reply, Request, Script, say
from portact.testing.server import ScriptedModel
from portact.tools.action import BaseAction
from portact.types.results import RunResult

_QUERY = "Use the tools."
_ANSWER = "All done."


class Trial:
    """Runs a harness's agent, through its sync or its async entry. One trial runs at a time in a process."""

    def __init__(self, harness: Harness, *, is_async: bool = False) -> None:
        self.harness = harness
        self.is_async = is_async
        self.model = _shared_model()

    def run(self, actions: Iterable[BaseAction], *replies: Reply | Script, **options: Any) -> Request:
        """Play `replies`, then an answer, which the agent must reach. Returns the model's last request."""
        self.model.play([*replies, say(_ANSWER)])
        agent = self.harness.agent(actions, self.model.endpoint, **options)
        answer = (self.harness.aask_and_wait if self.is_async else self.harness.ask)(agent, _QUERY)
        assert answer == _ANSWER, f"the run ended with {answer!r}"
        return self.model.requests[-1]

    def guarded(
        self,
        actions: Iterable[BaseAction],
        *replies: Reply | Script,
        deps: Any = None,
        can_pause: bool = False,
    ) -> RunResult:
        """Play `replies`, then an answer, under a guard. With `can_pause`, the agent is built to pause."""
        self.model.play([*replies, say(_ANSWER)])
        pause_options = self.harness.pause_options() if can_pause else None
        agent_options, run_options = pause_options or ({}, {})
        agent = self.harness.agent(actions, self.model.endpoint, **agent_options)
        self._guard = guard = SafeReactAgent(agent, 10)
        if self.is_async:
            return block_on(guard.arun(_QUERY, deps=deps, **run_options))
        return guard.run(_QUERY, deps=deps, **run_options)

    def resumed(self, paused: RunResult, answer: Any) -> RunResult:
        """Carry on the run that `guarded` began."""
        guard = self._guard
        return block_on(guard.aresume(paused, answer)) if self.is_async else guard.resume(paused, answer)


@cache
def _shared_model() -> ScriptedModel:
    """The scripted model of all trials. A new one would need a new client, which costs more than a case."""
    model = ScriptedModel([say(_ANSWER)]).__enter__()
    atexit.register(model.__exit__)
    return model
