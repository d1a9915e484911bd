"""A LlamaIndex tool as an action."""

import re
from inspect import cleandoc, iscoroutinefunction, signature
from typing import Any

from llama_index.core.llms import TextBlock
from llama_index.core.tools import AsyncBaseTool, BaseTool, FunctionTool, ToolOutput
from pydantic import ValidationError
from workflows import Context, Workflow, step
from workflows.errors import WorkflowRuntimeError
from workflows.events import StartEvent, StopEvent

from portact import ActionContext, ActionError, BaseAction
from portact.adapter import ArgumentsRejected, ImportedAction, with_artifacts
from portact.adapter.schemas import Schema, from_signature, without
from portact_adapters.llama_index._compat import text_of, tolerating_any_value
from portact_adapters.llama_index.messages import as_media
from portact_adapters.llama_index.tool import ActionTool


def as_action(tool: Any) -> BaseAction | None:
    """The action for a LlamaIndex tool, or `None` for any other object."""
    if isinstance(tool, ActionTool):
        return tool.action
    return _imported(tool) if isinstance(tool, BaseTool) else None


def _imported(tool: Any) -> BaseAction:
    name = tool.metadata.get_name()
    is_async = isinstance(tool, FunctionTool) and (tool.requires_context or iscoroutinefunction(tool.real_fn))

    runner = tolerating_any_value(tool) if type(tool) is FunctionTool else tool

    def call(arguments: dict[str, Any], context: ActionContext) -> Any:
        return read_result(name, runner(**_typed(tool, arguments)))

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        hidden = {}
        if parameter := getattr(tool, "ctx_param_name", None):
            hidden[parameter] = await _workflow_context(context)
        return read_result(name, await runner.acall(**_typed(tool, arguments), **hidden))

    return ImportedAction(
        name,
        _description(name, tool.metadata.description),
        _schema(tool),
        call=None if is_async else call,
        acall=acall if isinstance(tool, AsyncBaseTool) else None,
        source="a LlamaIndex tool",
        tool=tool,
        function=tool.real_fn if isinstance(tool, FunctionTool) else None,
    )


def _description(name: str, text: str) -> str:
    """The description without the signature that LlamaIndex puts in front of a docstring."""
    first, _, rest = text.partition("\n")
    is_signature = re.fullmatch(rf"{re.escape(name)}\(.*\)( -> .*)?", first)
    return cleandoc(rest if is_signature else text)


def _schema(tool: Any) -> Schema:
    """The tool's schema without its `partial_params`, which a model's value would replace."""
    schema, fixed = from_signature(tool.metadata.get_parameters_dict()), getattr(tool, "partial_params", ())
    required = [name for name in schema.get("required", ()) if name not in fixed]
    return {**schema, "properties": without(schema.get("properties", {}), *fixed), "required": required}


def _typed(tool: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, validated and converted to their annotated types. LlamaIndex does neither."""
    if (model := tool.metadata.fn_schema) is None or not isinstance(tool, FunctionTool):
        return arguments
    try:
        valid = dict(model.model_validate({**tool.partial_params, **arguments}))
    except ValidationError as error:
        raise ArgumentsRejected(error) from error
    parameters = signature(tool.real_fn).parameters.values()
    typed = {each.name for each in parameters if each.annotation not in (each.empty, Any, dict, list)}
    return {name: valid.get(name, sent) if name in typed else sent for name, sent in arguments.items()}


class _EmptyWorkflow(Workflow):
    """A workflow that never runs. A context cannot be made without one."""

    @step
    async def stop(self, event: StartEvent) -> StopEvent:
        return StopEvent()


async def _workflow_context(context: ActionContext) -> Context:
    """The context of the LlamaIndex run, or elsewhere one whose store holds `deps` and an empty state."""
    try:
        return Context.get_step_context()
    except WorkflowRuntimeError:
        fresh: Context = Context(_EmptyWorkflow())
    await fresh.store.set("state", {})
    await fresh.store.set("deps", context.deps)
    return fresh


def read_result(name: str, output: Any) -> Any:
    """A `ToolOutput` as its value, or its text and files."""
    if not isinstance(output, ToolOutput):
        return output
    if isinstance(output.raw_output, ToolOutput):  # The function made one, and LlamaIndex wrapped it.
        return read_result(name, output.raw_output)
    if output.is_error:
        raise ActionError(output.content)
    if media := [block for block in output.blocks if not isinstance(block, TextBlock)]:
        if all(map(as_media, media)):
            return [output.content, *media] if output.content else media
        return with_artifacts(name, output.content, media)
    # The text is only `str(value)`, unless a callback, a document or a query engine wrote it.
    is_value = type(output.raw_output).__module__.partition(".")[0] != "llama_index"
    return output.raw_output if is_value and output.content == text_of(output.raw_output) else output.content
