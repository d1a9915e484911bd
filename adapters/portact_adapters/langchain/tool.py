"""Exports an action as a LangChain tool."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from pydantic import Field

from portact import ActionOutput, BaseAction
from portact.adapter import Message, ainvoke, invoke
from portact.adapter.schemas import Schema, rewrite, tool_schema
from portact.adapter.values import as_data, as_dict
from portact_adapters.langchain.origin import GraphOrigin
from portact_adapters.langchain.results import Commands, current_call_id


class ActionTool(BaseTool):
    """A tool that calls an action. Its arguments may have any names, even `config` or `self`."""

    action: BaseAction = Field(exclude=True)

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with _calling(kwargs.get("tool_call_id")):
            return super().run(_arguments(tool_input), *args, **kwargs)

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with _calling(kwargs.get("tool_call_id")):
            return await super().arun(_arguments(tool_input), *args, **kwargs)

    def _run(self, /, **arguments: Any) -> Any:
        origin = GraphOrigin(current_call_id.get())
        return self._reply(invoke(self.action, arguments, origin), origin)

    async def _arun(self, /, **arguments: Any) -> Any:
        origin = GraphOrigin(current_call_id.get(), is_async=True)
        return self._reply(await ainvoke(self.action, arguments, origin), origin)

    def _reply(self, output: ActionOutput, origin: GraphOrigin) -> Any:
        origin.save_result(output)
        if origin.call_id is None:
            return output.text
        status = "success" if output.ok else "error"
        artifact = _savable(as_data(output.output_value)) if output.artifact else None
        content = Message.with_media("tool", output.text, output.media).content
        message = ToolMessage(
            content, tool_call_id=origin.call_id, name=self.name, status=status, artifact=artifact
        )
        return output.control.answering(message) if isinstance(output.control, Commands) else message


def export(action: BaseAction, **fields: Any) -> ActionTool:
    """The tool for `action`. `fields` are those of `BaseTool`."""
    # A dict, not a model: LangChain then validates nothing. Inlined here, since its inlining has no bound.
    schema = rewrite(tool_schema(action, inlined=True), _escaped)
    defaults = {"name": action.tool_name, "description": action.tool_description, "args_schema": schema}
    return ActionTool(action=action, **{**defaults, **fields})


def _arguments(tool_input: Any) -> dict[str, Any]:
    """LangChain refuses text for a tool that has a JSON Schema."""
    return tool_input if isinstance(tool_input, dict) else as_dict(tool_input)


@contextmanager
def _calling(call_id: str | None) -> Iterator[None]:
    token = current_call_id.set(call_id)
    try:
        yield
    finally:
        current_call_id.reset(token)


def _savable(data: Any) -> Any:
    """A checkpoint is MessagePack, whose integers have 64 bits. A longer one would end the run."""
    if isinstance(data, dict):
        return {key: _savable(item) for key, item in data.items()}
    if isinstance(data, list):
        return [_savable(item) for item in data]
    return str(data) if isinstance(data, int) and not -(2**63) <= data < 2**64 else data


def _escaped(node: Schema) -> Schema:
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
