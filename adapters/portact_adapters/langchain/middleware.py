"""Hands actions the tool calls that LangChain could not parse, or parsed too freely, as they were sent."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, ToolCall
from langchain_core.tracers.context import register_configure_hook
from pydantic import ValidationError

from portact.adapter import fresh_call_id
from portact.adapter.runtime import is_available
from portact.adapter.values import NOT_AN_OBJECT, as_dict
from portact_adapters.langchain.messages import show_tool_media
from portact_adapters.langchain.tool import ActionTool

_MAX_RETRIES = 3


class RepairToolCalls(AgentMiddleware[Any, Any]):
    """Middleware for `create_agent`, which otherwise ends on faulty JSON, or completes it in a stream.

    It also applies `show_tool_media`, so that a tool's picture reaches a Chat Completions model, and hides
    each action that is not `available` to the caller.
    """

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        retries = 0
        while True:
            try:
                with _listening() as stream:
                    return _repaired(request, handler(_prepared(request)), stream)
            except ValidationError as error:
                request = _with_complaint(request, error, retries)
                retries += 1

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        retries = 0
        while True:
            try:
                with _listening() as stream:
                    return _repaired(request, await handler(_prepared(request)), stream)
            except ValidationError as error:
                request = _with_complaint(request, error, retries)
                retries += 1


def recover_calls(message: AIMessage, tools: Iterable[Any]) -> None:
    """Make the unparsed calls of actions in `message` runnable. Other tools could run on their defaults."""
    ours = _action_names(tools)
    message.tool_calls += [
        ToolCall(name=name, args=as_dict(call["args"]), id=call["id"] or fresh_call_id(), type="tool_call")
        for call in message.invalid_tool_calls
        if (name := call["name"] or "") in ours
    ]
    message.invalid_tool_calls = [call for call in message.invalid_tool_calls if call["name"] not in ours]


class _Stream(BaseCallbackHandler):
    """Keeps the argument text of streamed calls, which the finished message no longer has."""

    run_inline = True

    def __init__(self) -> None:
        self._open: dict[Any, list[str]] = {}
        self._ids: dict[str, list[list[str]]] = {}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: Any = None, **_: Any) -> None:
        for piece in getattr(getattr(chunk, "message", None), "tool_call_chunks", ()):
            key = run_id, piece["index"]
            if piece["id"] and not any(
                text is self._open.get(key) for text in self._ids.get(piece["id"], ())
            ):
                self._open[key] = []
                self._ids.setdefault(piece["id"], []).append(self._open[key])
            self._open.setdefault(key, []).append(piece["args"] or "")

    def text(self, call_id: str | None) -> str | None:
        """`None` unless exactly one streamed call had this id."""
        texts = self._ids.get(call_id or "", [])
        return "".join(texts[0]) if len(texts) == 1 else None


_stream: ContextVar[_Stream | None] = ContextVar("portact_stream", default=None)
register_configure_hook(_stream, inheritable=True)


@contextmanager
def _listening() -> Iterator[_Stream]:
    token = _stream.set(stream := _Stream())
    try:
        yield stream
    finally:
        _stream.reset(token)


def _prepared(request: ModelRequest[Any]) -> ModelRequest[Any]:
    deps = getattr(request.runtime, "context", None)
    offered = [t for t in request.tools if not isinstance(t, ActionTool) or is_available(t.action, deps)]
    if len(offered) < len(request.tools):
        request = request.override(tools=offered)
    return _with_media_shown(request)


def _with_media_shown(request: ModelRequest[Any]) -> ModelRequest[Any]:
    shown: list[Any] = show_tool_media(request.messages)
    return request if len(shown) == len(request.messages) else request.override(messages=shown)


def _repaired(request: ModelRequest[Any], response: ModelResponse, stream: _Stream) -> ModelResponse:
    ours = _action_names(request.tools)
    for message in response.result:
        if isinstance(message, AIMessage):
            for call in message.tool_calls:
                if call["name"] in ours and (text := stream.text(call["id"])):
                    call["args"] = as_dict(text)
            recover_calls(message, request.tools)
    return response


def _with_complaint(request: ModelRequest[Any], error: ValidationError, retries: int) -> ModelRequest[Any]:
    """Arguments such as `[1]` make the model client drop the whole reply, so there is no call to answer."""
    if retries == _MAX_RETRIES or any(
        fault["loc"][::2] != ("tool_calls", "args") for fault in error.errors()
    ):
        raise error
    note = HumanMessage(f"Error: {NOT_AN_OBJECT} None of the calls in your last reply was run.")
    return request.override(messages=[*request.messages, note])


def _action_names(tools: Iterable[Any]) -> set[str]:
    return {tool.name for tool in tools if isinstance(tool, ActionTool)}
