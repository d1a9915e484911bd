"""Exports an action as a `pydantic_ai.Tool`."""

from contextvars import ContextVar
from typing import Any, cast

from pydantic_ai import ApprovalRequired, ModelResponse, RunContext, Tool, ToolReturn

from portact import BaseAction
from portact.adapter import Origin, SavedAnswer, ainvoke
from portact.adapter.schemas import tool_schema
from portact.adapter.values import UNPARSED, as_data, as_dict, render
from portact.policies import ApprovalRequest
from portact_adapters.pydantic_ai import _compat

QUESTION = "portact_approval:"
"""With a call's id after it, the key under which a reply's metadata holds what a person was shown."""

current_context: ContextVar[RunContext[Any] | None] = ContextVar("portact_run_context", default=None)
"""The context of the Pydantic AI run that is calling an action, if any."""


class _Lenient:
    """Stands in for the tool's validator, whose refusals spend the retry budget: the second ends a run."""

    def validate_json(self, arguments: Any, **_: Any) -> dict[str, Any]:
        return as_dict(arguments)

    validate_python = validate_json


class ActionFunction:
    """The function of an exported tool."""

    def __init__(self, action: BaseAction) -> None:
        self.action = action

    async def __call__(self, ctx: RunContext[Any], /, **arguments: Any) -> str | ToolReturn:
        token = current_context.set(ctx)
        try:
            output = await ainvoke(self.action, arguments, _RunOrigin(ctx, arguments))
        finally:
            current_context.reset(token)
        # A failure is returned too: `ToolFailed` would reach the model wrapped in JSON, unlike elsewhere.
        if output.artifact:
            return ToolReturn(output.text, metadata=as_data(output.output_value))
        return output.text


class _RunOrigin(Origin):
    """Asks a person by deferring the call. The question is saved in the metadata of the model's reply."""

    def __init__(self, ctx: RunContext[Any], arguments: dict[str, Any]) -> None:
        super().__init__(ctx.deps, ctx.tool_call_id)
        self._ctx, self._arguments, self._is_approved = ctx, arguments, ctx.tool_call_approved
        replies = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
        self._reply = next(replies, None) or ModelResponse([])
        self._calls = [call for call in self._reply.tool_calls if call.tool_call_id == self.call_id]
        for call in self._calls:  # Otherwise the history would say that a call which ran was invalid JSON.
            if (
                UNPARSED not in arguments
                and UNPARSED in call.args_as_dict()
                and as_dict(call.args) == arguments
            ):
                call.args = render(arguments)

    @property
    def can_ask(self) -> bool:
        return self._ctx.tool_call_approved or _compat.can_defer(self._ctx)

    def ask(self, request: ApprovalRequest) -> bool | SavedAnswer:
        key, metadata = f"{QUESTION}{self.call_id}", self._reply.metadata or {}
        if not self._is_approved:
            self._reply.metadata = {**metadata, key: request.as_json()}
            raise ApprovalRequired(request.as_json())
        self._is_approved = False  # If the answer proves to be for other arguments, the next `ask` pauses.
        if key not in metadata:  # Pydantic AI itself asked, about the call as the model wrote it.
            return True
        is_edited = all(as_dict(call.args) != self._arguments for call in self._calls)  # By `override_args`.
        return SavedAnswer(metadata[key], True, is_edited=is_edited)


def export(action: BaseAction, **options: Any) -> Tool[Any]:
    """The tool for `action`. `options` are those of `Tool`."""
    function = ActionFunction(action)
    schema = Tool.from_schema(
        function, action.tool_name, action.description, tool_schema(action), takes_ctx=True
    ).function_schema
    schema.validator = cast(Any, _Lenient())
    # Left unset, `strict` lets Pydantic AI close every open object in the schema.
    return Tool(function, function_schema=schema, **{"name": action.tool_name, "strict": False, **options})
