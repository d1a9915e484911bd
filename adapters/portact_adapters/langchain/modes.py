"""Tells whether a part of a graph works only under `stream`, or only under `astream`."""

from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from portact_adapters.langchain.tool import ActionTool


def needs_sync(part: Any) -> bool:
    """Whether `part` fails under `astream`."""
    return _wraps_only(part, "wrap", "awrap")


def may_need_async(part: Any) -> bool:
    """Whether `part` may fail under `stream`. `reachable` skips long lists, so they are read here."""
    kind = type(part)
    if issubclass(kind, Pregel):
        return any(may_need_async(node.bound) for node in part.nodes.values())
    if issubclass(kind, ToolNode):
        return any(map(may_need_async, part.tools_by_name.values()))
    if issubclass(kind, StructuredTool | Tool):
        return part.func is None
    if issubclass(kind, BaseTool):  # `_run` is abstract, so an async tool has one that only raises.
        return kind._arun not in (BaseTool._arun, ActionTool._arun)
    if issubclass(kind, BaseCheckpointSaver):
        return hasattr(part, "loop") or kind.get_tuple is BaseCheckpointSaver.get_tuple
    if issubclass(kind, Runnable):
        return "afunc" in vars(part) and vars(part).get("func") is None
    return _wraps_only(part, "awrap", "wrap")


def _wraps_only(part: Any, present: str, absent: str) -> bool:
    """Whether `part` is middleware that wraps calls in one mode, and not in the other."""
    if not issubclass(type(part), AgentMiddleware):
        return False
    own = {name for cls in type(part).__mro__ if cls is not AgentMiddleware for name in vars(cls)}
    return any(f"{present}_{of}_call" in own and f"{absent}_{of}_call" not in own for of in ("model", "tool"))
