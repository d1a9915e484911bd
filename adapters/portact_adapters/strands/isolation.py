"""A separate Strands agent for each run, since an agent holds one conversation and takes one caller."""

import copy
from collections.abc import Iterator
from inspect import signature
from types import MethodType
from typing import Any

from strands import Agent, ModelRetryStrategy
from strands.agent.conversation_manager import ConversationManager
from strands.hooks import HookRegistry

from portact_adapters.strands._compat import copy_middleware, session_of

_OPTIONS = signature(Agent).parameters.keys() - {"messages", "state"}


def copy_for_run(agent: Agent) -> Agent:
    """A new agent with the settings of `agent`. They share a conversation only if a session saves it."""
    fresh = Agent(agent.model, callback_handler=None)
    fields = {name: value for name, value in vars(agent).items() if name != "tool_caller"}
    copies = {}
    if session_of(agent) is None:
        fresh.load_snapshot(agent.take_snapshot(include=["messages", "state", "model_state"]))
        fields = {name: value for name, value in fields.items() if _is_setting(name, fresh)}
        for name, value in fields.items():
            if isinstance(value, ConversationManager | ModelRetryStrategy):  # Both keep counts.
                copies[id(value)] = fields[name] = copy.copy(value)
    # The new registry knows no tool providers, so it does not close them when it is collected.
    tools = fresh.tool_registry
    for name in ("registry", "dynamic_tools", "sort_tool_specs"):
        setattr(tools, name, copy.copy(getattr(agent.tool_registry, name)))
    vars(fresh).update(fields, tool_registry=tools, hooks=_InheritedHooks(agent.hooks, copies))
    fresh.__class__ = type(agent)
    copy_middleware(agent, fresh)
    return fresh


def _is_setting(name: str, fresh: Agent) -> bool:
    """Any other field is state that an agent builds for itself. So state that Strands adds is not shared."""
    return name.lstrip("_") in _OPTIONS or isinstance(vars(fresh).get(name), str | None)


class _InheritedHooks(HookRegistry):
    """Another agent's hooks, and then its own. A method of a copied object is called on the copy."""

    def __init__(self, inherited: HookRegistry, copies: dict[int, Any]) -> None:
        super().__init__()
        self._inherited, self._copies = inherited, copies

    def get_callbacks_for(self, event: Any) -> Iterator[Any]:
        for callback in self._inherited.get_callbacks_for(event):
            owner = self._copies.get(id(getattr(callback, "__self__", None)))
            yield callback if owner is None else MethodType(callback.__func__, owner)
        yield from super().get_callbacks_for(event)
