"""Whether a graph is run with `stream` or with `astream`. Many of its possible parts work under only one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.checkpoint.base import BaseCheckpointSaver

_WRAPPERS = ("wrap_model_call", "wrap_tool_call")


def must_be_sync(parts: Sequence[Any]) -> bool:
    return any(map(_is_sync_only, parts))


def _is_sync_only(part: Any) -> bool:
    kind = type(part)
    if issubclass(kind, AgentMiddleware):
        own = _overrides(kind)
        return any(hook in own and f"a{hook}" not in own for hook in _WRAPPERS)
    return issubclass(kind, BaseCheckpointSaver) and _is_stub(kind.aget_tuple)


def _overrides(kind: type) -> set[str]:
    return {name for cls in kind.__mro__ if cls is not AgentMiddleware for name in vars(cls)}


def _is_stub(method: Any) -> bool:
    return "NotImplementedError" in getattr(getattr(method, "__code__", None), "co_names", ())
