"""The plugin that tells a run what an ADK agent and its sub-agents do."""

from dataclasses import dataclass
from functools import partial
from time import time
from typing import Any

from google.adk.events import Event, EventActions
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.genai import types

from portact.adapter import AskedCall, Reply, RequestReport, Run, ToolReport, give_distinct_ids
from portact_adapters.google_adk.messages import provider_data, text_of, unwrapped
from portact_adapters.google_adk.tool import DEPS, ActionTool, is_error, started_calls

NO_CONTENT = "MODEL_RETURNED_NO_CONTENT"
_OUTPUT_TOOLS = ("set_model_response", "finish_task")


@dataclass
class _Request:
    """A model request. Its callbacks and its events share one `actions` object, which identifies it."""

    report: RequestReport
    actions: EventActions
    has_ended: bool = False
    has_failed: bool = False


class Reporter(BasePlugin):
    """Reports model requests and tool calls. Parallel agents have several open at once.

    Args:
        progress: The calls made so far, which it adds to the session after the user's message.
    """

    def __init__(self, run: Run, progress: list[Event]) -> None:
        super().__init__("portact")
        self._run, self._progress = run, progress
        self._requests: dict[int, _Request] = {}
        self._calls: dict[Any, ToolReport] = {}

    async def before_run_callback(self, *, invocation_context: Any) -> None:
        if self._run.deps is not None:  # Not as a `state_delta`, which would be copied with its event.
            invocation_context.session.state[DEPS] = self._run.deps
        for event in self._progress:
            event = event.model_copy(update={"timestamp": time()})  # A database sorts events by it.
            event.invocation_id = invocation_context.invocation_id
            await invocation_context.session_service.append_event(invocation_context.session, event)

    async def before_model_callback(self, *, callback_context: Any, llm_request: LlmRequest) -> None:
        model, prompt = llm_request.model or "unknown", partial(_prompt, llm_request)
        report = self._run.model_request(model, prompt, tools=llm_request.tools_dict)
        self._requests[id(callback_context.actions)] = _Request(report, callback_context.actions)

    async def after_model_callback(self, *, callback_context: Any, llm_response: LlmResponse) -> None:
        if not llm_response.partial:
            request = self._requests[id(callback_context.actions)]
            request.has_failed = bool(llm_response.error_code)
            request.has_ended = True
            reply = _reply(llm_response, callback_context.agent_name)
            self._run.on_reply(request.report.step, reply)  # A stream may give several.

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

    async def after_tool_callback(self, *, tool: Any, tool_context: Any, result: Any, **_: Any) -> None:
        if (call := self._calls.pop(tool_context, None)) is None:
            return
        if tool_context.actions.requested_tool_confirmations or tool_context.actions.requested_auth_configs:
            call.pause()
        else:
            if _was_denied(tool, tool_context, result):
                self._run.note_denied_call()
            call.result(_as_reported(tool, result), failed=is_error(result))

    async def on_tool_error_callback(self, *, tool_context: Any, error: BaseException, **_: Any) -> None:
        # A cancelled call stays open, as nobody knows its outcome.
        if isinstance(error, Exception) and (call := self._calls.pop(tool_context, None)):
            call.error(error)


def _was_denied(tool: Any, context: Any, result: Any) -> bool:
    """Whether a callback gave the result in the tool's place. Of its own tools, ADK leaves no sign of it."""
    if isinstance(tool, ActionTool):
        return context not in started_calls
    invocation = context.get_invocation_context()
    hooks = {type(plugin).before_tool_callback for plugin in invocation.plugin_manager.plugins}
    has_plugin = bool(hooks - {BasePlugin.before_tool_callback, Reporter.before_tool_callback})
    has_callback = bool(getattr(invocation.agent, "before_tool_callback", None))
    return (has_plugin or has_callback) and is_error(result)


def _as_reported(tool: Any, result: Any) -> Any:
    """A tool's result without the dict around it. The run has an action's files already."""
    has_files = (
        isinstance(tool, ActionTool) and isinstance(result, dict) and result.keys() == {"result", "files"}
    )
    return result["result"] if has_files else unwrapped(result)


def _prompt(request: LlmRequest) -> str:
    """The parts of a request that cost tokens. Its own `str` is mostly unset fields."""
    sent: Any = {"contents": True, "config": {"system_instruction", "tools"}}
    return request.model_dump_json(include=sent, exclude_none=True, warnings=False, fallback=str)


def _reply(response: LlmResponse, author: str) -> Reply:
    calls = response.get_function_calls()
    give_distinct_ids([call for call in calls if call.id], "id")  # ADK numbers the others itself.
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    sent, total = usage.prompt_token_count, usage.total_token_count
    # ADK also says this of arguments that it cannot parse itself. A provider's word is read from its reply.
    is_malformed = response.finish_reason == types.FinishReason.MALFORMED_FUNCTION_CALL
    return Reply(
        text=text_of(response.content),
        calls=[
            AskedCall(call.name or "", call.args, call.name not in _OUTPUT_TOOLS, id=call.id)
            for call in calls
        ],
        finish_reason=None if is_malformed and not text_of(response.content) else response.finish_reason,
        model=response.model_version,
        input_tokens=sent,
        # Gemini leaves thinking out of its output count, and LiteLLM does not.
        output_tokens=total - sent if total and sent else usage.candidates_token_count,
        cached_tokens=usage.cached_content_token_count or 0,
        provider_data=provider_data(author, response.content),
    )
