"""One run of a graph, and whether its end is really an answer."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import aclosing, closing
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables.config import merge_configs
from langgraph.errors import GraphRecursionError
from langgraph.pregel import Pregel

from portact.concurrency.executors import prepare_loop
from portact.frameworks import is_pause
from portact.guard.driver import Outcome, Question
from portact.run.run import Run
from portact.types.records import StopReason
from portact_adapters.langchain.reporter import Reporter

_INTERRUPT = "__interrupt__"
# What LangGraph and LangChain's middleware say in the model's name when they give up.
_NOTICES: dict[str, StopReason] = {
    r"Sorry, need more steps": "max_steps",
    r"Model call limits exceeded": "max_steps",
    r"(Tool|'[^']*' tool) call limit reached": "max_tool_calls",
    r"Model call failed after": "error",
}


class PausedState(dict[str, Any]):
    """The graph's state, as `invoke` gives it, and the `config` that names its thread."""

    config: Any


class Invocation:
    def __init__(
        self, graph: Pregel[Any], run: Run, question: Question, config: Any, outputs: Collection[str]
    ) -> None:
        self._graph: Any = graph
        self._run, self._question, self._config = run, question, config
        self._reporter = Reporter(run, outputs)
        self._first: dict[str, Any] | None = None
        self._state: dict[str, Any] = {}
        self._interrupts: dict[str, Any] | None = None

    def run(self) -> Outcome:
        try:
            with closing(self._graph.stream(**self._options())) as chunks:
                for chunk in chunks:
                    self._take(*chunk)
        except Exception as error:
            self._explain(error)
            raise
        return self._outcome()

    async def arun(self) -> Outcome:
        prepare_loop()
        try:
            async with aclosing(self._graph.astream(**self._options())) as chunks:
                async for chunk in chunks:
                    self._take(*chunk)
        except Exception as error:
            self._explain(error)
            raise
        return self._outcome()

    def _options(self) -> dict[str, Any]:
        question, run = self._question, self._run
        own: Any = {"callbacks": [self._reporter]}
        return {
            "input": {"messages": [*convert_to_messages(question.history), HumanMessage(question.query)]},
            "context": run.deps,
            **question.options,
            "config": merge_configs(self._config, own) if self._config else own,
            "stream_mode": self._modes(),
        }

    def _modes(self) -> list[str]:
        """Only updates tell of a breakpoint. They cost time, so they are left out where none can be."""
        graph = self._graph
        breakpoints = graph.interrupt_before_nodes or graph.interrupt_after_nodes
        may_break = breakpoints or graph.checkpointer or self._question.options
        return ["values", *["updates"] * bool(may_break), *["messages"] * self._run.streaming]

    def _explain(self, error: Exception) -> None:
        """Stop the run, if there is a more telling reason than an error."""
        if isinstance(error, GraphRecursionError):
            self._run.stop("max_steps", error)
        elif (reply := self._run.last_reply) is not None and reply.truncated and not is_pause(error):
            self._run.stop("truncated", error)

    def _take(self, mode: Any, payload: Any) -> None:
        if mode == "values":
            self._first, self._state = self._first or payload, payload
            self._run.check()
        if mode != "messages" and _INTERRUPT in payload:
            self._interrupts = {**(self._interrupts or {}), **{each.id: each for each in payload[_INTERRUPT]}}

    def _outcome(self) -> Outcome:
        state, first = self._state, self._first or {}
        if self._interrupts is not None:
            asked = list(self._interrupts.values())
            paused = PausedState({**state, _INTERRUPT: asked})
            paused.config = self._config
            return Outcome(asked, paused, paused=True)
        structured = state.get("structured_response")
        if structured is not None and structured is not first.get("structured_response"):
            return Outcome(structured, state)
        last = convert_to_messages(state["messages"][-1:])[0] if state.get("messages") else None
        if isinstance(last, AIMessage):
            self._refuse_false_success(last)
        return Outcome(_answer(last), state)

    def _refuse_false_success(self, last: AIMessage) -> None:
        run, reporter, text = self._run, self._reporter, str(last.text)
        if last.id in reporter.replies:  # A later request, to grade or classify it, is not the answer.
            run.answer_came_from(reporter.replies[last.id])
        elif reporter.failure is not None:
            run.refuse("error", reporter.failure)
        if run.last_reply is None or text != run.last_reply.text:
            for notice, reason in _NOTICES.items():
                if re.match(notice, text):
                    run.refuse(reason, f"the framework gave up: {text[:200]}")
        if last.invalid_tool_calls:
            run.refuse("error", "the model's last turn was a tool call that could not be parsed")
        if last.tool_calls:
            run.refuse("error", "the graph ended with a tool call that nothing answered")


def _answer(last: BaseMessage | None) -> str | None:
    """A tool with `return_direct` ends the run with its own message."""
    if isinstance(last, AIMessage) or (isinstance(last, ToolMessage) and last.status != "error"):
        return str(last.text)
    return None
