"""Runs a CrewAI agent, or a crew, for the guard."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from crewai import Agent, Crew
from crewai.utilities.llm_utils import create_llm

from portact.adapter.driver import said
from portact.concurrency.executors import prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.run.run import Run
from portact.types.records import StopReason
from portact_adapters.crewai.reporter import ToolReporter, reporting

_MODELS = ("llm", "function_calling_llm", "manager_llm", "planning_llm")


class CrewAIDriver(Driver):
    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        if isinstance(agent, Crew) and "query" not in agent.fetch_inputs():
            raise DefinitionError("No task of the crew would see the query. Put {query} in a description.")

    @property
    def name(self) -> str:
        return str(getattr(self.agent, "role", None) or super().name)

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, Agent | Crew)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        spoken = (said(turn) for turn in history if turn.get("role") != "tool")
        return [{"role": role, "content": text} for role, text in spoken if text]

    def _run(self, run: Run, question: Question) -> Outcome:
        """In a loop of its own, since CrewAI blocks its loop on memory, knowledge and structured output."""
        try:
            with ToolReporter(run).listening():
                result = asyncio.run(self._kick_off(run, question))
        except Exception as error:
            run.refuse(_reason(run), error)
        except SystemExit as error:
            if not str(error).startswith("Context length exceeded"):  # CrewAI exits the process over it.
                raise
            run.refuse("error", str(error))
        return Outcome(result.pydantic or getattr(result, "json_dict", None) or result.raw, result)

    async def _kick_off(self, run: Run, question: Question) -> Any:
        prepare_loop()
        history = self.plain_history(question.history)
        if isinstance(self.agent, Agent):
            messages = [*history, {"role": "user", "content": question.query}]
            return await _reporting_agent(self.agent, run).akickoff(messages, **question.options)
        earlier = "\n".join(f"{turn['role']}: {turn['content']}" for turn in history)
        inputs = {"query": question.query, "history": earlier, **question.options.get("inputs", {})}
        return await _reporting_crew(self.agent, run).akickoff(**{**question.options, "inputs": inputs})


def _reporting_agent(original: Agent, run: Run) -> Any:
    agent = original.model_copy(update={"tools": list(original.tools or ()), "agent_executor": None})
    _make_report(agent, run)
    return agent


def _reporting_crew(original: Crew, run: Run) -> Any:
    crew = original.copy()
    for agent, source in zip(crew.agents, original.agents, strict=True):
        agent.mcps, agent.apps = source.mcps, source.apps  # CrewAI's copy drops these.
    for holder in filter(None, (crew, crew.manager_agent, *crew.agents)):
        _make_report(holder, run)
    return crew


def _make_report(holder: Any, run: Run) -> None:
    for field in _MODELS:
        if (model := vars(holder).get(field)) is not None:
            setattr(holder, field, reporting(create_llm(model), run))
    if getattr(holder, "max_iter", None) == Agent.model_fields["max_iter"].default:
        holder.max_iter = max(holder.max_iter, run.limits.max_steps or 0)


def _reason(run: Run) -> StopReason:
    reply = run.last_reply
    if reply is not None and reply.truncated:
        return "truncated"
    return "empty_answer" if reply is not None and not reply.calls and not reply.text.strip() else "error"
