"""The plugin that tells a run what an ADK agent and its sub-agents do."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from google.adk.events import Event, EventActions
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.genai import types

from portact.adapter import AskedCall, Reply, RequestReport, Run, ToolReport, give_distinct_ids
from portact_adapters.google_adk.tool import DEPS, is_error, unwrapped

NO_CONTENT = "MODEL_RETURNED_NO_CONTENT"
_OUTPUT_TOOLS = ("set_model_response", "finish_task")
_FILTERED = ("BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


@dataclass
class _Request:
    """A model request. Its callbacks and its events share one `actions` object, which identifies it."""

    report: RequestReport
    actions: EventActions
    has_ended: bool = False
    has_failed: bool = False


class Reporter(BasePlugin):
    """Reports model requests and tool calls. Parallel agents have several open at once."""

    def __init__(self, run: Run) -> None:
        super().__init__("portact")
        self._run = run
        self._requests: dict[int, _Request] = {}
        self._calls: dict[Any, ToolReport] = {}

    async def before_run_callback(self, *, invocation_context: Any) -> None:
        if self._run.deps is not None:  # Not as a `state_delta`, which would be copied with its event.
            invocation_context.session.state[DEPS] = self._run.deps

    async def before_model_callback(self, *, callback_context: Any, llm_request: LlmRequest) -> None:
        model, prompt = llm_request.model or "unknown", partial(_prompt, llm_request)
        report = self._run.model_request(model, prompt, tools=llm_request.tools_dict)
        self._requests[id(callback_context.actions)] = _Request(report, callback_context.actions)

    async def after_model_callback(self, *, callback_context: Any, llm_response: LlmResponse) -> None:
        if not llm_response.partial:
            request = self._requests[id(callback_context.actions)]
            request.has_failed = bool(llm_response.error_code)
            request.has_ended = True
            self._run.on_reply(request.report.step, _reply(llm_response))  # A stream may give several.

    async def on_model_error_callback(self, *, callback_context: Any, **_: Any) -> None:
        if request := self._requests.get(id(callback_context.actions)):
            request.has_ended = request.has_failed = True
            request.report.reply(None)

    async def on_event_callback(self, *, event: Event, **_: Any) -> None:
        """Notice what the application's callbacks have put in the place of the model's reply."""
        if event.partial or (request := self._requests.get(id(event.actions))) is None:
            return
        if not request.has_ended:  # The model was never asked, so it cost nothing.
            request.report.reply(None)
        if event.error_code not in (None, NO_CONTENT) and not request.has_failed:
            self._run.refuse("blocked", f"{event.error_code}: {event.error_message}")
        if (event.custom_metadata or {}).get("model_armor_blocked"):
            self._run.refuse("blocked", text_of(event.content))

    async def before_tool_callback(self, *, tool: Any, tool_args: dict[str, Any], tool_context: Any) -> None:
        if tool.name not in _OUTPUT_TOOLS:
            call_id = tool_context.function_call_id
            self._calls[tool_context] = self._run.tool_call(tool.name, tool_args, call_id=call_id)

    async def after_tool_callback(self, *, tool_context: Any, result: Any, **_: Any) -> None:
        if (call := self._calls.pop(tool_context, None)) is None:
            return
        if tool_context.actions.requested_tool_confirmations or tool_context.actions.requested_auth_configs:
            call.pause()
        else:
            call.result(unwrapped(result), failed=is_error(result))

    async def on_tool_error_callback(self, *, tool_context: Any, error: BaseException, **_: Any) -> None:
        # A cancelled call stays open, as nobody knows its outcome.
        if isinstance(error, Exception) and (call := self._calls.pop(tool_context, None)):
            call.error(error)


def text_of(content: types.Content | None) -> str:
    """The text of a message, without the model's thinking."""
    parts = content.parts if content else None
    return "".join(part.text for part in parts or () if part.text and not part.thought)


def _prompt(request: LlmRequest) -> str:
    """The parts of a request that cost tokens. Its own `str` is mostly unset fields."""
    sent: Any = {"contents": True, "config": {"system_instruction", "tools"}}
    return request.model_dump_json(include=sent, exclude_none=True, warnings=False, fallback=str)


def _reply(response: LlmResponse) -> Reply:
    calls = response.get_function_calls()
    give_distinct_ids([call for call in calls if call.id], "id")  # ADK numbers the others itself.
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    sent, total = usage.prompt_token_count, usage.total_token_count
    reason = response.finish_reason.value if response.finish_reason else None
    return Reply(
        text=text_of(response.content),
        calls=[
            AskedCall(call.name or "", call.args, call.name not in _OUTPUT_TOOLS, id=call.id)
            for call in calls
        ],
        finish_reason="content_filter" if reason in _FILTERED else reason,
        model=response.model_version,
        input_tokens=sent,
        # Gemini leaves thinking out of its output count, and LiteLLM does not.
        output_tokens=total - sent if total and sent else usage.candidates_token_count,
        cached_tokens=usage.cached_content_token_count or 0,
    )
