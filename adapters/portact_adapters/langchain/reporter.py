"""Tells a run what a LangGraph graph does, and what the agents inside its tools do."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Collection
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage, get_buffer_string
from langchain_core.outputs import LLMResult
from langgraph.types import Command

from portact.adapter.driver import distinct_ids
from portact.concurrency.cancel_scope import Stop
from portact.concurrency.executors import exempt_thread_from_join
from portact.run.run import Run
from portact.types.records import Step, ToolCall
from portact.types.replies import AskedCall, Reply


class Reporter(BaseCallbackHandler):
    """
    Attributes:
        replies: What a model really wrote, by message id.
        failure: Why the last model request failed, if it did.
    """

    raise_error = True
    run_inline = True

    def __init__(self, run: Run, outputs: Collection[str]) -> None:
        """`outputs` names the tools that only carry a structured answer."""
        self.replies: dict[str | None, Reply] = {}
        self.failure: BaseException | None = None
        self._run = run
        self._outputs = outputs
        self._steps: dict[UUID, tuple[Step, bool]] = {}
        self._calls: dict[UUID, ToolCall] = {}

    @property
    def ignore_chain(self) -> bool:
        """Asked on each node's thread, which may be a pool's. Taking the event would cost much more."""
        exempt_thread_from_join()
        return True

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        if self._is_ours():
            model = (details.get("metadata") or {}).get("ls_model_name") or "unknown"
            offered = (details.get("invocation_params") or {}).get("tools") or ()
            try:
                step = self._run.before_request(model, partial(_content, messages, offered))
            except Stop:
                _close_unsent_events()
                raise
            self._steps[run_id] = step, "ls_structured_output_format" in (details.get("options") or ())

    on_llm_start = on_chat_model_start  # type: ignore[assignment]

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **details: Any) -> None:
        if run_id in self._steps:
            self._run.check()
            self._run.on_text(str(token if chunk is None else chunk.text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if (pending := self._steps.pop(run_id, None)) is None:
            return
        step, is_structured = pending
        generations = response.generations[0]
        message = getattr(generations[0], "message", None) if generations else None
        if not isinstance(message, AIMessage):
            message = AIMessage(generations[0].text if generations else "")
        self.failure = None
        reply = self.replies[message.id] = _reply(message, None if is_structured else self._outputs)
        self._run.on_reply(step, reply)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if isinstance(error, Exception) and (pending := self._steps.pop(run_id, None)):
            self.failure = error
            self._run.on_reply(pending[0], _reply_in(error))

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any) -> None:
        if self._is_ours() and not details.get("inside_action"):  # An imported tool counts as its action.
            arguments = details.get("inputs")
            arguments = input_str if arguments is None else arguments
            self._calls[run_id] = self._run.before_tool(serialized["name"], arguments)

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        if call := self._calls.pop(run_id, None):
            output = _message_in(output)
            if isinstance(output, ToolMessage):
                self._run.after_tool(call, output.content, failed=output.status == "error")
            else:
                self._run.after_tool(call, output)
            self._run.check()  # A late result must not be written over a thread that has moved on.

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if isinstance(error, Exception) and (call := self._calls.pop(run_id, None)):
            self._run.tool_raised(call, error)
            self._run.check()

    def _is_ours(self) -> bool:
        exempt_thread_from_join()
        return self._run.is_innermost()


def _content(prompts: list[Any], offered: Any) -> str:
    """What the model is sent, without the ids and metadata that messages carry."""
    texts = [prompt if isinstance(prompt, str) else get_buffer_string(prompt) for prompt in prompts]
    return "".join(texts) + str(offered or "")


def _close_unsent_events() -> None:
    """LangChain makes every handler's coroutine before it awaits the first, and ours is about to raise."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_qualname == "AsyncCallbackManager.on_chat_model_start":
            for name in ("inline_tasks", "non_inline_tasks"):
                for event in frame.f_locals.get(name, ()):
                    if not event.cr_running:
                        event.close()
            return


def _message_in(output: Any) -> Any:
    """A `Command` holds the call's id, by which every result would look new."""
    update = output.update if isinstance(output, Command) else None
    messages = update.get("messages") if isinstance(update, dict) else None
    return messages[-1] if isinstance(messages, list) and messages else output


def _reply_in(error: Exception) -> Reply | None:
    """OpenAI's client raises on a structured answer that was cut off, which is paid for all the same."""
    if (completion := getattr(error, "completion", None)) is None:
        return None
    return Reply(
        finish_reason="length",
        input_tokens=getattr(completion.usage, "prompt_tokens", None),
        output_tokens=getattr(completion.usage, "completion_tokens", None),
    )


def _reply(message: AIMessage, outputs: Collection[str] | None) -> Reply:
    """With `None` for `outputs`, every call is a structured answer."""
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
        calls=[
            AskedCall(call["name"] or "", call["args"], outputs is not None and call["name"] not in outputs)
            for call in calls
        ],
        finish_reason=next(filter(None, stop_reasons), incomplete),
        model=metadata.get("model_name"),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cached_tokens=usage.get("input_token_details", {}).get("cache_read") or 0,
    )
