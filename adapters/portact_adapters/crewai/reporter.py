"""Tells a run what a CrewAI agent does: its model reports the requests, and two hooks the tools."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from crewai.hooks.dispatch import InterceptionPoint, get_scoped_hooks, scoped_hooks
from crewai.tools.tool_failure import ToolFailure
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities.agent_utils import extract_tool_call_info
from crewai.utilities.i18n import I18N_DEFAULT

from portact.concurrency.executors import exempt_thread_from_join
from portact.models.clients import prepare_client
from portact.run.run import Run
from portact.text.rendering import render
from portact.types.records import ToolCall
from portact.types.replies import AskedCall, Reply
from portact_adapters.crewai.llm import ExactTools, extended, offered
from portact_adapters.crewai.tool import ActionTool

_RAISED = "Error executing tool: "
_reply: ContextVar[Reply] = ContextVar("portact_crewai_reply")


def reporting(llm: Any, run: Run) -> Any:
    if hasattr(llm, "_get_sync_client"):
        prepare_client(llm._get_sync_client())
    model = extended(llm, _Reporting)
    vars(model).update(_run=run, _was_streaming=llm.stream)
    model.stream = model.stream or run.streaming
    return model


class _Reporting(ExactTools):
    """A model returns only text or calls. It tells the rest to the event bus, whose listeners run late."""

    _run: Run
    _was_streaming: bool | None

    def call(self, messages: Any, tools: Any = None, *args: Any, **kwargs: Any) -> Any:
        with self._request(messages) as reply:
            answer = super().call(messages, tools, *args, **kwargs)
            _read(answer, reply, offered(kwargs))
        return answer

    async def acall(self, messages: Any, *args: Any, **kwargs: Any) -> Any:
        with self._request(messages) as reply:
            answer = await super().acall(messages, *args, **kwargs)  # type: ignore[misc]
            _read(answer, reply, offered(kwargs))
        return answer

    @contextmanager
    def _request(self, messages: Any) -> Iterator[Reply]:
        run, reply = self._run, Reply()
        if isinstance(messages, list) and messages[-1].get("content") == I18N_DEFAULT.errors(
            "force_final_answer"
        ):
            run.refuse("max_steps", "the agent reached its own limit, and would have made up an answer")
        step = run.before_request(getattr(self, "model", "unknown"), messages)
        token = _reply.set(reply)
        try:
            yield reply
        except Exception:
            run.on_reply(step, reply if reply.input_tokens else None)
            raise
        finally:
            _reply.reset(token)
        run.on_reply(step, reply)

    def _emit_call_completed_event(self, *args: Any, **kwargs: Any) -> None:
        _note(kwargs)
        super()._emit_call_completed_event(*args, **kwargs)  # type: ignore[misc]

    def _handle_emit_call_events(self, *args: Any, **kwargs: Any) -> None:
        """The same, for the models that go through LiteLLM."""
        _note(kwargs)
        super()._handle_emit_call_events(*args, **kwargs)  # type: ignore[misc]

    def _emit_stream_chunk_event(self, chunk: str, *args: Any, **kwargs: Any) -> None:
        self._run.check()
        if not kwargs.get("tool_call") and self.supports_function_calling():  # type: ignore[attr-defined]
            self._run.on_text(chunk)  # Any other model thinks aloud.
        if self._was_streaming:  # Otherwise CrewAI would start printing every chunk.
            super()._emit_stream_chunk_event(chunk, *args, **kwargs)  # type: ignore[misc]


def _note(event: dict[str, Any]) -> None:
    reply = _reply.get(Reply())
    reply.finish_reason = event.get("finish_reason")
    if usage := UsageMetrics.from_provider_dict(event.get("usage")):
        reply.input_tokens, reply.output_tokens = usage.prompt_tokens, usage.completion_tokens
        reply.cached_tokens = usage.cached_prompt_tokens


def _read(answer: Any, reply: Reply, tools: dict[str, Any]) -> None:
    if not isinstance(answer, list):
        reply.text = "" if answer is None else render(answer)
        return
    calls = filter(None, map(extract_tool_call_info, answer))
    reply.calls = [AskedCall(_name(tools.get(name), name), sent) for _, name, sent in calls]


def _name(tool: Any, in_snake_case: str) -> str:
    """The name under which the model was shown the tool."""
    return str(tool.name) if isinstance(tool, ActionTool) else in_snake_case


class ToolReporter:
    """CrewAI runs a call's two hooks in one thread, and gives them no id to match them by."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: dict[int, ToolCall] = {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        hooks = {point: list(get_scoped_hooks(point)) for point in InterceptionPoint}
        hooks[InterceptionPoint.PRE_TOOL_CALL].append(self._before)
        hooks[InterceptionPoint.POST_TOOL_CALL].append(self._after)
        with scoped_hooks(hooks):
            yield

    def _before(self, context: Any) -> None:
        if self._is_mine(context):
            exempt_thread_from_join()
            in_reply = self._run.last_reply is not None and bool(self._run.last_reply.calls)
            call = self._run.before_tool(
                _name(context.tool._original_tool, context.tool_name),
                dict(context.tool_input),
                in_reply=in_reply,
            )
            self._open[threading.get_ident()] = call

    def _after(self, context: Any) -> None:
        if self._is_mine(context) and (call := self._open.pop(threading.get_ident(), None)):
            raw = context.raw_tool_result
            failed = isinstance(raw, ToolFailure) or (isinstance(raw, str) and raw.startswith(_RAISED))
            self._run.after_tool(call, context.tool_result, failed=failed)

    def _is_mine(self, context: Any) -> bool:
        """The hooks also hear of unknown tools, and of other agents that run inside a tool."""
        model = getattr(context.agent, "llm", None)
        return context.tool is not None and getattr(model, "_run", None) is self._run
