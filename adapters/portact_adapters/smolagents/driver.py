"""Runs a smolagents agent for the guard."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from smolagents import ChatMessage, MessageRole, MultiStepAgent, RunResult
from smolagents.agent_types import AgentText
from smolagents.memory import ActionStep, AgentMemory, MemoryStep, TaskStep
from smolagents.utils import AgentGenerationError

from portact.adapter.driver import said
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.guard.driver import Driver, Outcome, Question
from portact.models.clients import prepare_clients
from portact.run.run import Run
from portact_adapters.smolagents.isolation import isolated

_DEFAULT_MAX_STEPS = 20


class SmolagentsDriver(Driver):
    def __init__(self, agent: MultiStepAgent) -> None:
        super().__init__(agent)
        prepare_clients(_tools(agent))  # Those of agents inside tools, which cannot be given a copy.

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, MultiStepAgent)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        return [turn for step in history for turn in _plain(step)]

    def _run(self, run: Run, question: Question) -> Outcome:
        agent = isolated(self.agent, run)
        agent.provide_final_answer = lambda task: run.refuse(
            "max_steps", "the agent reached its own max_steps"
        )
        if agent.max_steps == _DEFAULT_MAX_STEPS:
            agent.max_steps = max(agent.max_steps, run.limits.max_steps or 0)
        agent.memory.steps = [_Turn(turn) if isinstance(turn, Mapping) else turn for turn in question.history]
        result = _Result(copy.copy(agent.memory))
        agent.memory.get_full_steps = list
        try:
            bare = agent.run(
                question.query, **{**question.options, "reset": False, "return_full_result": True}
            )
        except AgentGenerationError as error:
            run.check()
            run.refuse("error", error.__cause__ or error)
        finally:
            vars(agent).pop("execute_tool_call", None)  # A cycle, which would keep every prompt in memory.
        output = bare.output
        vars(result).update({name: value for name, value in vars(bare).items() if name != "steps"})
        return Outcome(str(output) if isinstance(output, AgentText) else output, result)


class _Result(RunResult):
    """Its steps are written out when they are first read, as that copies every prompt of the run."""

    def __init__(self, memory: AgentMemory) -> None:
        self._memory = memory

    @cached_property
    def steps(self) -> list[dict[Any, Any]]:  # type: ignore[override]
        return self._memory.get_full_steps()


@dataclass
class _Turn(MemoryStep):
    turn: Mapping[str, Any]

    def to_messages(self, summary_mode: bool = False) -> list[ChatMessage]:
        (role, text), content = said(self.turn), self.turn.get("content")
        parts = content if isinstance(content, list) else [{"type": "text", "text": text}]
        return [ChatMessage(role=MessageRole(role), content=parts)] if content else []


def _tools(agent: MultiStepAgent) -> list[Any]:
    """`@tool` keeps the function on a class, where nobody would look for it."""
    own = [(tool, tool.forward) for tool in agent.tools.values()]
    return [own, *map(_tools, agent.managed_agents.values())]


def _plain(step: Any) -> list[Any]:
    if isinstance(step, TaskStep):
        return [{"role": "user", "content": step.task}]
    if isinstance(step, ActionStep) and step.is_final_answer:
        return [{"role": "assistant", "content": str(step.action_output or step.observations)}]
    return [] if isinstance(step, MemoryStep) else [step]
