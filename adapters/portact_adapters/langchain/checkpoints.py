"""A checkpointed thread after a stop. Left alone, it ends in a tool call that every provider refuses."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.pregel import Pregel

from portact.core.job import Job
from portact.core.records import OUTCOME_UNKNOWN

_CUT_SHORT = f"Error: The run was stopped before this call returned. {OUTCOME_UNKNOWN}."


def closing(graph: Pregel[Any], config: Any, query: str, answer: str | None, is_sync: bool) -> Job[None]:
    """Work that answers every open call, and adds the answer that the user was given instead."""
    settings = config.get("configurable", {})
    thread: Any = {"configurable": {key: value for key, value in settings.items() if key != "checkpoint_id"}}

    def close() -> None:
        if messages := _ending(graph.get_state(thread), query, answer):
            graph.update_state(thread, {"messages": messages}, _writer(graph))

    async def aclose() -> None:
        if messages := _ending(await graph.aget_state(thread), query, answer):
            await graph.aupdate_state(thread, {"messages": messages}, _writer(graph))

    return Job(close if is_sync else aclose)


def _writer(graph: Pregel[Any]) -> str:
    return next(
        name for name in ("model", "agent", *graph.nodes) if name in graph.nodes and name != "__start__"
    )


def _ending(state: Any, query: str, answer: str | None) -> list[BaseMessage]:
    messages = state.values.get("messages", [])
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    last = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
    calls: list[Any] = [*last.tool_calls, *last.invalid_tool_calls] if last else []
    ending: list[BaseMessage] = [
        ToolMessage(_CUT_SHORT, tool_call_id=call["id"], name=call["name"], status="error")
        for call in calls
        if call["id"] not in answered
    ]
    if answer is not None:
        asked = next((message for message in reversed(messages) if isinstance(message, HumanMessage)), None)
        if asked is None or asked.text != query:  # The agent was never started.
            ending.append(HumanMessage(query))
        ending.append(AIMessage(answer))
    return ending
