"""A plugin that lets faulty argument text reach an action."""

from typing import Any

from strands.middleware import InvokeModelContext, InvokeModelStage, ModelStopReason
from strands.plugins import Plugin

from portact.adapter.values import as_dict
from portact_adapters.strands.messages import tool_uses
from portact_adapters.strands.tool import ActionTool


class RepairToolCalls(Plugin):
    """Keeps Strands from replacing arguments that it cannot parse with `{}`. The guard does this itself."""

    name = "portact:repair-tool-calls"

    def init_agent(self, agent: Any) -> None:
        agent.add_middleware(InvokeModelStage, repair)


async def repair(context: InvokeModelContext, proceed: Any) -> Any:
    """Middleware that collects the text of each call's arguments, and restores what Strands lost."""
    texts: list[list[str]] = []
    is_open = False
    async for event in proceed(context):
        chunk = event.get("event") or {}
        started = chunk.get("contentBlockStart", {}).get("start", {}).get("toolUse")
        piece = chunk.get("contentBlockDelta", {}).get("delta", {}).get("toolUse")
        if started or (piece and not is_open):
            texts.append([])
        if piece:
            texts[-1].append(piece.get("input") or "")
        is_open = bool(started or piece or is_open) and "contentBlockStop" not in chunk
        if isinstance(event, ModelStopReason):
            _restore(tool_uses(event.message), texts, context.agent.tool_registry.registry)
        yield event


def _restore(uses: list[Any], texts: list[list[str]], tools: dict[str, Any]) -> None:
    """Other tools' calls are left alone, and all are if Strands has dropped one."""
    if len(uses) == len(texts):
        for use, pieces in zip(uses, texts, strict=True):
            is_lost = not use["input"] or not isinstance(use["input"], dict)
            if is_lost and isinstance(tools.get(use["name"]), ActionTool):
                use["input"] = as_dict("".join(pieces))
