"""Recording and replaying CrewAI's own tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from crewai.tools.base_tool import BaseTool, Tool
from crewai.tools.structured_tool import CrewStructuredTool

from portact.adapter import ToolInterceptor
from portact_adapters.crewai.tool import action_tool


@contextmanager
def intercept(interceptor: ToolInterceptor) -> Iterator[None]:
    """Send tool calls through `interceptor`. An agent uses `run`, or `invoke` for a call written as text."""

    def patched(kind: type, method: str) -> Any:
        original = getattr(kind, method)

        def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
            work = partial(original, tool, *args, **kwargs)
            if action_tool(tool) is not None:
                return work()
            if method == "invoke":
                return interceptor(tool.name, args[0] if args else kwargs["input"], work)
            return interceptor(tool.name, list(args) or kwargs, work)

        return patch.object(kind, method, call)

    with patched(BaseTool, "run"), patched(Tool, "run"), patched(CrewStructuredTool, "invoke"):
        yield
