"""An ADK `BaseTool` as an action."""

from __future__ import annotations

from typing import Any

from google.adk.agents.context import Context
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.run_config import RunConfig
from google.adk.artifacts.in_memory_artifact_service import InMemoryArtifactService
from google.adk.sessions.in_memory_session_service import InMemorySessionService
from google.adk.sessions.session import Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.adk.utils._sync_runner import use_executor_for_sync_callables
from google.genai import types

from portact import ActionContext, ActionError, BaseAction, DefinitionError
from portact.adapter.schemas import from_signature
from portact.concurrency.executors import RunExecutor
from portact.schema.walk import Schema
from portact.text.rendering import render
from portact.tools.imported import ApprovalNeeded, ApprovedContext, ImportedAction, with_artifacts
from portact.tools.options import Options
from portact_adapters.google_adk.tool import DEPS, ActionTool, as_read, calling, is_error

_THREADS = RunExecutor()


def as_action(tool: Any) -> BaseAction | None:
    if isinstance(tool, ActionTool):
        return tool.action
    if not isinstance(tool, BaseTool):
        return None
    if (declaration := tool._get_declaration()) is None:
        raise DefinitionError(f"{tool.name} is run by the model's provider. Give it to the ADK agent itself.")

    async def acall(arguments: dict[str, Any], context: ActionContext) -> Any:
        real = calling.get()
        native = _context(real, context)
        with use_executor_for_sync_callables(_THREADS):  # Otherwise a sync function blocks the loop.
            result = await _confirmed_call(tool, arguments, native)
        if is_error(result):
            raise ActionError(render(as_read(result)))
        return result if real else await _with_saved(tool.name, result, native)

    is_declared = getattr(tool, "_require_confirmation", None) is True
    options: Options = {"requires_approval": True} if is_declared else {}
    schema = from_signature(_schema(declaration)) if isinstance(tool, FunctionTool) else _schema(declaration)
    return ImportedAction(tool.name, tool.description, schema, acall=acall, source="an ADK tool", **options)


def _schema(declaration: types.FunctionDeclaration) -> Schema:
    if declaration.parameters is not None:
        return declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return dict(declaration.parameters_json_schema or {"type": "object", "properties": {}})


def _context(real: Context | None, context: ActionContext) -> Context:
    """Inside an ADK run, it has that run's session. Anywhere else it has one that lasts for the call."""
    return Context(
        real._invocation_context if real else _lone_invocation(context),
        event_actions=real.actions if real else None,
        function_call_id=context.call_id,
        tool_confirmation=ToolConfirmation(confirmed=True) if isinstance(context, ApprovedContext) else None,
    )


def _lone_invocation(context: ActionContext) -> InvocationContext:
    return InvocationContext(
        invocation_id=context.call_id,
        session=Session(id=context.call_id, app_name="portact", user_id="user", state={DEPS: context.deps}),
        session_service=InMemorySessionService(),
        artifact_service=InMemoryArtifactService(),
        run_config=RunConfig(),
    )


async def _confirmed_call(tool: BaseTool, arguments: dict[str, Any], native: Context) -> Any:
    """A tool may ask before it runs, or as it runs. Either way, whoever calls the action does the asking."""
    if native.tool_confirmation or await tool.check_require_confirmation(arguments, native) is not True:
        result = await tool.run_async(args=arguments, tool_context=native)
        if not native.actions.requested_tool_confirmations.pop(native.function_call_id or "", None):
            return result
        native.actions.skip_summarization = None
    raise ApprovalNeeded(tool.name)


async def _with_saved(name: str, result: Any, native: Context) -> Any:
    """What the tool saved as artifacts would be lost with its session."""
    parts = [await native.load_artifact(filename) for filename in native.actions.artifact_delta]
    saved = [part.inline_data.data if part.inline_data else part.text for part in parts if part]
    return with_artifacts(name, result, saved)
