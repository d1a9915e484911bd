"""Strands' tools, sent through a recording. Only their results are kept, and not what they stream."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

from strands.interrupt import InterruptException
from strands.middleware import ToolResultEvent
from strands.tools.executors import _executor

from portact.adapter.base import ToolInterceptor
from portact_adapters.strands.reporter import takes_answer
from portact_adapters.strands.tool import ActionTool


def divert(detour: ToolInterceptor) -> AbstractContextManager[object]:
    original = _executor._run_tool

    def run_tool(context: Any, *rest: Any) -> Any:
        events, tool = original(context, *rest), context.tool
        is_exempt = tool is None or isinstance(tool, ActionTool) or takes_answer(tool)
        return events if is_exempt else diverted(context.tool_use, events)

    async def diverted(use: Any, events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        async def work() -> Any:
            *_, last = [event async for event in events]
            if not isinstance(last, ToolResultEvent):
                raise InterruptException(last.interrupts[0])
            return last.tool_result

        result = await detour(use["name"], use["input"], work, is_async=True)
        yield ToolResultEvent({**result, "toolUseId": use["toolUseId"]})

    return patch.object(_executor, "_run_tool", run_tool)
