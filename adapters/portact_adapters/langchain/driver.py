"""Runs a LangGraph graph over messages for the guard. `create_agent` builds one too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain.agents.structured_output import OutputToolBinding
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel
from langgraph.types import Command

from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.models.clients import prepare_client, reachable
from portact.run.run import Run
from portact_adapters.langchain.checkpoints import closing, fenced
from portact_adapters.langchain.invocation import Invocation
from portact_adapters.langchain.modes import must_be_sync

_ROLES = {"human": "user", "ai": "assistant", "system": "system"}


class LangGraphDriver(Driver):
    def __init__(self, graph: Pregel[Any]) -> None:
        super().__init__(graph)
        if "messages" not in graph.channels:
            raise DefinitionError(
                "The graph's state has no messages. Guard a function of the query that invokes the graph."
            )
        parts = list(reachable(graph))
        for part in parts:
            prepare_client(part)
        self._must_be_sync = must_be_sync(parts)
        self._outputs = {part.tool.name for part in parts if type(part) is OutputToolBinding}

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, Pregel)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        config = question.options.get("config")
        if self.agent.checkpointer and self._thread(question) is None:
            config = merge_configs(config, {"configurable": {"thread_id": str(uuid4())}})
        invocation = Invocation(fenced(self.agent, run), run, question, config, self._outputs)
        is_sync = self._must_be_sync
        return Job(invocation.run if is_sync else invocation.arun)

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
        options = {**question.options, "input": command, "config": paused.native.config}
        return replace(question, options=options)

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        if not self.agent.checkpointer or (thread := self._thread(question)) is None:
            return None
        return closing(self.agent, thread, question.query, answer, self._must_be_sync)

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

    def _thread(self, question: Question) -> dict[str, Any] | None:
        """The settings that name the caller's thread, if the run or the graph itself was given one."""
        configs = (self.agent.config or {}, question.options.get("config") or {})
        settings = {key: value for each in configs for key, value in each.get("configurable", {}).items()}
        return settings if "thread_id" in settings else None


def _verdict(asked: Any, approved: bool) -> Any:
    """`HumanInTheLoopMiddleware` wants a decision for each call."""
    if isinstance(asked, dict) and "action_requests" in asked:
        return {
            "decisions": [{"type": "approve" if approved else "reject"} for _ in asked["action_requests"]]
        }
    return approved
