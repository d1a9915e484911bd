"""Importing an `agents.FunctionTool` as an action."""

import json
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any, NoReturn

import agents
from agents import Agent, FunctionTool, ToolOutputFileContent, ToolOutputImage, ToolOutputText
from agents.function_schema import FuncSchema, function_schema
from agents.strict_schema import ensure_strict_json_schema
from agents.tool_context import ToolContext
from pydantic import ValidationError

from portact import ActionContext, ActionError, ActionOutput, BaseAction, adapter
from portact.adapter.runtime import active_run
from portact.adapter.schemas import Schema, from_signature
from portact_adapters.openai_agents.items import read_media
from portact_adapters.openai_agents.tool import ActionInvoker, resolve


def as_action(tool: Any) -> BaseAction | None:
    """An action for `tool`, if it is a function tool."""
    if not isinstance(tool, FunctionTool):
        return None
    options: adapter.Options = {"requires_approval": True} if tool.needs_approval is True else {}
    if tool.timeout_seconds is not None:
        options["timeout"] = tool.timeout_seconds
    if isinstance(tool.on_invoke_tool, ActionInvoker):
        action = tool.on_invoke_tool.action
        return action.with_options(**options) if options else action
    caller, source = _Caller(tool), "an OpenAI Agents SDK tool"
    return adapter.ImportedAction(
        tool.name,
        tool.description,
        caller.schema(),
        acall=caller.call,
        source=source,
        tool=tool,
        function=getattr(tool, "__wrapped__", None),
        **options,
    )


class _Caller:
    """Calls a tool with the checks that the SDK's runner makes, in the same order."""

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = agents.tool.set_function_tool_failure_error_function(copy(tool), self._fail)
        self._wording = agents.tool.resolve_function_tool_failure_error_function(tool)
        self._agent: Agent[Any] = Agent(name="portact", tools=[tool])  # Guardrails expect one.
        self._signature: FuncSchema | None = None
        with suppress(AttributeError, agents.UserError):  # Only `function_tool` keeps the function.
            self._signature = function_schema(
                tool.__wrapped__, name_override=tool.name, strict_json_schema=False
            )

    def schema(self) -> Schema:
        """The tool's schema. Strict mode makes every parameter required, so the signature is preferred."""
        declared = self._tool.params_json_schema
        if self._signature is None:
            return declared
        lenient = self._signature.params_json_schema
        is_same = self._tool.strict_json_schema and ensure_strict_json_schema(deepcopy(lenient)) == declared
        return from_signature(lenient if is_same else declared)

    async def call(self, arguments: dict[str, Any], context: ActionContext) -> Any:
        """Run the tool between its guardrails."""
        tool, text = self._tool, json.dumps(arguments)
        ctx = ToolContext(
            context.deps,
            tool_name=tool.name,
            tool_call_id=context.call_id,
            tool_arguments=text,
            agent=self._agent,
        )
        if not await resolve(tool.is_enabled, ctx, self._agent):
            raise adapter.ToolUnavailable(tool.name)
        may_ask = callable(tool.needs_approval) and not isinstance(context, adapter.ApprovedContext)
        if may_ask and await resolve(tool.needs_approval, ctx, arguments, context.call_id):
            raise adapter.ApprovalNeeded(tool.name)
        for before in tool.tool_input_guardrails or ():
            verdict = await before.run(agents.ToolInputGuardrailData(ctx, self._agent))
            if verdict.behavior["type"] == "reject_content" and (run := active_run()) is not None:
                run.note_denied_call()
            _obey(before, verdict, agents.ToolInputGuardrailTripwireTriggered)
        value = await tool.on_invoke_tool(ctx, text)
        for after in tool.tool_output_guardrails or ():
            verdict = await after.run(agents.ToolOutputGuardrailData(ctx, self._agent, value))
            _obey(after, verdict, agents.ToolOutputGuardrailTripwireTriggered)
        return read_result(tool.name, value)

    async def _fail(self, ctx: Any, error: Exception) -> NoReturn:
        """Raise a failure, which the SDK would return as an ordinary result."""
        if isinstance(error, agents.ModelBehaviorError) and self._signature is not None:
            try:  # The SDK does not say which argument it refused.
                self._signature.params_pydantic_model(**json.loads(ctx.tool_arguments))
            except ValidationError as invalid:
                raise adapter.ArgumentsRejected(invalid) from error
        if self._wording in (None, agents.default_tool_error_function):
            raise error
        raise ActionError(await resolve(self._wording, ctx, error)) from error


def _obey(guardrail: Any, verdict: Any, tripwire: Any) -> None:
    if verdict.behavior["type"] == "raise_exception":
        raise tripwire(guardrail, verdict)
    if verdict.behavior["type"] == "reject_content":
        raise ActionError(verdict.behavior["message"])


def read_result(name: str, value: Any) -> Any:
    """The SDK's own kinds of tool output, as text and files."""
    parts = value if isinstance(value, list) and value else [value]
    if not all(isinstance(part, ToolOutputText | ToolOutputImage | ToolOutputFileContent) for part in parts):
        return value
    text = "\n".join(part.text for part in parts if isinstance(part, ToolOutputText))
    media = [part for part in parts if not isinstance(part, ToolOutputText)]
    if media and all(map(read_media, media)):
        return ActionOutput(name, media[0] if len(media) == 1 else media, note=text or None)
    return adapter.with_artifacts(name, text, media)
