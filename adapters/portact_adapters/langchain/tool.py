"""An action as a LangChain tool."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from pydantic import Field

from portact import ActionOutput, BaseAction
from portact.calls import path as call
from portact.calls.origin import DIRECT, Origin
from portact.schema.inline import inline
from portact.schema.walk import Schema, rewrite
from portact.text.rendering import as_data
from portact_adapters.langchain.origin import GraphOrigin


class ActionTool(BaseTool):
    """The arguments travel as one value, so none can collide with `config`, `callbacks` or `self`."""

    action: BaseAction = Field(exclude=True)

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        return (tool_input, tool_call_id), {}

    # LangChain resolves the annotations of these two on every call, which costs more than the call.
    def _run(self, arguments, call_id):  # type: ignore[no-untyped-def]
        return self._reply(call.invoke(self.action, arguments, self._origin(call_id)), call_id)

    async def _arun(self, arguments, call_id):  # type: ignore[no-untyped-def]
        return self._reply(await call.ainvoke(self.action, arguments, self._origin(call_id)), call_id)

    def _origin(self, call_id: str | None) -> Origin:
        return GraphOrigin(call_id) if call.needs_origin(self.action) else DIRECT

    def _reply(self, output: ActionOutput, call_id: str | None) -> ToolMessage | str:
        if call_id is None:
            return output.text
        status = "success" if output.ok else "error"
        artifact = _savable(as_data(output.output_value)) if output.artifact else None
        return ToolMessage(
            output.text, tool_call_id=call_id, name=self.name, status=status, artifact=artifact
        )


def export(action: BaseAction, **fields: Any) -> ActionTool:
    # A dict, not a model: LangChain then validates nothing. Inlined here, since its inlining has no bound.
    schema = rewrite(inline(action._parameters.exported(), action.name), _shielded)
    defaults = {"name": action.tool_name, "description": action.description, "args_schema": schema}
    return ActionTool(action=action, **{**defaults, **fields})


def _savable(data: Any) -> Any:
    """A checkpoint is MessagePack, whose integers have 64 bits. A longer one would end the run."""
    if isinstance(data, dict):
        return {key: _savable(item) for key, item in data.items()}
    if isinstance(data, list):
        return [_savable(item) for item in data]
    return str(data) if isinstance(data, int) and not -(2**63) <= data < 2**64 else data


def _shielded(node: Schema) -> Schema:
    """LangChain follows every `$ref` key and deletes `title` keys, in data and among names too."""
    node = dict(node)
    if isinstance(node.get("const"), dict):
        node["enum"] = [node.pop("const")]  # It deletes no title inside a list.
    if "$ref" in node.get("properties", ()):
        as_pattern = {r"^\$ref$": node["properties"].pop("$ref")}
        node["patternProperties"] = node.get("patternProperties", {}) | as_pattern
    return {keyword: value for keyword, value in node.items() if not _mentions_reference(value)}


def _mentions_reference(value: Any) -> bool:
    if isinstance(value, dict):
        return "$ref" in value or any(map(_mentions_reference, value.values()))
    return isinstance(value, list) and any(map(_mentions_reference, value))
