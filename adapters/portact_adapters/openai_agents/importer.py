"""An `agents.FunctionTool` as an action."""

from __future__ import annotations

import json
from contextlib import suppress
from copy import copy, deepcopy
from inspect import isawaitable
from typing import Any, NoReturn

from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    ToolInputGuardrailData,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputFileContent,
    ToolOutputGuardrailData,
    ToolOutputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
    UserError,
)
from agents.function_schema import FuncSchema, function_schema
from agents.strict_schema import ensure_strict_json_schema
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from pydantic import ValidationError

from portact import ActionContext, ActionError, BaseAction
from portact.adapter.schemas import from_signature
from portact.schema.walk import Schema
from portact.tools.imported import (
    ApprovalNeeded,
    ApprovedContext,
    ArgumentsRejected,
    ImportedAction,
    ToolUnavailable,
    with_artifacts,
)
from portact.tools.options import Options
from portact_adapters.openai_agents.tool import ActionInvoker


def as_action(tool: Any) -> BaseAction | None:
    if not isinstance(tool, FunctionTool):
        return None
    options: Options = {"requires_approval": True} if tool.needs_approval is True else {}
    if tool.timeout_seconds is not None:
        options["timeout"] = tool.timeout_seconds
    if isinstance(tool.on_invoke_tool, ActionInvoker):
        action = tool.on_invoke_tool.action
        return action.with_options(**options) if options else action
    caller, source = _Caller(tool), "an OpenAI Agents SDK tool"
    return ImportedAction(
        tool.name, tool.description, caller.schema(), acall=caller.call, source=source, **options
    )


class _Caller:
    """Makes the checks that the SDK's runner makes, in its order, around the tool."""

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = set_function_tool_failure_error_function(copy(tool), self._fail)
        self._wording = None if tool._use_default_failure_error_function else tool._failure_error_function
        self._agent: Agent[Any] = Agent(name="portact", tools=[tool])  # Guardrails expect one.
        self._signature: FuncSchema | None = None
        with suppress(AttributeError, UserError):  # Only `function_tool` keeps the function.
            self._signature = function_schema(
                tool.__wrapped__, name_override=tool.name, strict_json_schema=False
            )

    def schema(self) -> Schema:
        """Strict mode made every parameter required. The function still knows which are not."""
        declared = self._tool.params_json_schema
        if self._signature is None:
            return declared
        lenient = self._signature.params_json_schema
        is_same = self._tool.strict_json_schema and ensure_strict_json_schema(deepcopy(lenient)) == declared
        return from_signature(lenient if is_same else declared)

    async def call(self, arguments: dict[str, Any], context: ActionContext) -> Any:
        tool, text = self._tool, json.dumps(arguments)
        ctx = ToolContext(
            context.deps,
            tool_name=tool.name,
            tool_call_id=context.call_id,
            tool_arguments=text,
            agent=self._agent,
        )
        if not await _setting(tool.is_enabled, ctx, self._agent):
            raise ToolUnavailable(tool.name)
        may_ask = callable(tool.needs_approval) and not isinstance(context, ApprovedContext)
        if may_ask and await _setting(tool.needs_approval, ctx, arguments, context.call_id):
            raise ApprovalNeeded(tool.name)
        for before in tool.tool_input_guardrails or ():
            verdict = await before.run(ToolInputGuardrailData(ctx, self._agent))
            _obey(before, verdict, ToolInputGuardrailTripwireTriggered)
        value = await tool.on_invoke_tool(ctx, text)
        for after in tool.tool_output_guardrails or ():
            verdict = await after.run(ToolOutputGuardrailData(ctx, self._agent, value))
            _obey(after, verdict, ToolOutputGuardrailTripwireTriggered)
        return _result(tool.name, value)

    async def _fail(self, ctx: Any, error: Exception) -> NoReturn:
        """Left to the SDK, a failure would come back as an ordinary result."""
        if isinstance(error, ModelBehaviorError) and self._signature is not None:
            try:  # The SDK does not say which argument it refused.
                self._signature.params_pydantic_model(**json.loads(ctx.tool_arguments))
            except ValidationError as invalid:
                raise ArgumentsRejected(invalid) from error
        if self._wording is None:
            raise error
        raise ActionError(await _setting(self._wording, ctx, error)) from error


async def _setting(setting: Any, *arguments: Any) -> Any:
    value = setting(*arguments) if callable(setting) else setting
    return await value if isawaitable(value) else value


def _obey(guardrail: Any, verdict: Any, tripwire: Any) -> None:
    if verdict.behavior["type"] == "raise_exception":
        raise tripwire(guardrail, verdict)
    if verdict.behavior["type"] == "reject_content":
        raise ActionError(verdict.behavior["message"])


def _result(name: str, value: Any) -> Any:
    parts = value if isinstance(value, list) and value else [value]
    if not all(isinstance(part, ToolOutputText | ToolOutputImage | ToolOutputFileContent) for part in parts):
        return value
    text = "\n".join(part.text for part in parts if isinstance(part, ToolOutputText))
    media = [part for part in parts if not isinstance(part, ToolOutputText)]
    return with_artifacts(name, text, media)
