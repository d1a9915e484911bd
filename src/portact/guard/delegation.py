"""An agent as an action, so that an agent of any framework can hand work to it."""

from __future__ import annotations

from typing import Any, Protocol

from portact.calls.context import ActionContext
from portact.calls.output import ActionOutput
from portact.errors import ActionError, PortactError
from portact.tools.action import BaseAction
from portact.types.results import RunResult


class _Answering(Protocol):
    def run(self, query: str, *, deps: Any = None) -> RunResult: ...
    async def arun(self, query: str, *, deps: Any = None) -> RunResult: ...


class AgentAction(BaseAction):
    """Hand a task to another agent."""

    _is_agent = True

    def __init__(self, agent: _Answering, name: str, description: str) -> None:
        super().__init__(name, description)
        self.agent = agent

    def execute(self, query: str, context: ActionContext | None = None) -> Any:
        """
        Args:
            query: The whole task, with every detail that it needs. The agent sees nothing else.
        """
        return self._answer(self.agent.run(query, deps=context and context.deps))

    async def _aexecute(self, query: str, context: ActionContext) -> Any:
        return self._answer(await self.agent.arun(query, deps=context.deps))

    def _answer(self, result: RunResult) -> Any:
        if result.status == "paused":
            raise ActionError(f"{self.name} needs a person's decision, and cannot ask for it from here.")
        if result.status == "failed":
            # A provider's message may quote a key, so only our own are passed on.
            cause = result.error if isinstance(result.error, PortactError) else type(result.error).__name__
            detail = "." if self.mask_errors else f": {cause}"
            raise ActionError(f"{self.name} gave no answer ({result.stop_reason}){detail}")
        if any(result.output is artifact for artifact in result.artifacts):
            return ActionOutput(self.name, result.output, artifact=True)
        return result.output
