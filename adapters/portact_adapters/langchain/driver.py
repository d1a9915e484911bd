"""Runs a LangGraph graph over messages for the guard. `create_agent` builds such a graph too."""

from collections.abc import Iterator, Mapping
from contextlib import aclosing, closing
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import PIIMiddleware
from langchain.agents.structured_output import OutputToolBinding, ProviderStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphRecursionError
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command

from portact import DefinitionError, ResumeError
from portact.adapter import FrameworkDriver, Job, Message, Outcome, PendingApproval, Question, Run
from portact.adapter.runtime import BLOCKING, Waiter, complete, reachable
from portact.adapter.values import as_data
from portact.policies import Decision
from portact_adapters.langchain import interrupts
from portact_adapters.langchain.checkpoints import close_thread, read_thread, thread_of
from portact_adapters.langchain.invocation import Invocation, Resume
from portact_adapters.langchain.messages import from_native, to_native
from portact_adapters.langchain.modes import may_need_async, needs_sync
from portact_adapters.langchain.reporter import Reporter
from portact_adapters.langchain.result_hooks import has_result_hook


class LangGraphDriver(FrameworkDriver):
    """Runs a graph with `stream` for a sync caller and `astream` for an async one, if the graph allows."""

    agent_types = Pregel
    stop_reasons = {GraphRecursionError: "max_steps"}
    can_continue = True

    def __init__(self, graph: Pregel[Any]) -> None:
        super().__init__(graph)
        if "messages" not in graph.channels:
            raise DefinitionError(
                "The graph's state has no messages. Guard a function of the query that invokes the graph."
            )
        parts = list(reachable(graph))
        self._output_tools = {part.tool.name for part in parts if type(part) is OutputToolBinding}
        schemas = [part.schema for part in parts if type(part) in (OutputToolBinding, ProviderStrategy)]
        if schemas and isinstance(schemas[0], type) and all(each is schemas[0] for each in schemas):
            self.output_type = schemas[0]
        nodes = [part for part in parts if issubclass(type(part), ToolNode)]
        self._node_tools = {name: tool for node in nodes for name, tool in node.tools_by_name.items()}
        self._has_result_hook = any(map(has_result_hook, nodes))
        self._pii_rules = [
            part for part in parts if issubclass(type(part), PIIMiddleware) and part.apply_to_tool_results
        ]
        self._chat_models = [part for part in parts if issubclass(type(part), BaseChatModel)]
        self._needs_sync = any(map(needs_sync, parts))
        self._needs_async = any(map(may_need_async, parts))
        # Only the outer graph's checkpointer can be given an async side.
        self._has_inner_saver = not graph.checkpointer and any(
            issubclass(type(part), BaseCheckpointSaver) for part in parts
        )

    def runs_sync(self, run: Run, wait: Waiter) -> bool:
        # `astream` costs a sync caller an event loop, and a change of thread for each sync node.
        return self._needs_sync or (not self._needs_async and (wait is BLOCKING or self._has_inner_saver))

    def run(self, run: Run, question: Question) -> Outcome:
        invocation = self._invocation(run, question, is_async=False)
        with closing(invocation.graph.stream(**complete(invocation.start()))) as chunks:
            for chunk in chunks:
                invocation.reporter.on_chunk(*chunk)
        return complete(invocation.outcome())

    async def arun(self, run: Run, question: Question) -> Outcome:
        invocation = self._invocation(run, question, is_async=True)
        async with aclosing(invocation.graph.astream(**await invocation.start())) as chunks:
            async for chunk in chunks:
                invocation.reporter.on_chunk(*chunk)
        return await invocation.outcome()

    def action_named(self, name: str) -> Any:
        """Only a `ToolNode` runs its wrappers, so with one the model is asked to call the tool again."""
        if self._has_result_hook:
            return None
        actions = (getattr(tool, "action", None) for tool in self._node_tools.values())
        found = next((action for action in actions if getattr(action, "name", None) == name), None)
        return found or super().action_named(name)

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        if not self.agent.checkpointer:
            raise ResumeError("The graph has no checkpointer, so it cannot resume. Compile it with one.")
        return replace(
            question, resume=replace(paused.state, input=interrupts.command(paused.output, answer))
        )

    def save_pause(self, question: Question, paused: Any) -> tuple[Any, list[PendingApproval]] | None:
        resume: Resume = paused.state
        if resume.checkpoints is None:
            return None
        asked = {each.id: as_data(each.value) for each in paused.output}
        questions = [one for each in asked.items() for one in interrupts.approvals(*each)]
        options = self.saved_options({"config": resume.config})
        state = {"asked": asked, "query": resume.query, "checkpoints": resume.checkpoints, **options}
        return state, questions or [PendingApproval(interrupts.BREAKPOINT, interrupts.BREAKPOINT, {})]

    def resume_saved(self, question: Question, saved: Any, answers: Mapping[str, Any]) -> Question:
        resume = Resume(saved["config"], saved["query"], saved["checkpoints"])
        values = {id: interrupts.resume_value(id, asked, answers) for id, asked in saved["asked"].items()}
        if values:
            return replace(question, resume=replace(resume, input=Command(resume=values)))
        answer = answers[interrupts.BREAKPOINT]
        is_approved = isinstance(answer, Decision) and answer.approved
        return replace(question, resume=replace(resume, is_refused=not is_approved))

    def saved_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        if (thread := thread_of(self.agent, options.get("config"))) is None:
            return {}
        return {"config": {"configurable": {"thread_id": as_data(thread["thread_id"])}}}

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        # With no reducer, a new input replaces the saved messages.
        if (thread := self._thread(question)) is None or isinstance(
            self.agent.channels["messages"], LastValue
        ):
            return None
        return Job(partial(read_thread, self.agent, thread))

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        if (thread := self._thread(question)) is None:
            return None
        return Job(partial(close_thread, self.agent, thread, question.query, answer))

    def from_message(self, message: Message) -> BaseMessage:
        return to_native(message)

    def to_messages(self, native: Any) -> Iterator[Message]:
        return map(from_native, convert_to_messages([native]))

    def _thread(self, question: Question) -> dict[str, Any] | None:
        return thread_of(self.agent, question.options.get("config")) if self.agent.checkpointer else None

    def _invocation(self, run: Run, question: Question, *, is_async: bool) -> Invocation:
        for model in self._chat_models if run.streaming else ():
            # With a `base_url`, `ChatOpenAI` asks for no token counts in a stream, and a graph takes no copy.
            if vars(model).get("stream_usage", False) is None:
                model.stream_usage = True
        reporter = Reporter(run, self._output_tools, self._node_tools)
        lends_saver = (
            run.journal is not None and self.agent.checkpointer is None and not self._has_inner_saver
        )
        return Invocation(
            self,
            run,
            question,
            reporter,
            is_async=is_async,
            lends_saver=lends_saver,
            pii_rules=self._pii_rules,
        )
