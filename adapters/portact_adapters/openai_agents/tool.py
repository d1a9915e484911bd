"""Exporting an action as an `agents.FunctionTool`."""

from base64 import b64encode
from functools import partial
from inspect import isawaitable
from typing import Any
from weakref import WeakKeyDictionary

from agents import FunctionTool, RunContextWrapper, ToolOutputText
from agents.tool_context import ToolContext

from portact import BaseAction
from portact.adapter import Origin, ainvoke, needs_approval
from portact.adapter.runtime import depends_on_caller, is_available, may_pause
from portact.adapter.schemas import tool_schema
from portact.adapter.values import as_data
from portact_adapters.openai_agents.items import as_tool_output

_artifacts: WeakKeyDictionary[ToolContext[Any], dict[str, Any]] = WeakKeyDictionary()


class ActionInvoker:
    """The `on_invoke_tool` of an exported action."""

    def __init__(self, action: BaseAction) -> None:
        self.action = action

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        output = await ainvoke(self.action, arguments, _ToolOrigin(context))
        if output.artifact:
            data = as_data(output.output_value)  # The SDK takes only JSON, so bytes go as base64.
            _artifacts[context] = {"artifact": b64encode(data).decode() if isinstance(data, bytes) else data}
        if files := output.media:
            return [ToolOutputText(text=output.text), *map(as_tool_output, files)]
        return output.text

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
        """Whether to pause for a person. The SDK pauses before a tool starts, never inside it."""
        return await needs_approval(self.action, arguments, Origin(context.context, call_id))


class _ToolOrigin(Origin):
    """A call from the SDK's runner, which has asked for any approval before the tool starts."""

    def __init__(self, context: ToolContext[Any]) -> None:
        super().__init__(context.context, context.tool_call_id)
        self._context = context

    @property
    def can_ask(self) -> bool:
        return self._context.is_tool_approved(self._context.qualified_tool_name, self.call_id or "") is True

    def ask(self, request: Any) -> bool:
        return True


def export(action: BaseAction, custom_data_extractor: Any = None, **fields: Any) -> FunctionTool:
    """The tool for `action`. The keywords are fields of `FunctionTool`."""
    invoker = ActionInvoker(action)
    defaults: dict[str, Any] = {
        "name": action.tool_name,
        "description": action.tool_description,
        "params_json_schema": tool_schema(action),
        "strict_json_schema": False,  # Strict mode closes every open object, and requires every parameter.
        "needs_approval": invoker.needs_approval if may_pause(action) else False,
        "custom_data_extractor": partial(_custom_data, custom_data_extractor),
    }
    if depends_on_caller(action):
        fields["is_enabled"] = partial(_is_enabled, action, fields.get("is_enabled", True))
    return FunctionTool(on_invoke_tool=invoker, **{**defaults, **fields})


async def _is_enabled(action: BaseAction, users_setting: Any, context: Any, agent: Any) -> bool:
    return is_available(action, context.context) and bool(await resolve(users_setting, context, agent))


async def _custom_data(users_extractor: Any, call: Any) -> dict[str, Any]:
    return {**_artifacts.pop(call.tool_context, {}), **(await resolve(users_extractor, call) or {})}


async def resolve(setting: Any, *arguments: Any) -> Any:
    """The value of one of the SDK's settings, which may be a value, a function or an async function."""
    value = setting(*arguments) if callable(setting) else setting
    return await value if isawaitable(value) else value
