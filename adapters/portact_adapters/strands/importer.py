"""A Strands `AgentTool` as an action."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from strands.interrupt import InterruptException
from strands.middleware import ToolResultEvent
from strands.tools.decorator import DecoratedFunctionTool
from strands.types.tools import AgentTool, ToolContext

from portact import ActionContext, ActionError, ActionOutput, BaseAction, Media
from portact.adapter import ApprovalNeeded, ApprovedContext, ArgumentsRejected, ImportedAction, with_artifacts
from portact.adapter.runtime import prepare_loop
from portact.adapter.schemas import from_signature
from portact.adapter.values import render
from portact_adapters.strands._compat import TOOL_CONTEXT, keeping_objects
from portact_adapters.strands.messages import FILE_KINDS, file_in, values_in
from portact_adapters.strands.tool import ActionTool, current_context


def as_action(tool: Any) -> BaseAction | None:
    """The action for a Strands tool, or `None` for any other object."""
    if isinstance(tool, ActionTool):
        return tool.action
    if not isinstance(tool, AgentTool):
        return None

    runner = keeping_objects(tool) if isinstance(tool, DecoratedFunctionTool) else tool

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        prepare_loop()
        native = _context({"toolUseId": context.call_id, "name": tool.tool_name, "input": arguments}, context)
        events = runner.stream(native.tool_use, native.invocation_state, **{TOOL_CONTEXT: native})
        last = None
        async for event in events:
            last = event
        return _result(tool.tool_name, _unwrapped(last))

    spec = tool.tool_spec
    schema = spec["inputSchema"].get("json", spec["inputSchema"])
    if isinstance(tool, DecoratedFunctionTool):
        schema = from_signature(schema)
    return ImportedAction(
        tool.tool_name,
        spec["description"],
        schema,
        acall=acall,
        source="a Strands tool",
        tool=tool,
        function=getattr(tool, "__wrapped__", None),
    )


class _StandaloneContext(ToolContext):
    """The context outside a Strands run. An interrupt goes to whoever approves the action's calls."""

    is_approved = False

    def interrupt(self, name: str, reason: Any = None, response: Any = None) -> Any:
        if response is None and not self.is_approved:
            raise ApprovalNeeded(self.tool_use["name"])
        return True if response is None else response


def _context(use: Any, context: ActionContext) -> ToolContext:
    """The context for an imported tool. Inside a Strands run, it has that run's agent."""
    if (real := current_context.get()) is not None:
        return replace(real, tool_use=use)
    standalone = _StandaloneContext(use, None, {"deps": context.deps})
    standalone.is_approved = isinstance(context, ApprovedContext)
    return standalone


def _unwrapped(event: Any) -> Any:
    """Strands turns what a function raises into text. Retries and `mask_errors` need the exception."""
    if event is None:
        raise ActionError("The tool gave no result.")
    if "tool_interrupt_event" in event:
        raise InterruptException(event.interrupts[0])
    if not isinstance(event, ToolResultEvent):
        return event
    if (error := event.exception) is None:
        return event.tool_result
    if isinstance(error.__cause__, ValidationError) and str(error).startswith("Validation failed"):
        raise ArgumentsRejected(error.__cause__) from error
    raise error


def _result(name: str, result: Any) -> Any:
    blocks = result["content"]
    values = values_in(blocks)
    value = values[0] if len(values) == 1 else "\n".join(map(render, values))
    if result["status"] == "error":
        raise ActionError(render(value).removeprefix("Error: "))
    sources = [(block, block[kind]["source"]) for block in blocks for kind in FILE_KINDS if kind in block]
    files = [file_in(block) or source.get("bytes", source) for block, source in sources]
    if files and all(isinstance(file, Media) for file in files):
        return ActionOutput(name, files if len(files) > 1 else files[0], note=render(value) or None)
    return with_artifacts(name, value, files)
