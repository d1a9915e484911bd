"""Runs a LangGraph graph over messages for the guard. `create_agent` builds one too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command

from portact.agents.driver import Driver, Outcome, Question
from portact.core.job import Job
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.clients import prepare_client, reachable
from portact_adapters.langchain.checkpoints import closing
from portact_adapters.langchain.invocation import Invocation
from portact_adapters.langchain.modes import is_sync_only

_ROLES = {"human": "user", "ai": "assistant", "system": "system"}


class LangGraphDriver(Driver):
    """Async where it can be, for sync callers too: only cancellation ends a request that hangs."""

    def __init__(self, graph: Pregel[Any]) -> None:
        super().__init__(graph)
        if "messages" not in graph.channels:
            raise DefinitionError(
                "The graph's state has no messages. Guard a function of the query that invokes the graph."
            )
        parts = list(reachable(graph))
        for part in parts:
            prepare_client(part)
        self._is_sync = any(map(is_sync_only, parts))
        self._tool_names = {name for p in parts if issubclass(type(p), ToolNode) for name in p.tools_by_name}

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, Pregel)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        if self.agent.checkpointer and not {**(self.agent.config or {}), **_config(question)}.get(
            "configurable"
        ):
            raise DefinitionError(
                'The graph has a checkpointer. Pass run(..., config={"configurable": {"thread_id": ...}}).'
            )
        invocation = Invocation(self.agent, run, question, self._tool_names)
        return Job(invocation.run if self._is_sync else invocation.arun)

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        if not self.agent.checkpointer:
            raise DefinitionError("The graph has no checkpointer, so it cannot resume. Compile it with one.")
        if isinstance(answer, Command):
            command: Command[Any] | None = answer
        elif not paused.output:  # A breakpoint, which asks nothing.
            if answer is False:
                raise DefinitionError(
                    "A breakpoint cannot be refused. Resume it with no answer, or not at all."
                )
            command = None
        elif isinstance(answer, bool):
            command = Command(resume={each.id: _verdict(each.value, answer) for each in paused.output})
        elif answer is None:
            raise DefinitionError("The graph asked a question. Pass the answer to resume().")
        else:
            command = Command(resume=answer)
        return replace(question, options={**question.options, "input": command})

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        if not self.agent.checkpointer:
            return None
        return closing(self.agent, _config(question), question.query, answer, self._is_sync)

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        turns = []
        for message in history:
            if isinstance(message, tuple):
                turns.append({"role": _ROLES.get(message[0], message[0]), "content": message[1]})
            elif not isinstance(message, BaseMessage):
                turns.append(message)
            elif message.type in _ROLES and message.text:
                turns.append({"role": _ROLES[message.type], "content": str(message.text)})
        return turns


def _config(question: Question) -> Any:
    return question.options.get("config") or {}


def _verdict(asked: Any, approved: bool) -> Any:
    """`HumanInTheLoopMiddleware` wants a decision for each call."""
    if isinstance(asked, dict) and "action_requests" in asked:
        return {
            "decisions": [{"type": "approve" if approved else "reject"} for _ in asked["action_requests"]]
        }
    return approved
