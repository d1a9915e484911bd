"""An agent as an action, so that an agent of any framework can hand work to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from portact.agents.result import RunResult
from portact.core.action import BaseAction
from portact.errors import ActionError

if TYPE_CHECKING:
    from portact.agents.base import Agent


class AgentAction(BaseAction):
    def __init__(self, agent: Agent, name: str, description: str) -> None:
        super().__init__(name, description)
        self.agent = agent

    def execute(self, query: str) -> Any:
        """
        Args:
            query: The whole task, with every detail that it needs. The agent sees nothing else.
        """
        return self._answer(self.agent.run(query))

    async def _aexecute(self, query: str) -> Any:
        return self._answer(await self.agent.arun(query))

    def _answer(self, result: RunResult) -> Any:
        if result.status == "paused":
            raise ActionError(f"{self.name} needs a person's decision, and cannot ask for it from here.")
        if result.status == "failed":
            cause = "" if self.mask_errors else f": {result.error}"
            raise ActionError(f"{self.name} gave no answer ({result.stop_reason}){cause}")
        return result.output
