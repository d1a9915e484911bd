"""One run of a real agent, told what to call."""

from __future__ import annotations

import atexit
from collections.abc import Iterable
from functools import cache
from typing import Any

from portact.core.action import BaseAction
from portact.core.job import block_on
from portact.testing.harness import Harness
from portact.testing.script import Reply, Request, say
from portact.testing.server import ScriptedModel

_ANSWER = "All done."


class Trial:
    """Runs a harness's agent, through its sync or its async entry. One trial runs at a time in a process."""

    def __init__(self, harness: Harness, *, is_async: bool = False) -> None:
        self.harness = harness
        self.is_async = is_async
        self.model = _shared_model()

    def run(self, actions: Iterable[BaseAction], *replies: Reply, **options: Any) -> Request:
        """Play `replies`, then an answer, which the agent must reach. Returns the model's last request."""
        self.model.play([*replies, say(_ANSWER)])
        agent, query = self.harness.agent(actions, self.model.endpoint, **options), "Use the tools."
        # One lasting loop, since frameworks keep async connections from one agent to the next.
        answer = (
            block_on(self.harness.aask(agent, query)) if self.is_async else self.harness.ask(agent, query)
        )
        assert answer == _ANSWER, f"the run ended with {answer!r}"
        return self.model.requests[-1]


@cache
def _shared_model() -> ScriptedModel:
    """Frameworks cache a client for each address, and a new client costs more than a case."""
    model = ScriptedModel([say(_ANSWER)]).__enter__()
    atexit.register(model.__exit__)
    return model
