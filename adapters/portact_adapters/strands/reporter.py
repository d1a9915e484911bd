"""Tells a run what a Strands agent does."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from typing import Any

from strands.middleware import ExecuteToolContext, InvokeModelContext, ModelStopReason, ToolResultEvent

from portact.adapter.driver import distinct_ids
from portact.frameworks import is_pause
from portact.run.run import Run
from portact.types.replies import AskedCall, Reply
from portact_adapters.strands.plugin import tool_uses


async def report_request(run: Run, context: InvokeModelContext, proceed: Any) -> AsyncGenerator[Any, None]:
    config = context.model.get_config()
    model = config.get("model_id") if isinstance(config, dict) else None
    prompt = context.system_prompt, context.messages, context.tool_specs
    step = run.before_request(model or "unknown", prompt)
    try:
        async for event in proceed(context):
            if isinstance(event, ModelStopReason):
                run.on_reply(step, _reply(event, context.agent.tool_registry.dynamic_tools))
            elif run.streaming and "data" in event:
                run.on_text(event["data"])
            yield event
    except Exception:
        run.on_reply(step, None)
        raise


async def report_call(run: Run, context: ExecuteToolContext, proceed: Any) -> AsyncGenerator[Any, None]:
    if takes_answer(context.tool):
        async for event in proceed(context):
            yield event
        return
    record = run.before_tool(context.tool_use["name"], context.tool_use["input"])
    try:
        async for event in proceed(context):
            if isinstance(event, ToolResultEvent):
                result = event.tool_result
                run.after_tool(record, as_read(result), failed=result["status"] == "error")
            elif "tool_interrupt_event" in event:
                run.pause_tool(record)
            yield event
    except Exception as error:
        if is_pause(error):
            run.pause_tool(record)
        raise


def as_read(result: Any) -> Any:
    """A tool result's one text or JSON value, or else its blocks."""
    blocks = result["content"]
    return blocks[0].get("text", blocks[0].get("json", blocks)) if len(blocks) == 1 else blocks


def text_of(message: Any) -> str:
    blocks = message["content"]
    cited = (each for block in blocks for each in block.get("citationsContent", {}).get("content", [block]))
    return "".join(block.get("text", "") for block in cited)


def takes_answer(tool: Any) -> bool:
    return getattr(tool, "tool_type", None) == "structured_output"


def _reply(event: ModelStopReason, dynamic_tools: dict[str, Any]) -> Reply:
    reason, message, usage, _ = event["stop"]
    uses = tool_uses(message)
    for use, own_id in zip(uses, distinct_ids(use["toolUseId"] for use in uses), strict=True):
        use["toolUseId"] = own_id
    received = usage["outputTokens"]
    return Reply(
        text=text_of(message),
        calls=[
            AskedCall(u["name"], u["input"], not takes_answer(dynamic_tools.get(u["name"]))) for u in uses
        ],
        finish_reason=reason,
        # Some providers count cached tokens in the total alone.
        input_tokens=max(usage["inputTokens"], usage["totalTokens"] - received),
        output_tokens=received,
        cached_tokens=usage.get("cacheReadInputTokens", 0),
    )
