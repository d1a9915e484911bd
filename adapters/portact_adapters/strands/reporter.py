"""Reports a Strands agent's model requests, tool calls and refusals to a run."""

from functools import partial
from typing import Any

from strands.hooks import AfterToolCallEvent, BeforeInvocationEvent, BeforeModelCallEvent
from strands.middleware import ExecuteToolStage, InvokeModelStage, ModelStopReason, ToolResultEvent

from portact.adapter import AskedCall, Reply, Run, give_distinct_ids
from portact_adapters.strands.messages import file_in, provider_data_of, text_of, tool_uses
from portact_adapters.strands.plugin import repair


def report_to(run: Run, agent: Any) -> None:
    """Add the middleware and the hooks by which `agent` reports to `run`."""
    reached: set[str] = set()
    agent.add_middleware(InvokeModelStage, partial(_report_request, run))
    agent.add_middleware(InvokeModelStage, repair)
    agent.add_middleware(ExecuteToolStage, partial(_report_call, run, reached))
    agent.add_hook(partial(_report_refusal, run), [BeforeInvocationEvent, BeforeModelCallEvent])
    agent.add_hook(partial(_report_denial, run, reached), AfterToolCallEvent)


def takes_answer(tool: Any) -> bool:
    """Whether this is the tool by which Strands takes a structured answer."""
    return getattr(tool, "tool_type", None) == "structured_output"


def _report_refusal(run: Run, event: Any) -> None:
    if event.cancel:  # Strands would return the reason as the answer.
        run.refuse("blocked", f"a hook refused the request: {event.cancel}")


def _report_denial(run: Run, reached: set[str], event: Any) -> None:
    """A hook cancels a call. Middleware answers in the tool's place, so the call never reaches ours."""
    if event.cancel_message or event.tool_use["toolUseId"] not in reached:
        run.note_denied_call()


async def _report_request(run: Run, context: Any, proceed: Any) -> Any:
    config = context.model.get_config()
    model = config.get("model_id") if isinstance(config, dict) else None
    prompt = context.system_prompt, context.messages, context.tool_specs
    names = [spec["name"] for spec in context.tool_specs]
    with run.model_request(model or "unknown", prompt, tools=names) as request:
        async for event in proceed(context):
            if isinstance(event, ModelStopReason):
                request.reply(_reply(event, context.agent.tool_registry.dynamic_tools))
            elif run.streaming and "data" in event:
                run.on_text(event["data"])
            yield event


async def _report_call(run: Run, reached: set[str], context: Any, proceed: Any) -> Any:
    reached.add(context.tool_use["toolUseId"])
    if takes_answer(context.tool):
        async for event in proceed(context):
            yield event
        return
    use = context.tool_use
    with run.tool_call(use["name"], use["input"], call_id=use["toolUseId"]) as report:
        async for event in proceed(context):
            if isinstance(event, ToolResultEvent):
                if event.exception is not None and run.is_blocked_by(event.exception):
                    report.error(event.exception)
                report.result(_value(event.tool_result), failed=event.tool_result["status"] == "error")
            elif "tool_interrupt_event" in event:
                report.pause()
            yield event


def _value(result: Any) -> Any:
    """A tool result's one text or JSON value, or else its blocks. If it has files, they are `Media`."""
    blocks = result["content"]
    if any(map(file_in, blocks)):
        return [file_in(block) or block.get("text", block.get("json")) for block in blocks]
    return blocks[0].get("text", blocks[0].get("json", blocks)) if len(blocks) == 1 else blocks


def _reply(event: ModelStopReason, dynamic_tools: dict[str, Any]) -> Reply:
    reason, message, usage, _ = event["stop"]
    give_distinct_ids(tool_uses(message), "toolUseId")
    calls = []
    for use in tool_uses(message):
        is_tool = not takes_answer(dynamic_tools.get(use["name"]))
        calls.append(AskedCall(use["name"], use["input"], is_tool, id=use["toolUseId"]))
    return Reply(
        text=text_of(message),
        calls=calls,
        finish_reason=reason,
        provider_data=provider_data_of(message),
        # Some providers count cached tokens in the total alone.
        input_tokens=max(usage["inputTokens"], usage["totalTokens"] - usage["outputTokens"]),
        output_tokens=usage["outputTokens"],
        cached_tokens=usage.get("cacheReadInputTokens", 0),
    )
