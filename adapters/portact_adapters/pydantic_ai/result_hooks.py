"""Finds the user's code that sees a tool's result before the model does."""

from typing import Any

from pydantic_ai import AbstractToolset
from pydantic_ai.capabilities import AbstractCapability, DynamicCapability, Hooks

_HOOKS = ("after_tool_execute", "wrap_tool_execute", "get_wrapper_toolset")
_NOT_THE_USERS = ("pydantic_ai.", "portact_adapters.")


def is_result_hook(part: Any) -> bool:
    """Whether this part of an agent is a capability or a toolset that may check or change results."""
    kind = type(part)
    if issubclass(kind, DynamicCapability):  # What it does is known only during a run.
        return True
    # Only its `repr` tells which hooks are registered.
    if issubclass(kind, Hooks) and any(name in Hooks.__repr__(part) for name in _HOOKS):
        return True
    if issubclass(kind, AbstractCapability):
        return any(not getattr(kind, name).__module__.startswith(_NOT_THE_USERS) for name in _HOOKS)
    return issubclass(kind, AbstractToolset) and not kind.call_tool.__module__.startswith(_NOT_THE_USERS)
