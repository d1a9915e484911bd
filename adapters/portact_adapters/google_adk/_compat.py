"""Every use of ADK's private names."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool

from portact.adapter import PrivateDetails
from portact.adapter.runtime import RunExecutor

PRIVATE_NAMES = ("_call_tool_async", "_require_confirmation", "_sync_runner")
TOOL_CALLER = "google.adk.flows.llm_flows.tools._caller._call_tool_async"

_private = PrivateDetails("google-adk", tested="2.17")
_THREADS = RunExecutor()


def tool_caller() -> Callable[..., Any]:
    """The function through which ADK calls every tool. A recording replaces it at `TOOL_CALLER`."""
    module, _, name = TOOL_CALLER.rpartition(".")
    caller: Callable[..., Any] = _private.get(module, name, needed_for="recording its tools")
    return caller


def always_needs_confirmation(tool: BaseTool) -> bool:
    """Whether the tool was made with `require_confirmation=True`, and not with a predicate."""
    if isinstance(tool, FunctionTool):
        return _private.get(tool, "_require_confirmation", needed_for="importing a FunctionTool") is True
    return getattr(tool, "_require_confirmation", None) is True


def sync_functions_in_threads() -> AbstractContextManager[None]:
    """Run sync tools in daemon threads. By default they block the loop, and ADK's own pool blocks exit."""
    module, feature = "google.adk.utils._sync_runner", "running its sync tools under a deadline"
    use_executor = _private.get(module, "use_executor_for_sync_callables", needed_for=feature)
    scope: AbstractContextManager[None] = use_executor(_THREADS)
    return scope
