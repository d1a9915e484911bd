"""CrewAI's tools, sent through a recording."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.structured_tool import CrewStructuredTool

from portact.adapter.base import ToolInterceptor
from portact_adapters.crewai.tool import ActionTool


@contextmanager
def divert(detour: ToolInterceptor) -> Iterator[None]:
    """An agent calls `run`, or `invoke` if its model writes calls as text. Our own tool overrides `run`."""
    original = CrewStructuredTool.invoke

    def invoke(tool: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        work = partial(original, tool, input, *args, **kwargs)
        return work() if isinstance(tool._original_tool, ActionTool) else detour(tool.name, input, work)

    with (
        _diverted(BaseTool, detour),
        _diverted(Tool, detour),
        patch.object(CrewStructuredTool, "invoke", invoke),
    ):
        yield


def _diverted(kind: Any, detour: ToolInterceptor) -> Any:
    original = kind.run

    def run(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return detour(tool.name, list(args) or kwargs, partial(original, tool, *args, **kwargs))

    return patch.object(kind, "run", run)
