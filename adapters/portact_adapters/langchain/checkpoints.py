"""A checkpointed thread after a stop. Left alone, it ends in a tool call that every provider refuses."""

from __future__ import annotations

import copy
from functools import partial, wraps
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import END, START
from langgraph.pregel import Pregel
from langgraph.types import StateUpdate

from portact.concurrency.executors import exempt_thread_from_join
from portact.concurrency.job import Job
from portact.run.run import Run
from portact.types.records import INTERRUPTED

# Keeps what finished tasks wrote, which any other update would lose, and drops the tasks that are left.
_CLEAR = [StateUpdate(None, END)]


def fenced(graph: Pregel[Any], run: Run) -> Pregel[Any]:
    """A copy for `run` that saves nothing once the caller has moved on. A node may end long after that."""
    saver = graph.checkpointer
    if not isinstance(saver, BaseCheckpointSaver):
        return graph

    def is_late() -> bool:
        return run.abandoned and run.parent is not None and run.parent.finished

    def write(method: str, config: Any, *args: Any, **kwargs: Any) -> Any:
        exempt_thread_from_join()
        return config if is_late() else getattr(saver, method)(config, *args, **kwargs)

    async def awrite(method: str, config: Any, *args: Any, **kwargs: Any) -> Any:
        return config if is_late() else await getattr(saver, method)(config, *args, **kwargs)

    graph = copy.copy(graph)
    graph.checkpointer = copy.copy(saver)
    for method in ("put", "put_writes"):
        for name, twin in ((method, write), (f"a{method}", awrite)):
            # LangGraph reads the signature, to learn whether the saver takes a task's path.
            vars(graph.checkpointer)[name] = wraps(getattr(saver, name))(partial(twin, name))
    return graph


def closing(graph: Pregel[Any], settings: Any, query: str, answer: str | None, is_sync: bool) -> Job[None]:
    """Work that answers every open call, and adds the answer that the user was given instead."""
    thread: Any = {"configurable": {key: value for key, value in settings.items() if key != "checkpoint_id"}}

    def updates(state: Any) -> list[list[StateUpdate]]:
        saved = state.values.get("messages", [])
        messages = _ending(convert_to_messages(saved), query, answer)
        if isinstance(graph.channels["messages"], LastValue):  # It has no reducer.
            messages = [*saved, *messages]
        return [_CLEAR, [StateUpdate({"messages": messages}, _writer(graph))], _CLEAR]

    def close() -> None:
        graph.bulk_update_state(thread, updates(graph.get_state(thread)))

    async def aclose() -> None:
        await graph.abulk_update_state(thread, updates(await graph.aget_state(thread)))

    return Job(close if is_sync else aclose)


def _writer(graph: Pregel[Any]) -> str:
    return next(name for name in ("model", "agent", *graph.nodes) if name in graph.nodes and name != START)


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
