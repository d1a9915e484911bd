"""An action as an ADK `BaseTool`."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

from google.adk.agents.context import Context
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from portact import BaseAction
from portact.calls import path as call
from portact.calls.origin import Origin
from portact.text.rendering import as_data, render

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest

DEPS = "temp:deps"  # ADK never saves state under this prefix.
_RESULT, _ERROR = "result", "error"

calling: ContextVar[Context | None] = ContextVar("portact_calling", default=None)
"""The context of the call in progress, which an imported tool is given in turn."""


class ConfirmationRequested(Exception):
    """Unwinds the call path. ADK has no exception for a pause, so this one ends at the tool."""


class ActionTool(BaseTool):
    def __init__(self, action: BaseAction, **options: Any) -> None:
        super().__init__(**{"name": action.tool_name, "description": action.description, **options})
        self.action = action
        self._schema = action._parameters.exported()

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self._schema
        )

    async def run_async(self, *, args: dict[str, Any], tool_context: Context | None = None) -> Any:
        origin = Origin() if tool_context is None else _ContextOrigin(tool_context)
        token = calling.set(tool_context)
        try:
            output = await call.ainvoke(self.action, args, origin)
        except ConfirmationRequested:
            return {_ERROR: "This call waits for a person's approval."}
        finally:
            calling.reset(token)
        if output.artifact and tool_context and tool_context.get_invocation_context().artifact_service:
            await tool_context.save_artifact(f"{self.name}-{origin.call_id}", _part(output.output_value))
        return {_RESULT if output.ok else _ERROR: output.text}

    async def process_llm_request(self, *, tool_context: Context, llm_request: LlmRequest) -> None:
        await super().process_llm_request(tool_context=tool_context, llm_request=llm_request)
        if _takes_text(getattr(tool_context._invocation_context.agent, "canonical_model", None)):
            for content in llm_request.contents:
                if any(map(self._is_own_result, content.parts or ())):
                    content.parts = [
                        _as_text(p) if self._is_own_result(p) else p for p in content.parts or ()
                    ]

    def _is_own_result(self, part: types.Part) -> bool:
        result = part.function_response
        return result is not None and result.name == self.name and isinstance(as_read(result.response), str)


class _ContextOrigin(Origin):
    def __init__(self, context: Context) -> None:
        super().__init__(context.state.get(DEPS), context.function_call_id)
        self._context = context

    @property
    def can_ask(self) -> bool:
        return self.call_id is not None

    def ask(self, request: ApprovalRequest) -> bool:
        context = self._context
        if context.tool_confirmation is not None:
            return context.tool_confirmation.confirmed
        context.request_confirmation(
            hint=f"Approve this call of {request.action}?", payload=request.as_json()
        )
        context.actions.skip_summarization = True
        raise ConfirmationRequested


def as_read(result: Any) -> Any:
    """A result without the dict that ADK must have around it."""
    if isinstance(result, dict) and len(result) == 1:
        return result.get(_RESULT, result.get(_ERROR, result))
    return result


def is_error(result: Any) -> bool:
    return isinstance(result, dict) and bool(result.get(_ERROR))


def _takes_text(model: object) -> bool:
    """Gemini takes a result as a dict. LiteLLM's providers would read JSON quoted inside JSON."""
    return any(cls.__name__ == "LiteLlm" for cls in type(model).__mro__)


def _as_text(part: types.Part) -> types.Part:
    result = cast(types.FunctionResponse, part.function_response)
    plain = result.model_copy(update={"response": as_read(result.response)})
    return part.model_copy(update={"function_response": plain})


def _part(artifact: Any) -> types.Part:
    data = as_data(artifact)
    if isinstance(data, bytes):
        return types.Part.from_bytes(data=data, mime_type="application/octet-stream")
    return types.Part(text=render(data))
