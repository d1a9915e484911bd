"""Whether a graph is run with `stream` or with `astream`. Many of its possible parts work under only one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver

from portact.guard.clients import is_stoppable, reachable

_WRAPPERS = ("wrap_model_call", "wrap_tool_call")
_HOOKS = (*_WRAPPERS, "before_agent", "before_model", "after_model", "after_agent")


def must_be_sync(parts: Sequence[Any]) -> bool:
    return any(map(_is_sync_only, parts))


def may_be_sync(parts: Sequence[Any]) -> bool:
    """Sync costs a sync caller less. But only cancellation ends the retries of a client we do not know."""
    models = [part for part in parts if issubclass(type(part), BaseLanguageModel)]
    return (
        bool(models)
        and all(any(map(is_stoppable, reachable(model))) for model in models)
        and not any(map(_is_async_only, parts))
    )


def _is_sync_only(part: Any) -> bool:
    kind = type(part)
    if issubclass(kind, AgentMiddleware):
        own = _overrides(kind)
        return any(hook in own and f"a{hook}" not in own for hook in _WRAPPERS)
    return issubclass(kind, BaseCheckpointSaver) and _is_stub(kind.aget_tuple)


def _is_async_only(part: Any) -> bool:
    kind = type(part)
    if issubclass(kind, AgentMiddleware):
        own = _overrides(kind)
        return any(f"a{hook}" in own and hook not in own for hook in _HOOKS)
    if issubclass(kind, BaseCheckpointSaver):
        return _is_stub(kind.get_tuple)
    if not issubclass(kind, Runnable):
        return False
    held = vars(part)
    if "func" in held or "afunc" in held:  # A node, an edge or a tool made from functions.
        return held.get("func") is None
    return issubclass(kind, BaseTool) and _is_stub(kind._run)


def _overrides(kind: type) -> set[str]:
    return {name for cls in kind.__mro__ if cls is not AgentMiddleware for name in vars(cls)}


def _is_stub(method: Any) -> bool:
    return "NotImplementedError" in getattr(getattr(method, "__code__", None), "co_names", ())
