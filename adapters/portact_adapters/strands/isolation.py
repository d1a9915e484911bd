"""A Strands agent is one conversation, and refuses a second caller. So each run gets a twin."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

from strands import Agent
from strands.agent.state import AgentState

# What `Agent.__init__` sets up for one caller.
_FRESH = (
    "event_loop_metrics",
    "trace_span",
    "_cancel_lock",
    "_cancel_message",
    "_cancel_signal",
    "_checkpoint",
    "_concurrency",
    "_deferred_cancel",
    "_direct_tool_calls",
    "_external_cancel_signal",
    "_interrupt_state",
    "_invoking_depth",
)


def twin_of(agent: Agent) -> Agent:
    """A copy with its own middleware. It shares the conversation only if a session manager saves that."""
    twin = object.__new__(type(agent))
    vars(twin).update(vars(agent), tool_registry=_own_tools(agent.tool_registry))
    twin.tool_caller = type(agent.tool_caller)(twin)
    twin._middleware_registry = own_middleware(agent._middleware_registry)
    if agent._session_manager is None:
        _separate(twin)
    return twin


def own_middleware(registry: Any) -> Any:
    own = copy.copy(registry)
    own._handlers = {stage: list(handlers) for stage, handlers in registry._handlers.items()}
    return own


def _own_tools(registry: Any) -> Any:
    own = copy.copy(registry)
    own.registry, own.dynamic_tools = dict(registry.registry), dict(registry.dynamic_tools)
    own._tool_providers = []  # An agent that is collected closes these.
    return own


def _separate(twin: Agent) -> None:
    blank = Agent(twin.model, callback_handler=None)
    vars(twin).update({name: getattr(blank, name) for name in _FRESH})
    twin.messages, twin._model_state = copy.deepcopy((twin.messages, twin._model_state))
    twin.state = AgentState(twin.state.get())
    copies = {}
    for name in ("conversation_manager", "_retry_strategy"):  # Both count as they go, from their hooks.
        original = getattr(twin, name)
        copies[id(original)] = vars(twin)[name] = copy.copy(original)
    twin.hooks = copy.copy(twin.hooks)
    twin.hooks._registered_callbacks = {
        event: [_rebound(entry, copies) for entry in entries]
        for event, entries in twin.hooks._registered_callbacks.items()
    }


def _rebound(entry: Any, copies: dict[int, Any]) -> Any:
    if (owner := copies.get(id(getattr(entry.callback, "__self__", None)))) is None:
        return entry
    return replace(entry, callback=entry.callback.__func__.__get__(owner))
