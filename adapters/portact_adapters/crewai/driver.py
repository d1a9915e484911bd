"""Runs a CrewAI agent, or a crew, for the guard."""

import asyncio
from functools import partial
from typing import Any

from crewai import Agent, Crew
from crewai.utilities.llm_utils import create_llm

from portact import DefinitionError
from portact.adapter import FrameworkDriver, Job, Outcome, Question, Run
from portact.adapter.runtime import prepare_loop
from portact_adapters.crewai.reporter import AgentReporter, reporting_model


class CrewAIDriver(FrameworkDriver):
    """Runs a copy of the agent or crew for each request."""

    agent_types = (Agent, Crew)

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        if isinstance(agent, Crew) and "query" not in agent.fetch_inputs():
            raise DefinitionError("No task of the crew would see the query. Put {query} in a description.")

    @property
    def name(self) -> str:
        return str(getattr(self.agent, "role", None) or super().name)

    def run(self, run: Run, question: Question) -> Outcome:
        """Use a loop of its own, as CrewAI blocks its loop on memory, knowledge and structured output."""
        try:
            with AgentReporter(run).listening():
                result = asyncio.run(self._until_stopped(run, question))
        except SystemExit as error:
            if not str(error).startswith("Context length exceeded"):  # CrewAI exits the process over it.
                raise
            run.refuse("error", str(error))
        return Outcome(result.pydantic or getattr(result, "json_dict", None) or result.raw, result)

    async def _until_stopped(self, run: Run, question: Question) -> Any:
        """A stop ends the wait for CrewAI's threads, since with no deadline this is the caller's thread."""
        prepare_loop()
        job: Job[Any] = Job(partial(self._kick_off, run, question))
        job.start(asyncio.get_running_loop())
        with run.on_stop(job.cancel):
            return await asyncio.wrap_future(job.future)

    async def _kick_off(self, run: Run, question: Question) -> Any:
        history = self.native_history(question.history)
        if isinstance(self.agent, Agent):
            agent = self.agent.model_copy(update={"agent_executor": None})
            agent.tools = list(agent.tools or ())
            _report_to(run, agent)
            messages = [*history, {"role": "user", "content": question.query}]
            if agent.guardrail:  # `akickoff` crashes when a guardrail asks for another try.
                return await asyncio.to_thread(agent.kickoff, messages, **question.options)
            return await agent.akickoff(messages, **question.options)
        crew = self.agent.copy()
        for agent, original in zip(crew.agents, self.agent.agents, strict=True):
            agent.mcps, agent.apps = original.mcps, original.apps  # CrewAI's copy drops these.
        for holder in filter(None, (crew, crew.manager_agent, *crew.agents)):
            _report_to(run, holder)
        earlier = "\n".join(f"{turn['role']}: {turn['content']}" for turn in history)
        inputs = {"query": question.query, "history": earlier, **question.options.get("inputs", {})}
        return await crew.akickoff(**{**question.options, "inputs": inputs})


def _report_to(run: Run, holder: Any) -> None:
    """Make the models of an agent or crew report to `run`, and lift a default step limit to the run's."""
    for field in ("llm", "function_calling_llm", "manager_llm", "planning_llm"):
        if (model := vars(holder).get(field)) is not None:
            setattr(holder, field, reporting_model(create_llm(model), run))
    if getattr(holder, "max_iter", None) == Agent.model_fields["max_iter"].default:
        holder.max_iter = max(holder.max_iter, run.limits.max_steps or 0)
