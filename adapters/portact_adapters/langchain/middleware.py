"""Calls whose arguments LangChain could not parse, handed to their actions all the same."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, ToolCall

from portact.core.arguments.parse import as_dict
from portact_adapters.langchain.tool import ActionTool


class RepairToolCalls(AgentMiddleware[Any, Any]):
    """For `create_agent`, which otherwise ends with an empty answer when a model writes faulty JSON."""

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse]
    ) -> ModelResponse:
        return _repaired(request, handler(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return _repaired(request, await handler(request))


def _repaired(request: ModelRequest[Any], response: ModelResponse) -> ModelResponse:
    for message in response.result:
        if isinstance(message, AIMessage):
            recover_calls(message, request.tools)
    return response


def recover_calls(message: AIMessage, tools: Iterable[Any]) -> None:
    """Edit `message` in place. Other tools' calls are left alone: they could run on their defaults."""
    if not message.invalid_tool_calls:
        return
    ours = {tool.name for tool in tools if isinstance(tool, ActionTool)}
    message.tool_calls += [
        ToolCall(name=name, args=as_dict(call["args"]), id=call["id"] or uuid4().hex[:9], type="tool_call")
        for call in message.invalid_tool_calls
        if (name := call["name"] or "") in ours
    ]
    message.invalid_tool_calls = [call for call in message.invalid_tool_calls if call["name"] not in ours]
