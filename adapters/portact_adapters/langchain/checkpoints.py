"""A graph's checkpointer under a guard, and reading and closing its saved thread."""

import asyncio
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import END, START
from langgraph.types import StateUpdate

from portact.adapter import Message
from portact.adapter.runtime import exempt_thread_from_join, prepare_loop
from portact.adapter.values import INTERRUPTED
from portact_adapters.langchain.messages import from_native
from portact_adapters.langchain.threads import with_calls_answered

# Keeps what finished tasks wrote, which any other update would lose, and drops the tasks that are left.
_CLEAR = [StateUpdate(None, END)]
_SUPERSEDED = "Error: This call did not finish. It was waiting for a person when a new message came."


def thread_of(graph: Any, config: Any) -> dict[str, Any] | None:
    """The settings that name the caller's thread, if `config` or the graph itself has one."""
    settings = {**(graph.config or {}).get("configurable", {}), **(config or {}).get("configurable", {})}
    return settings if "thread_id" in settings else None


def with_guarded_saver(
    graph: Any, is_late: Callable[[], bool] = lambda: False, namespaces: set[str] | None = None
) -> Any:
    """A copy of `graph` whose checkpointer works in async code, and saves nothing once `is_late`.

    Args:
        namespaces: Is given the namespace of each graph and subgraph that uses the checkpointer.
    """
    saver = graph.checkpointer
    if not isinstance(saver, BaseCheckpointSaver):
        return graph

    def is_skipped(method: str, config: Any) -> bool:
        if namespaces is not None and config is not None:
            namespaces.add(config["configurable"].get("checkpoint_ns", ""))
        return method.startswith("put") and is_late()

    def call(method: str, *args: Any, **kwargs: Any) -> Any:
        exempt_thread_from_join()
        if is_skipped(method, args[0] if args else None):
            return args[0]
        return getattr(saver, method)(*args, **kwargs)

    async def acall(method: str, *args: Any, **kwargs: Any) -> Any:
        if is_skipped(method, args[0] if args else None):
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


def answered_thread(state: Any) -> list[BaseMessage]:
    """The messages in a graph's state, with a result for each call that is still open."""
    saved = convert_to_messages(state.values.get("messages", []))
    return with_calls_answered(saved, _SUPERSEDED if state.interrupts else INTERRUPTED)


async def read_thread(graph: Any, settings: dict[str, Any]) -> list[Message]:
    """The conversation that the graph has saved."""
    prepare_loop()  # A checkpointer that hangs in a thread must not keep the caller's loop from closing.
    state = await with_guarded_saver(graph).aget_state({"configurable": settings})
    return list(map(from_native, answered_thread(state)))


async def close_thread(graph: Any, settings: dict[str, Any], query: str, answer: str | None) -> None:
    """Answer each open tool call, as providers refuse a thread with one, and add what the user was told."""
    graph = with_guarded_saver(graph)
    thread = {"configurable": {key: value for key, value in settings.items() if key != "checkpoint_id"}}
    state = await graph.aget_state(thread)
    saved = convert_to_messages(state.values.get("messages", []))
    was_started = [each.text for each in saved if isinstance(each, HumanMessage)][-1:] == [query]
    if answer is None and state.interrupts and not was_started:  # Another request's pause waits here.
        return
    last = max((index for index, each in enumerate(saved) if each.type != "tool"), default=0)
    messages = with_calls_answered(saved[last:])[len(saved) - last :]
    if answer is not None:
        messages += [AIMessage(answer)] if was_started else [HumanMessage(query), AIMessage(answer)]
    if isinstance(graph.channels["messages"], LastValue):  # It has no reducer.
        messages = [*saved, *messages]
    node = next(name for name in ("model", "agent", *graph.nodes) if name in graph.nodes and name != START)
    await graph.abulk_update_state(thread, [_CLEAR, [StateUpdate({"messages": messages}, node)], _CLEAR])
