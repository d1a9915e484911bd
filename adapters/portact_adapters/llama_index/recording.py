"""Sends the calls of LlamaIndex's own tools through a recording, which keeps what the model reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import ToolOutput

from portact.adapter import ToolInterceptor
from portact_adapters.llama_index import _compat
from portact_adapters.llama_index.tool import HANDOFF, ActionTool


@contextmanager
def intercept(interceptor: ToolInterceptor) -> Iterator[None]:
    """For the length of a `with` block, send each call of a native tool through `interceptor`."""
    with _patched(BaseWorkflowAgent, interceptor), _patched(AgentWorkflow, interceptor):
        yield


def _patched(agent_class: type, interceptor: ToolInterceptor) -> Any:
    original = _compat.tool_caller(agent_class, needed_for="recording its tools")

    async def call_tool(agent: Any, context: Any, tool: Any, arguments: dict[str, Any]) -> Any:
        if isinstance(tool, ActionTool) or (name := tool.metadata.name) == HANDOFF:
            return await original(agent, context, tool, arguments)
        real: list[ToolOutput] = []

        async def work() -> dict[str, Any]:
            output = await original(agent, context, tool, arguments)
            real.append(output)
            blocks = [each.model_dump(mode="json") for each in output.blocks]
            return {"blocks": blocks, "failed": output.is_error, "exception": output.exception}

        kept = await interceptor(name, arguments, work, is_async=True)
        if real:
            return real[0]
        blocks = ChatMessage(blocks=kept["blocks"]).blocks
        return ToolOutput(
            name, blocks=blocks, raw_input=arguments, is_error=kept["failed"], exception=kept["exception"]
        )

    return patch.object(agent_class, _compat.TOOL_CALLER, call_tool)
