"""LlamaIndex's tools, sent through a recording. What the model reads of a result is kept."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import ToolOutput

from portact.adapter.base import ToolInterceptor
from portact_adapters.llama_index.model import HANDOFF
from portact_adapters.llama_index.tool import ActionTool


@contextmanager
def divert(detour: ToolInterceptor) -> Iterator[None]:
    with _diverted(BaseWorkflowAgent, detour), _diverted(AgentWorkflow, detour):
        yield


def _diverted(kind: Any, detour: ToolInterceptor) -> Any:
    original = kind._call_tool

    async def call_tool(agent: Any, context: Any, tool: Any, arguments: dict[str, Any]) -> Any:
        if isinstance(tool, ActionTool) or (name := tool.metadata.name) == HANDOFF:
            return await original(agent, context, tool, arguments)
        real: list[ToolOutput] = []

        async def work() -> dict[str, Any]:
            real.append(output := await original(agent, context, tool, arguments))
            return {
                "blocks": [each.model_dump(mode="json") for each in output.blocks],
                "failed": output.is_error,
                "exception": output.exception,
            }

        kept = await detour(name, arguments, work, is_async=True)
        if real:
            return real[0]
        blocks = ChatMessage(blocks=kept["blocks"]).blocks
        return ToolOutput(
            name, blocks=blocks, raw_input=arguments, is_error=kept["failed"], exception=kept["exception"]
        )

    return patch.object(kind, "_call_tool", call_tool)
