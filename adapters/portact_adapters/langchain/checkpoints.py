"""A checkpointed thread after a stop. Left alone, it ends in a tool call that every provider refuses."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.channels import LastValue
from langgraph.constants import END, START
from langgraph.pregel import Pregel
from langgraph.types import StateUpdate

from portact.core.job import Job
from portact.core.records import OUTCOME_UNKNOWN

_CUT_SHORT = f"Error: The run was stopped before this call returned. {OUTCOME_UNKNOWN}."
# Keeps what finished tasks wrote, which any other update would lose, and drops the tasks that are left.
_CLEAR = [StateUpdate(None, END)]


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
        ToolMessage(_CUT_SHORT, tool_call_id=call_id, name=name, status="error")
        for call_id, name in calls.items()
    ]
    if answer is not None:
        if asked != query:  # The agent was never started.
            ending.append(HumanMessage(query))
        ending.append(AIMessage(answer))
    return ending
