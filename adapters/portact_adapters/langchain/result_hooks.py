"""Finds the user's code that sees a tool's result before the model does, and applies PII rules."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, PIIMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.prebuilt import ToolNode

from portact.adapter.runtime import reachable


def has_result_hook(node: ToolNode) -> bool:
    """Whether the node has a wrapper that may check or change results. Middleware becomes such a wrapper."""
    # No public attribute gives the wrappers. They are the functions that a plain node lacks.
    plain = vars(ToolNode([]))
    wrappers = [value for name, value in vars(node).items() if callable(value) and plain.get(name) is None]
    middleware = [part for part in reachable(wrappers) if issubclass(type(part), AgentMiddleware)]
    return bool(wrappers) and not (middleware and all(map(_leaves_results_alone, middleware)))


def redacted(messages: Sequence[Any], rules: Sequence[PIIMiddleware[Any, Any]]) -> list[Any]:
    """`messages` with the rules applied to each result. By itself a rule reads only the last turn's."""
    checked = []
    for message in messages:
        for rule in rules if isinstance(message, ToolMessage) else ():
            state: Any = {"messages": [AIMessage(""), message]}
            update = rule.before_model(state, None) or {}  # type: ignore[arg-type]
            message = update.get("messages", [message])[-1]
        checked.append(message)
    return checked


def _leaves_results_alone(middleware: Any) -> bool:
    if type(middleware) is PIIMiddleware:
        return not middleware.apply_to_tool_results
    return type(middleware) is HumanInTheLoopMiddleware
