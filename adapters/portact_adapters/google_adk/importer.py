"""An ADK `BaseTool` as an action."""

from typing import Any

from google.adk.agents import Context, InvocationContext, RunConfig
from google.adk.artifacts import InMemoryArtifactService
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from portact import ActionContext, ActionError, BaseAction, DefinitionError
from portact.adapter import ApprovalNeeded, ApprovedContext, ImportedAction, Options, with_artifacts
from portact.adapter.schemas import Schema, from_signature
from portact.adapter.values import render
from portact_adapters.google_adk import _compat
from portact_adapters.google_adk.messages import unwrapped
from portact_adapters.google_adk.tool import DEPS, ActionTool, current_context, is_error


def as_action(tool: Any) -> BaseAction | None:
    """The action for an ADK tool, or `None` for any other object."""
    if isinstance(tool, ActionTool):
        return tool.action
    if not isinstance(tool, BaseTool):
        return None
    if (declaration := tool._get_declaration()) is None:
        raise DefinitionError(f"{tool.name} is run by the model's provider. Give it to the ADK agent itself.")

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        real = current_context.get()
        native = _context(real, context)
        with _compat.sync_functions_in_threads():
            result = await _confirmed_call(tool, arguments, native)
        if is_error(result):
            raise ActionError(render(unwrapped(result)))
        return result if real else await _with_saved_artifacts(tool.name, result, native)

    options: Options = {"requires_approval": True} if _compat.always_needs_confirmation(tool) else {}
    schema = from_signature(_schema(declaration)) if isinstance(tool, FunctionTool) else _schema(declaration)
    return ImportedAction(
        tool.name,
        tool.description,
        schema,
        acall=acall,
        source="an ADK tool",
        tool=tool,
        function=tool.func if isinstance(tool, FunctionTool) else None,
        **options,
    )


def _schema(declaration: types.FunctionDeclaration) -> Schema:
    if declaration.parameters is not None:
        return declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return dict(declaration.parameters_json_schema or {"type": "object", "properties": {}})


def _context(real: Context | None, context: ActionContext) -> Context:
    """The tool's context, with the session of the ADK run, or elsewhere one that lasts for the call."""
    return Context(
        real.get_invocation_context() if real else _standalone_invocation(context),
        event_actions=real.actions if real else None,
        function_call_id=context.call_id,
        tool_confirmation=ToolConfirmation(confirmed=True) if isinstance(context, ApprovedContext) else None,
    )


def _standalone_invocation(context: ActionContext) -> InvocationContext:
    return InvocationContext(
        invocation_id=context.call_id,
        session=Session(id=context.call_id, app_name="portact", user_id="user", state={DEPS: context.deps}),
        session_service=InMemorySessionService(),
        artifact_service=InMemoryArtifactService(),
        run_config=RunConfig(),
    )


async def _confirmed_call(tool: BaseTool, arguments: dict[str, Any], native: Context) -> Any:
    """Run the tool. Raises `ApprovalNeeded` if it asks for confirmation, before or while it runs."""
    if native.tool_confirmation or await tool.check_require_confirmation(arguments, native) is not True:
        result = await tool.run_async(args=arguments, tool_context=native)
        if not native.actions.requested_tool_confirmations.pop(native.function_call_id or "", None):
            return result
        native.actions.skip_summarization = None
    raise ApprovalNeeded(tool.name)


async def _with_saved_artifacts(name: str, result: Any, native: Context) -> Any:
    """The result with the tool's artifacts, which would otherwise be lost with its session."""
    parts = [await native.load_artifact(filename) for filename in native.actions.artifact_delta]
    saved = [part.inline_data.data if part.inline_data else part.text for part in parts if part]
    return with_artifacts(name, result, saved)
