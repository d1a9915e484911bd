"""Sends the calls of LangChain's own tools through a recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

from langchain_core.tools import BaseTool

from portact.adapter import ToolInterceptor
from portact_adapters.langchain.importer import injected_arguments
from portact_adapters.langchain.tool import ActionTool


@contextmanager
def intercept(interceptor: ToolInterceptor) -> Iterator[None]:
    """Send each tool's body through `interceptor`. Its validation and its callbacks still run."""
    with (
        patch.object(BaseTool, "run", _intercepted(BaseTool.run, "_run", interceptor)),
        patch.object(BaseTool, "arun", _intercepted(BaseTool.arun, "_arun", interceptor)),
    ):
        yield


def _intercepted(original: Any, body: str, interceptor: ToolInterceptor) -> Any:
    def run(tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(tool, ActionTool):
            return original(tool, tool_input, *args, **kwargs)
        own = getattr(tool, body)
        asked = tool_input
        if isinstance(tool_input, dict):
            hidden = {*injected_arguments(tool), "run_manager", "callbacks"}
            asked = {name: value for name, value in tool_input.items() if name not in hidden}

        @wraps(own)  # LangChain passes the config and callbacks only to a signature that names them.
        def stand_in(*given: Any, **named: Any) -> Any:
            work, call_id = partial(own, *given, **named), kwargs.get("tool_call_id")
            return interceptor(tool.name, asked, work, is_async=body == "_arun", call_id=call_id)

        copied = copy(tool)
        vars(copied)[body] = stand_in
        return original(copied, tool_input, *args, **kwargs)

    return run
