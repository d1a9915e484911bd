"""An action as an ADK `BaseTool`."""

import json
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from google.adk.agents.context import Context
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from portact import ActionError, BaseAction, Media
from portact.adapter import Origin, ainvoke
from portact.adapter.runtime import is_available
from portact.adapter.schemas import tool_schema
from portact.adapter.values import as_data, render
from portact.policies import ApprovalRequest
from portact_adapters.google_adk.messages import media_part, unwrapped

DEPS = "temp:deps"  # ADK never saves state under this prefix.

current_context: ContextVar[Context | None] = ContextVar("portact_adk_context", default=None)
"""The context of the call in progress, which an imported tool is given in turn."""

started_calls: WeakSet[Context] = WeakSet()
"""The contexts of the calls that have reached their action. A callback may answer in its place."""


class ConfirmationRequested(Exception):
    """Ends a call that waits for approval. ADK has no such exception, so `ActionTool` catches it."""


class ActionTool(BaseTool):
    """The ADK tool for an action. `options` are those of `BaseTool`."""

    def __init__(self, action: BaseAction, **options: Any) -> None:
        super().__init__(**{"name": action.tool_name, "description": action.tool_description, **options})
        self.action = action
        self._schema = tool_schema(action)

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self._schema
        )

    async def run_async(self, *, args: dict[str, Any], tool_context: Context | None = None) -> Any:
        origin = Origin() if tool_context is None else _ContextOrigin(tool_context, args)
        if tool_context is not None:
            started_calls.add(tool_context)
        token = current_context.set(tool_context)
        try:
            output = await ainvoke(self.action, args, origin)
        except ConfirmationRequested:
            return {"error": "This call waits for a person's approval."}
        finally:
            current_context.reset(token)
        if output.artifact and tool_context and tool_context.get_invocation_context().artifact_service:
            await tool_context.save_artifact(f"{self.name}-{origin.call_id}", _part(output.output_value))
        if files := output.media:  # ADK moves these out of the dict, and shows them to the model.
            return {"result": output.text, "files": list(map(media_part, files))}
        return {"result" if output.ok else "error": output.text}

    async def process_llm_request(self, *, tool_context: Context, llm_request: LlmRequest) -> None:
        """Send LiteLLM results as text. Gemini takes a dict, but others would read JSON quoted in JSON."""
        if is_available(self.action, tool_context.state.get(DEPS)):
            await super().process_llm_request(tool_context=tool_context, llm_request=llm_request)
        else:  # The model is not shown it. A call reaches the action all the same, and is refused there.
            llm_request.tools_dict[self.name] = self
        model = getattr(tool_context.get_invocation_context().agent, "canonical_model", None)
        if any(cls.__name__ == "LiteLlm" for cls in type(model).__mro__):
            for content in llm_request.contents:
                content.parts = content.parts and list(map(self._with_text_result, content.parts))

    def _with_text_result(self, part: types.Part) -> types.Part:
        result = part.function_response
        if result is None or result.name != self.name or not isinstance(unwrapped(result.response), str):
            return part
        as_text = result.model_copy(update={"response": unwrapped(result.response)})
        return part.model_copy(update={"function_response": as_text})


class _ContextOrigin(Origin):
    """The origin of a call in an ADK run. It asks for approval by a tool confirmation."""

    rounds_numbers = True

    def __init__(self, context: Context, arguments: dict[str, Any]) -> None:
        super().__init__(context.state.get(DEPS), context.function_call_id)
        self._context, self._arguments = context, arguments

    @property
    def can_ask(self) -> bool:
        return self.call_id is not None

    def ask(self, request: ApprovalRequest) -> bool:
        context, answer = self._context, self._context.tool_confirmation
        arguments = json.dumps(as_data(self._arguments), sort_keys=True, ensure_ascii=False)
        hint = f"Approve this call of {request.action} with {arguments}?"
        if answer is None:
            context.request_confirmation(hint=hint, payload=request.as_json())
            context.actions.skip_summarization = True
            raise ConfirmationRequested
        # Callbacks run again after the pause, and may change the arguments. ADK cannot pause a call twice.
        asked = [event.actions.requested_tool_confirmations for event in context.session.events]
        hints_shown = [by_id[request.call_id].hint for by_id in asked if request.call_id in by_id]
        if answer.confirmed and hints_shown and hints_shown[-1] != hint:
            raise ActionError(f"{request.action} did not run: other arguments were approved. Call it again.")
        return answer.confirmed


def is_error(result: Any) -> bool:
    """Whether a tool's result reports a failure, by ADK's convention."""
    return isinstance(result, dict) and bool(result.get("error"))


def _part(artifact: Any) -> types.Part:
    if isinstance(artifact, Media):
        return media_part(artifact)
    data = as_data(artifact)
    if isinstance(data, bytes):
        return types.Part.from_bytes(data=data, mime_type="application/octet-stream")
    return types.Part(text=render(data))
