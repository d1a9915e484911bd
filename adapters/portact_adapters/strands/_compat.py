"""Every use of a private name of Strands."""

import copy
import json
from functools import partial
from typing import Any
from unittest.mock import patch

from pydantic import BaseModel

from portact.adapter import PrivateDetails

PRIVATE_NAMES = (
    "_default_structured_output_model",
    "_executor",
    "_interrupt_state",
    "_run_tool",
    "_handlers",
    "_middleware_registry",
    "_session_manager",
    "_tool_context",
    "_wrap_tool_result",
)

TOOL_CONTEXT = "_tool_context"  # The keyword by which a tool is given its `ToolContext`.

details = PrivateDetails("strands-agents", tested="1.70")
_for_guard = partial(details.get, needed_for="guarding an agent")


def session_of(agent: Any) -> Any:
    """The session manager that saves the agent's conversation, or `None`."""
    return _for_guard(agent, "_session_manager")


def output_type_of(agent: Any) -> Any:
    """The agent's `structured_output_model`, or `None`."""
    return getattr(agent, "_default_structured_output_model", None)


def drop_interrupts(agent: Any) -> None:
    """Stop waiting for answers. Until then Strands refuses any new message."""
    state = _for_guard(agent, "_interrupt_state")
    if state.activated:
        state.deactivate()


def copy_middleware(source: Any, target: Any) -> None:
    """Give `target` the middleware of `source`, in lists of its own."""
    registry = copy.copy(_for_guard(source, "_middleware_registry"))
    registry._handlers = {stage: list(each) for stage, each in _for_guard(registry, "_handlers").items()}
    target._middleware_registry = registry


def keeping_objects(tool: Any) -> Any:
    """A copy of a function's tool that passes on a value such as a generator, and not its `str`."""
    wrap = getattr(tool, "_wrap_tool_result", None)
    if wrap is None:
        return tool

    def wrap_result(call_id: str, result: Any, **rest: Any) -> Any:
        is_tool_result = isinstance(result, dict) and {"status", "content"} <= result.keys()
        if not is_tool_result and not isinstance(result, BaseModel):
            try:
                json.dumps(result)
            except (RecursionError, TypeError, ValueError):
                result = {"status": "success", "content": [{"json": result}]}
        return wrap(call_id, result, **rest)

    keeping = copy.copy(tool)
    keeping._wrap_tool_result = wrap_result
    return keeping


def wrap_tool_runner(wrapper: Any) -> Any:
    """A context manager in which `wrapper(original, context, ...)` runs every tool."""
    executor = details.get("strands.tools.executors", "_executor", needed_for="recording its tools")
    original = details.get(executor, "_run_tool", needed_for="recording its tools")
    return patch.object(executor, "_run_tool", partial(wrapper, original))
