"""Exports an action as a `pydantic_ai.Tool`."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from typing import Any, cast

from pydantic_ai import ApprovalRequired, CustomEvent, ModelResponse, RunContext, Tool, ToolReturn

from portact import BaseAction
from portact.adapter import Origin, SavedAnswer, ainvoke
from portact.adapter.runtime import depends_on_caller, is_available
from portact.adapter.schemas import tool_schema
from portact.adapter.values import UNPARSED, as_data, as_dict, render
from portact.policies import ApprovalRequest
from portact_adapters.pydantic_ai import _compat
from portact_adapters.pydantic_ai.messages import as_binary

QUESTION = "portact_approval:"
"""With a call's id after it, the key under which a reply's metadata holds what a person was shown."""

ASKS_ITSELF = "portact_asks_itself"
"""In a tool's metadata: both the tool and its action are marked for approval, and one question is enough."""

current_context: ContextVar[RunContext[Any] | None] = ContextVar("portact_run_context", default=None)
"""The context of the Pydantic AI run that is calling an action, if any."""


@dataclass(kw_only=True)
class ActionProgress(CustomEvent, name="portact_progress"):
    """The event in Pydantic AI's own stream that tells how far an action is."""

    message: str
    done: float | None = None
    total: float | None = None


class _Lenient:
    """Stands in for the tool's validator, whose refusals spend the retry budget: the second ends a run."""

    def validate_json(self, arguments: Any, **_: Any) -> dict[str, Any]:
        return as_dict(arguments)

    validate_python = validate_json


class ActionFunction:
    """The function of an exported tool."""

    def __init__(self, action: BaseAction) -> None:
        self.action = action

    async def __call__(self, ctx: RunContext[Any], /, **arguments: Any) -> str | list[Any] | ToolReturn:
        token, origin = current_context.set(ctx), _RunOrigin(ctx, arguments)
        try:
            output = await ainvoke(self.action, arguments, origin)
        finally:
            current_context.reset(token)
        await origin.flush_progress()
        # A failure is returned too: `ToolFailed` would reach the model wrapped in JSON, unlike elsewhere.
        revealed = output.control.tools if isinstance(output.control, ToolReturn) else None
        if output.artifact:
            return ToolReturn(output.text, metadata=as_data(output.output_value), tools=revealed)
        binaries = map(as_binary, output.media)
        # A model raises for any other kind of file, which the text describes all the same.
        files = [file for file in binaries if file.is_image or file.is_document or file.is_audio]
        value = [output.text, *files] if files else output.text
        return ToolReturn(value, tools=revealed) if revealed else value


class _RunOrigin(Origin):
    """Asks a person by deferring the call. The question is saved in the metadata of the model's reply."""

    rounds_numbers = True

    def __init__(self, ctx: RunContext[Any], arguments: dict[str, Any]) -> None:
        super().__init__(ctx.deps, ctx.tool_call_id)
        self._ctx, self._arguments, self._is_approved = ctx, arguments, ctx.tool_call_approved
        self._loop = asyncio.get_running_loop()
        self._last_progress: Future[Any] | None = None
        replies = (message for message in reversed(ctx.messages) if isinstance(message, ModelResponse))
        self._reply = next(replies, None) or ModelResponse([])
        self._calls = [call for call in self._reply.tool_calls if call.tool_call_id == self.call_id]
        for call in self._calls:
            if isinstance(call.args, str) and as_dict(call.args) == arguments:
                self.arguments_text = call.args
            # Otherwise the history would say that a call which ran was invalid JSON.
            if (
                UNPARSED not in arguments
                and UNPARSED in call.args_as_dict()
                and as_dict(call.args) == arguments
            ):
                call.args = render(arguments)

    @property
    def can_ask(self) -> bool:
        return self._ctx.tool_call_approved or _compat.can_defer(self._ctx)

    def on_progress(self, message: str, done: float | None, total: float | None) -> None:
        if not self._loop.is_closed():
            emitting = self._ctx.emit(ActionProgress(message=message, done=done, total=total))
            self._last_progress = asyncio.run_coroutine_threadsafe(emitting, self._loop)

    async def flush_progress(self) -> None:
        """Wait until the progress is in the stream, so that it comes before the result."""
        if self._last_progress is not None:
            with suppress(Exception):  # A tool that a capability holds may emit no custom event.
                await asyncio.wrap_future(self._last_progress)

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
        function, action.tool_name, action.tool_description, tool_schema(action), takes_ctx=True
    ).function_schema
    schema.validator = cast(Any, _Lenient())
    if options.get("requires_approval") and action.requires_approval is True and action.approver is None:
        options["metadata"] = {**(options.get("metadata") or {}), ASKS_ITSELF: True}
    if depends_on_caller(action):
        options["prepare"] = partial(_prepare, action, options.get("prepare"))
    # Left unset, `strict` lets Pydantic AI close every open object in the schema.
    return Tool(function, function_schema=schema, **{"name": action.tool_name, "strict": False, **options})


async def _prepare(action: BaseAction, users_prepare: Any, ctx: RunContext[Any], definition: Any) -> Any:
    """The tool's definition for one request, or `None` to hide it from this caller."""
    if not is_available(action, ctx.deps):
        return None
    prepared = definition if users_prepare is None else users_prepare(ctx, definition)
    return await prepared if isawaitable(prepared) else prepared
