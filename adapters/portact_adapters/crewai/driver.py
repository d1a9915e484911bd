"""Runs a CrewAI agent, or a crew, for the guard."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from crewai import Agent, Crew
from crewai.hooks.dispatch import InterceptionPoint, get_hooks, get_scoped_hooks
from crewai.utilities.llm_utils import create_llm

from portact import DefinitionError
from portact.adapter import FrameworkDriver, Job, Message, Outcome, Question, Run
from portact.adapter.runtime import prepare_loop
from portact_adapters.crewai.media import can_show, with_files
from portact_adapters.crewai.reporter import AgentReporter, reporting_model


class CrewAIDriver(FrameworkDriver):
    """Runs a copy of the agent or crew for each request.

    A crew cannot start in the middle of a task. After a pause it starts again, and the ledger answers the
    calls that it repeats.
    """

    agent_types = (Agent, Crew)

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        if isinstance(agent, Crew) and "query" not in agent.fetch_inputs():
            raise DefinitionError("No task of the crew would see the query. Put {query} in a description.")
        self.can_continue = isinstance(agent, Agent)
        if isinstance(agent, Crew) and agent.tasks:
            self.output_type = agent.tasks[-1].output_pydantic

    def check_question(self, question: Question) -> None:
        super().check_question(question)
        messages = [*map(Message.from_dict, self.plain_history(question.history)), *question.new_messages]
        files = [part for message in messages if message.role != "tool" for part in message.attachments]
        if not all(self.can_continue and can_show(self.agent.llm, part) for part in files):
            raise DefinitionError(
                f"CrewAI cannot show these files to the model of {self.name}. Give text alone."
            )
        if question.history and not self.can_continue and "history" not in self.agent.fetch_inputs():
            raise DefinitionError(
                "No task of the crew would see the history. Put {history} in a description."
            )

    def action_named(self, name: str) -> Any:
        """Only CrewAI runs the hooks that see a result, so with the user's own the model is asked again."""
        point = InterceptionPoint.POST_TOOL_CALL
        hooks = [*get_hooks(point), *get_scoped_hooks(point)]
        if any(not isinstance(getattr(hook, "__self__", None), AgentReporter) for hook in hooks):
            return None
        return super().action_named(name)

    def from_messages(self, messages: list[Message]) -> Iterable[Any]:
        """CrewAI takes the last user's message for the task, so a result's files are not put in one yet."""
        for message in messages:
            content = (
                with_files(message.text, message.attachments) if message.role == "tool" else message.content
            )
            yield {**message.to_dict(), "content": content}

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
        if isinstance(self.agent, Agent):
            agent = self.agent.model_copy(update={"agent_executor": None})
            agent.tools = list(agent.tools or ())
            _report_to(run, agent, talks_to_user=True)
            # CrewAI keeps only the text of the query's message, so its files go in a message before it.
            files = Message.with_media("user", "", question.media)
            query = Message("user", question.query)
            messages = self.native_history([*question.history, files, query, *question.progress])
            if agent.guardrail:  # `akickoff` crashes when a guardrail asks for another try.
                return await asyncio.to_thread(agent.kickoff, messages, **question.options)
            return await agent.akickoff(messages, **question.options)
        crew = self.agent.copy()
        for agent, original in zip(crew.agents, self.agent.agents, strict=True):
            agent.mcps, agent.apps = original.mcps, original.apps  # CrewAI's copy drops these.
        for holder in filter(None, (crew, crew.manager_agent, *crew.agents)):
            _report_to(run, holder, talks_to_user=False)  # A crew's agents write for each other.
        earlier = _as_text(map(Message.from_dict, question.history))
        task = question.query
        if question.progress:
            task += f"\n\nThese calls have been made for it already:\n{_as_text(question.progress)}"
        inputs = {"query": task, "history": earlier, **question.options.get("inputs", {})}
        return await crew.akickoff(**{**question.options, "inputs": inputs})


def _as_text(messages: Iterable[Message]) -> str:
    """Messages for a task's description, each after its role."""
    lines = []
    for message in messages:
        if message.text:
            lines.append(f"{message.role}: {message.text}")
        lines += [f"{message.role} called {call.name} with {call.arguments}" for call in message.calls]
    return "\n".join(lines)


def _report_to(run: Run, holder: Any, *, talks_to_user: bool) -> None:
    """Make the models of an agent or crew report to `run`, and lift a default step limit to the run's."""
    for field in ("llm", "function_calling_llm", "manager_llm", "planning_llm"):
        if (model := vars(holder).get(field)) is not None:
            is_for_user = talks_to_user and field == "llm"
            setattr(holder, field, reporting_model(create_llm(model), run, talks_to_user=is_for_user))
    if getattr(holder, "max_iter", None) == Agent.model_fields["max_iter"].default:
        holder.max_iter = max(holder.max_iter, run.limits.max_steps or 0)
