"""The parts of a graph that work under `invoke`, but raise under `ainvoke`."""

from __future__ import annotations

from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.checkpoint.base import BaseCheckpointSaver


def is_sync_only(part: Any) -> bool:
    kind = type(part)
    if issubclass(kind, AgentMiddleware):
        overrides = {name for cls in kind.__mro__ if cls is not AgentMiddleware for name in vars(cls)}
        return any(
            hook in overrides and f"a{hook}" not in overrides
            for hook in ("wrap_model_call", "wrap_tool_call")
        )
    if issubclass(kind, BaseCheckpointSaver):
        method = kind.aget_tuple
        return "NotImplementedError" in getattr(getattr(method, "__code__", None), "co_names", ())
    return False
