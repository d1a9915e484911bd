"""Tells a run what a LangGraph graph does, and what the agents inside its tools do."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import LLMResult

from portact.adapter import is_pause
from portact.agents.driver import distinct_ids
from portact.core.metering import AskedCall, Reply
from portact.core.records import Step, ToolCall
from portact.core.run import Run, current
from portact.guard.threads import let_process_exit


class Reporter(BaseCallbackHandler):
    """
    Attributes:
        replies: The ids of the messages that a model really wrote.
        failure: Why the last model request failed, if it did.
    """

    raise_error = True
    run_inline = True

    def __init__(self, run: Run, tool_names: Collection[str]) -> None:
        self.replies: set[str | None] = set()
        self.failure: BaseException | None = None
        self._run = run
        self._tool_names = tool_names
        self._steps: dict[UUID, tuple[Step, Collection[str]]] = {}
        self._calls: dict[UUID, ToolCall] = {}

    @property
    def ignore_chain(self) -> bool:
        return True

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        if self._is_ours():
            model = (details.get("metadata") or {}).get("ls_model_name") or "unknown"
            offered = (details.get("invocation_params") or {}).get("tools") or ()
            step = self._run.before_request(model, (messages, offered))
            self._steps[run_id] = step, self._output_tools(offered)

    on_llm_start = on_chat_model_start  # type: ignore[assignment]

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **details: Any) -> None:
        if run_id in self._steps:
            self._run.check()
            self._run.on_text(str(token if chunk is None else chunk.text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if (pending := self._steps.pop(run_id, None)) is None:
            return
        step, outputs = pending
        generations = response.generations[0]
        message = getattr(generations[0], "message", None) if generations else None
        if not isinstance(message, AIMessage):
            message = AIMessage(generations[0].text if generations else "")
        self.failure = None
        self.replies.add(message.id)
        self._run.on_reply(step, _reply(message, outputs))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if isinstance(error, Exception) and (pending := self._steps.pop(run_id, None)):
            self.failure = error
            self._run.on_reply(pending[0], None)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any) -> None:
        if self._is_ours():
            arguments = details.get("inputs")
            arguments = input_str if arguments is None else arguments
            self._calls[run_id] = self._run.before_tool(serialized["name"], arguments)

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        if call := self._calls.pop(run_id, None):
            if isinstance(output, ToolMessage):
                self._run.after_tool(call, output.content, failed=output.status == "error")
            else:
                self._run.after_tool(call, output)
            self._run.check()  # A late result must not be written over a thread that has moved on.

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if isinstance(error, Exception) and (call := self._calls.pop(run_id, None)):
            if is_pause(error):
                self._run.pause_tool(call)
            else:
                self._run.after_tool(call, error, failed=True)
            self._run.check()

    def _is_ours(self) -> bool:
        """Callbacks are inherited, so a guard inside a tool would have everything counted twice."""
        let_process_exit()
        run = current.get() or self._run
        return next((above for above in run.lineage() if above.driven), self._run) is self._run

    def _output_tools(self, offered: Any) -> set[str]:
        """A tool that the model is offered but that no node runs carries a structured answer."""
        names = {tool.get("function", tool).get("name", "") for tool in offered if isinstance(tool, dict)}
        return names - set(self._tool_names) if names & set(self._tool_names) else set()


def _reply(message: AIMessage, outputs: Collection[str]) -> Reply:
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    for call, own_id in zip(calls, distinct_ids(call["id"] for call in calls), strict=True):
        call["id"] = own_id
    usage: Any = message.usage_metadata or {}
    metadata = message.response_metadata
    incomplete = (metadata.get("incomplete_details") or {}).get("reason")
    stop_reasons = (
        metadata.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason")
    )
    return Reply(
        text=str(message.text),
        calls=[AskedCall(call["name"] or "", call["args"], call["name"] not in outputs) for call in calls],
        finish_reason=next(filter(None, stop_reasons), incomplete),
        model=metadata.get("model_name"),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cached_tokens=usage.get("input_token_details", {}).get("cache_read") or 0,
    )
