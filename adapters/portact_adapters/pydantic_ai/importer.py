"""Imports a `pydantic_ai.Tool` as an action."""

from dataclasses import replace
from inspect import isawaitable
from typing import Any, cast

from pydantic import ValidationError
from pydantic_ai import BinaryContent, RunContext, RunUsage, Tool, ToolReturn
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed

from portact import ActionContext, ActionError, ActionOutput, BaseAction
from portact.adapter import (
    ApprovalNeeded,
    ApprovedContext,
    ArgumentsRejected,
    ImportedAction,
    Options,
    ToolUnavailable,
    with_artifacts,
)
from portact.adapter.values import ControlOutput, render, ungrouped
from portact_adapters.pydantic_ai.tool import ActionFunction, current_context


def as_action(tool: Any) -> BaseAction | None:
    """The action for `tool`, or `None` if it is no Pydantic AI tool."""
    if not isinstance(tool, Tool):
        return None
    if isinstance(tool.function, ActionFunction):
        action = tool.function.action
        return action.with_options(requires_approval=True) if tool.requires_approval else action

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        try:
            with ungrouped(ModelRetry, ToolFailed, ApprovalRequired, CallDeferred):
                return await _call(tool, arguments, _run_context(tool, context))
        except (ModelRetry, ToolFailed) as error:
            raise ActionError(error.message) from error
        except ApprovalRequired as error:
            raise ApprovalNeeded(tool.name) from error
        except CallDeferred as error:
            if current_context.get() is not None:
                raise
            message = f"{tool.name} defers its result, which only Pydantic AI can wait for."
            raise ActionError(message) from error

    schema = tool.function_schema.json_schema
    return ImportedAction(
        tool.name,
        tool.description,
        schema,
        acall=acall,
        source="a Pydantic AI tool",
        tool=tool,
        function=tool.function,
        **_options(tool),
    )


def _options(tool: Tool[Any]) -> Options:
    """Only what the tool declares, so that a toolkit's defaults fill in the rest."""
    declared = {
        "requires_approval": tool.requires_approval,
        "timeout": tool.timeout,
        "read_only": tool.annotations and tool.annotations.read_only,
        "idempotent": tool.annotations and tool.annotations.idempotent,
    }
    return cast(Options, {option: value for option, value in declared.items() if value})


def _run_context(tool: Tool[Any], context: ActionContext) -> RunContext[Any]:
    """The real one, inside a Pydantic AI run. Anywhere else there is no model and no history."""
    ctx = current_context.get() or RunContext(deps=None, model=cast(Any, None), usage=RunUsage())
    return replace(
        ctx,
        deps=context.deps,
        tool_name=tool.name,
        tool_call_id=context.call_id,
        tool_call_approved=isinstance(context, ApprovedContext),
    )


async def _call(tool: Tool[Any], arguments: dict[str, Any], ctx: RunContext[Any]) -> Any:
    """The checks that an agent makes, in its order, and then the function."""
    if tool.prepare is not None and await tool.prepare_tool_def(ctx) is None:
        raise ToolUnavailable(tool.name)
    schema = tool.function_schema
    try:
        validated = schema.validator.validate_python(arguments, strict=False)
    except ValidationError as error:
        raise ArgumentsRejected(error) from error
    check = schema.adapt_args_validator(tool.args_validator)
    if check is not None and isawaitable(checked := check(ctx, **validated)):
        await checked
    return await schema.call(validated, ctx)


def read_result(name: str, returned: Any) -> Any:
    """A `ToolReturn` as an action's output. One that reveals tools does so in a Pydantic AI run."""
    if not isinstance(returned, ToolReturn):
        return returned
    output = _output(name, returned)
    return ControlOutput(returned, output) if returned.tools else output


def _output(name: str, returned: ToolReturn) -> Any:
    value, content = returned.return_value, returned.content or []
    extras = [content] if isinstance(content, str) else list(content)
    files = [extra for extra in extras if isinstance(extra, BinaryContent)]
    remarks = [render(extra) for extra in extras if not isinstance(extra, BinaryContent)]
    if returned.metadata is not None:  # A result is shown or is an artifact, and cannot be both.
        kept = [returned.metadata, *(file.data for file in files)]
        text = render(value.data if isinstance(value, BinaryContent) else value)
        return with_artifacts(name, "\n".join([text, *remarks]), kept)
    return ActionOutput(name, [value, *files] if files else value, note="\n".join(remarks) or None)
