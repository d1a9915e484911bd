"""Runs a LangGraph graph over messages for the guard. `create_agent` builds such a graph too."""

from collections.abc import Iterator
from contextlib import aclosing, closing
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.structured_output import OutputToolBinding
from langchain_core.messages import HumanMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphRecursionError
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command

from portact import DefinitionError, ResumeError
from portact.adapter import Driver, FrameworkDriver, Job, Message, Outcome, Question, Run
from portact.adapter.runtime import BLOCKING, Waiter, prepare_client, reachable
from portact_adapters.langchain.checkpoints import close_thread, with_guarded_saver
from portact_adapters.langchain.reporter import Reporter
from portact_adapters.langchain.tool import ActionTool

_ROLES: dict[str, Any] = {"human": "user", "ai": "assistant", "system": "system"}


class LangGraphDriver(FrameworkDriver):
    """Runs a graph with `astream`, which can be cancelled, or with `stream` where that is needed."""

    agent_types = Pregel
    stop_reasons = {GraphRecursionError: "max_steps"}

    def __init__(self, graph: Pregel[Any]) -> None:
        Driver.__init__(self, graph)  # The walk below prepares the clients too.
        if "messages" not in graph.channels:
            raise DefinitionError(
                "The graph's state has no messages. Guard a function of the query that invokes the graph."
            )
        parts = list(reachable(graph))
        for part in parts:
            prepare_client(part)
        self._output_tools = {part.tool.name for part in parts if type(part) is OutputToolBinding}
        self._needs_sync = any(_wraps_only(part, "wrap", "awrap") for part in parts)
        self._needs_async = any(map(_may_need_async, parts))
        # Only the outer graph's checkpointer can be given an async side.
        self._has_inner_saver = not graph.checkpointer and any(
            issubclass(type(part), BaseCheckpointSaver) for part in parts
        )

    def runs_sync(self, run: Run, wait: Waiter) -> bool:
        stays_on_thread = wait is BLOCKING and run.time_left is None
        return self._needs_sync or (not self._needs_async and (stays_on_thread or self._has_inner_saver))

    def run(self, run: Run, question: Question) -> Outcome:
        graph, reporter, options = self._prepare(run, question)
        with closing(graph.stream(**options)) as chunks:
            for chunk in chunks:
                reporter.on_chunk(*chunk)
        return reporter.outcome()

    async def arun(self, run: Run, question: Question) -> Outcome:
        graph, reporter, options = self._prepare(run, question)
        async with aclosing(graph.astream(**options)) as chunks:
            async for chunk in chunks:
                reporter.on_chunk(*chunk)
        return reporter.outcome()

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        if not self.agent.checkpointer:
            raise ResumeError("The graph has no checkpointer, so it cannot resume. Compile it with one.")
        return replace(question, resume={"input": _command(paused.output, answer), "config": paused.state})

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        if not self.agent.checkpointer or (thread := self._thread(question.options)) is None:
            return None
        return Job(partial(close_thread, self.agent, thread, question.query, answer))

    def to_messages(self, native: Any) -> Iterator[Message]:
        for message in convert_to_messages([native]):
            if message.type in _ROLES:
                yield Message(_ROLES[message.type], str(message.text))

    def _prepare(self, run: Run, question: Question) -> tuple[Any, Reporter, dict[str, Any]]:
        """The graph, the reporter and the keywords of `stream` for one run."""
        messages = [*convert_to_messages(question.history), HumanMessage(question.query)]
        options = {"input": {"messages": messages}, "context": run.deps, **question.options}
        options |= question.resume or {}
        config = options.get("config")
        if self.agent.checkpointer and self._thread(options) is None:
            config = merge_configs(config, {"configurable": {"thread_id": str(uuid4())}})
        reporter = Reporter(run, self._output_tools, config)
        own: Any = {"callbacks": [reporter]}
        options["config"] = merge_configs(config, own) if config else own
        options["stream_mode"] = ["values", "updates", "messages"] if run.streaming else ["values", "updates"]

        def is_late() -> bool:  # A node may end long after the caller has moved on.
            return run.abandoned and run.parent is not None and run.parent.finished

        return with_guarded_saver(self.agent, is_late), reporter, options

    def _thread(self, options: Any) -> dict[str, Any] | None:
        """The settings that name the caller's thread, if the run or the graph itself was given one."""
        configs = (self.agent.config or {}, options.get("config") or {})
        settings = {key: value for each in configs for key, value in each.get("configurable", {}).items()}
        return settings if "thread_id" in settings else None


def _command(interrupts: list[Any], answer: Any) -> Any:
    """The input that resumes a graph. It names the interrupts, as the thread may wait for others by now."""
    if not interrupts and not isinstance(answer, Command):
        if answer is False:
            raise ResumeError("A breakpoint cannot be refused. Resume it with no answer, or not at all.")
        return None
    if answer is None:
        raise ResumeError("The graph asked a question. Pass the answer to resume().")
    if isinstance(answer, bool):
        return Command(resume={each.id: _verdict(each.value, answer) for each in interrupts})
    command = answer if isinstance(answer, Command) else Command(resume=answer)
    given, ids = command.resume, {each.id for each in interrupts}
    if given is None or (isinstance(given, dict) and given and given.keys() <= ids):
        return command
    if len(ids) != 1:
        raise ResumeError(f"The graph asked {len(ids)} questions. Give a dict of answers by interrupt id.")
    return replace(command, resume={ids.pop(): given})


def _verdict(asked: Any, approved: bool) -> Any:
    """`HumanInTheLoopMiddleware` wants a decision for each call."""
    if isinstance(asked, dict) and "action_requests" in asked:
        return {"decisions": [{"type": "approve" if approved else "reject"}] * len(asked["action_requests"])}
    return approved


def _may_need_async(part: Any) -> bool:
    """Whether `part` may fail under `stream`. `reachable` skips long lists, so they are read here."""
    kind = type(part)
    if issubclass(kind, Pregel):
        return any(_may_need_async(node.bound) for node in part.nodes.values())
    if issubclass(kind, ToolNode):
        return any(map(_may_need_async, part.tools_by_name.values()))
    if issubclass(kind, StructuredTool | Tool):
        return part.func is None
    if issubclass(kind, BaseTool):  # `_run` is abstract, so an async tool has one that only raises.
        return kind._arun not in (BaseTool._arun, ActionTool._arun)
    if issubclass(kind, BaseCheckpointSaver):
        return hasattr(part, "loop") or kind.get_tuple is BaseCheckpointSaver.get_tuple
    if issubclass(kind, Runnable):
        return "afunc" in vars(part) and vars(part).get("func") is None
    return _wraps_only(part, "awrap", "wrap")


def _wraps_only(part: Any, present: str, absent: str) -> bool:
    """Whether `part` is middleware that wraps calls in one mode, and not in the other."""
    if not issubclass(type(part), AgentMiddleware):
        return False
    own = {name for cls in type(part).__mro__ if cls is not AgentMiddleware for name in vars(cls)}
    return any(f"{present}_{of}_call" in own and f"{absent}_{of}_call" not in own for of in ("model", "tool"))
