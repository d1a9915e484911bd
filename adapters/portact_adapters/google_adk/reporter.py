"""Tells a run what an ADK agent does, and what its sub-agents do."""

from __future__ import annotations

from functools import partial
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.genai import types

from portact.adapter.driver import distinct_ids
from portact.run.run import Run
from portact.types.records import Step, ToolCall
from portact.types.replies import AskedCall, Reply
from portact_adapters.google_adk.tool import DEPS, as_read, is_error

_OUTPUT_TOOLS = ("set_model_response", "finish_task")
_FILTERED = ("BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


class Reporter(BasePlugin):
    def __init__(self, run: Run) -> None:
        super().__init__("portact")
        self._run = run
        self._steps: dict[tuple[Any, ...], Step] = {}
        self._calls: dict[Any, ToolCall] = {}

    async def before_run_callback(self, *, invocation_context: Any) -> None:
        if self._run.deps is not None:  # Not as a `state_delta`, which would be copied with its event.
            invocation_context.session.state[DEPS] = self._run.deps

    async def before_model_callback(self, *, callback_context: Any, llm_request: LlmRequest) -> None:
        step = self._run.before_request(llm_request.model or "unknown", partial(_prompt, llm_request))
        self._steps[_speaker(callback_context)] = step

    async def after_model_callback(self, *, callback_context: Any, llm_response: LlmResponse) -> None:
        if llm_response.partial:
            self._run.on_text(text_of(llm_response.content))
        else:
            self._run.on_reply(self._steps[_speaker(callback_context)], _reply(llm_response))

    async def on_model_error_callback(self, *, callback_context: Any, **_: Any) -> None:
        if step := self._steps.get(_speaker(callback_context)):
            self._run.on_reply(step, None)

    async def before_tool_callback(self, *, tool: Any, tool_args: dict[str, Any], tool_context: Any) -> None:
        if tool.name not in _OUTPUT_TOOLS:
            self._calls[tool_context] = self._run.before_tool(tool.name, tool_args)

    async def after_tool_callback(self, *, tool_context: Any, result: Any, **_: Any) -> None:
        if (call := self._calls.pop(tool_context, None)) is None:
            return
        actions = tool_context.actions
        if actions.requested_tool_confirmations or actions.requested_auth_configs:
            self._run.pause_tool(call)
        else:
            self._run.after_tool(call, as_read(result), failed=is_error(result))

    async def on_tool_error_callback(self, *, tool_context: Any, error: BaseException, **_: Any) -> None:
        """A cancelled call stays open, as nobody knows its outcome."""
        if isinstance(error, Exception) and (call := self._calls.pop(tool_context, None)):
            self._run.after_tool(call, error, failed=True)


def _prompt(request: LlmRequest) -> str:
    """A request's own `str` is mostly unset fields."""
    sent: Any = {"contents": True, "config": {"system_instruction", "tools"}}
    return request.model_dump_json(include=sent, exclude_none=True, warnings=False, fallback=str)


def text_of(content: types.Content | None) -> str:
    parts = content.parts if content else None
    return "".join(part.text for part in parts or () if part.text and not part.thought)


def _speaker(context: Any) -> tuple[Any, ...]:
    """Parallel agents have requests open at the same time."""
    return context.invocation_id, context.branch, context.agent_name


def _reply(response: LlmResponse) -> Reply:
    calls = response.get_function_calls()
    named = [call for call in calls if call.id]  # ADK numbers the others itself.
    for call, own_id in zip(named, distinct_ids(call.id for call in named), strict=True):
        call.id = own_id
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    sent, total = usage.prompt_token_count, usage.total_token_count
    reason = response.finish_reason.value if response.finish_reason else None
    return Reply(
        text=text_of(response.content),
        calls=[AskedCall(call.name or "", call.args, call.name not in _OUTPUT_TOOLS) for call in calls],
        finish_reason="content_filter" if reason in _FILTERED else reason,
        model=response.model_version,
        input_tokens=sent,
        # Gemini leaves thinking out of its output count, and LiteLLM does not.
        output_tokens=total - sent if total and sent else usage.candidates_token_count,
        cached_tokens=usage.cached_content_token_count or 0,
    )
