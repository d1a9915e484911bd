"""LangChain's own tools, sent through a recording."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

from langchain_core.tools import BaseTool

from portact.adapter.base import ToolInterceptor
from portact_adapters.langchain.tool import ActionTool


@contextmanager
def divert(detour: ToolInterceptor) -> Iterator[None]:
    with (
        patch.object(BaseTool, "run", _diverted(BaseTool.run, "_run", detour)),
        patch.object(BaseTool, "arun", _diverted(BaseTool.arun, "_arun", detour)),
    ):
        yield


def _diverted(original: Any, body: str, detour: ToolInterceptor) -> Any:
    """Only the tool's body is diverted, on a copy: its validation and its callbacks still run."""

    def run(tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(tool, ActionTool):
            return original(tool, tool_input, *args, **kwargs)
        own = getattr(tool, body)
        asked = tool._filter_injected_args(tool_input) if isinstance(tool_input, dict) else tool_input

        @wraps(own)  # LangChain passes the config and callbacks only to a signature that names them.
        def stand_in(*given: Any, **named: Any) -> Any:
            work, call_id = partial(own, *given, **named), kwargs.get("tool_call_id")
            return detour(tool.name, asked, work, is_async=body == "_arun", call_id=call_id)

        twin = copy(tool)
        vars(twin)[body] = stand_in
        return original(twin, tool_input, *args, **kwargs)

    return run
