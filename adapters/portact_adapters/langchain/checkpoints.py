"""A graph's checkpointer under a guard, and its saved thread after a stop."""

import asyncio
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import END, START
from langgraph.types import StateUpdate

from portact.adapter.runtime import exempt_thread_from_join
from portact.adapter.values import INTERRUPTED

# Keeps what finished tasks wrote, which any other update would lose, and drops the tasks that are left.
_CLEAR = [StateUpdate(None, END)]


def with_guarded_saver(graph: Any, is_late: Callable[[], bool] = lambda: False) -> Any:
    """A copy of `graph` whose checkpointer works in async code, and saves nothing once `is_late`."""
    saver = graph.checkpointer
    if not isinstance(saver, BaseCheckpointSaver):
        return graph

    def call(method: str, *args: Any, **kwargs: Any) -> Any:
        exempt_thread_from_join()
        if method.startswith("put") and is_late():
            return args[0]
        return getattr(saver, method)(*args, **kwargs)

    async def acall(method: str, *args: Any, **kwargs: Any) -> Any:
        if method.startswith("put") and is_late():
            return args[0]
        try:
            return await getattr(saver, f"a{method}")(*args, **kwargs)
        except NotImplementedError:  # Such as `SqliteSaver`, which has no async side.
            return await asyncio.to_thread(call, method, *args, **kwargs)

    graph = copy(graph)
    graph.checkpointer = copy(saver)
    for method in ("get_tuple", "get_delta_channel_history", "put", "put_writes"):
        for name, function in ((method, call), (f"a{method}", acall)):
            # LangGraph reads the signature, to learn whether the saver takes a task's path.
            vars(graph.checkpointer)[name] = wraps(getattr(saver, name))(partial(function, method))
    return graph


async def close_thread(graph: Any, settings: dict[str, Any], query: str, answer: str | None) -> None:
    """Answer each open tool call, as providers refuse a thread with one, and add what the user was told."""
    graph = with_guarded_saver(graph)
    thread = {"configurable": {key: value for key, value in settings.items() if key != "checkpoint_id"}}
    saved = (await graph.aget_state(thread)).values.get("messages", [])
    messages = _ending(convert_to_messages(saved), query, answer)
    if isinstance(graph.channels["messages"], LastValue):  # It has no reducer.
        messages = [*saved, *messages]
    node = next(name for name in ("model", "agent", *graph.nodes) if name in graph.nodes and name != START)
    await graph.abulk_update_state(thread, [_CLEAR, [StateUpdate({"messages": messages}, node)], _CLEAR])


def _ending(messages: list[BaseMessage], query: str, answer: str | None) -> list[BaseMessage]:
    calls: dict[str | None, str | None] = {}
    asked = None
    for message in messages:
        if isinstance(message, AIMessage):
            made: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
            calls = {call["id"]: call["name"] for call in made}
        elif isinstance(message, ToolMessage):
            calls.pop(message.tool_call_id, None)
        elif isinstance(message, HumanMessage):
            asked = message.text
    ending: list[BaseMessage] = [
        ToolMessage(INTERRUPTED, tool_call_id=call_id, name=name, status="error")
        for call_id, name in calls.items()
    ]
    if answer is not None:
        if asked != query:  # The agent was never started.
            ending.append(HumanMessage(query))
        ending.append(AIMessage(answer))
    return ending
