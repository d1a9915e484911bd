"""Reads what a function returns in LangChain's own terms: a `ToolMessage`, content blocks or a `Command`."""

import json
import logging
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages, is_data_content_block
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool
from langgraph.types import Command

from portact import ActionOutput, Media
from portact.adapter import with_artifacts
from portact.adapter.values import ControlOutput
from portact_adapters.langchain.messages import from_native

logger = logging.getLogger("portact")

current_call_id: ContextVar[str | None] = ContextVar("portact_tool_call_id", default=None)
"""The id of the call in progress. LangChain does not pass it to the body of a tool that has a JSON Schema."""


@dataclass(frozen=True)
class Commands:
    """The commands that a function returned, which its exported tool hands to the graph.

    Attributes:
        returned: A `Command`, or a list of commands and messages.
        answer: The message in them that answers the call, if there is one.
    """

    returned: Any
    answer: Any

    def answering(self, message: ToolMessage) -> Any:
        """The commands with `message` as the answer, since policies and limits may have changed its text."""
        if self.answer is not None:
            return self._replaced(self.returned, message)
        if isinstance(self.returned, list):
            return [*self.returned, message]
        command, update = self.returned, self.returned.update or {}
        if command.graph is not None:  # The graph that asked for the call is left, with its messages.
            return command
        if isinstance(update, dict):
            return replace(
                command, update={**update, "messages": [message, *_listed(update.get("messages"))]}
            )
        return [command, message]

    def _replaced(self, part: Any, message: ToolMessage) -> Any:
        if type(part) is type(self.answer) and part == self.answer:
            own = _as_message(part)
            kept = {"id": own.id, "additional_kwargs": own.additional_kwargs}
            return message.model_copy(update=kept)
        if isinstance(part, Command):
            return replace(part, update=self._replaced(part.update, message))
        if type(part) is dict:
            return {key: self._replaced(item, message) for key, item in part.items()}
        return [self._replaced(item, message) for item in part] if type(part) is list else part


@dataclass(frozen=True)
class _Kept(ToolOutputMixin):
    """A function's value, in a form that LangChain passes on as it is."""

    value: Any
    artifact: Any = None


def keeping_objects(tool: BaseTool) -> BaseTool:
    """A copy of a tool made from functions, whose generators and frames LangChain does not turn into text."""
    has_artifact = tool.response_format == "content_and_artifact"

    def kept(returned: Any) -> Any:
        if has_artifact and isinstance(returned, tuple) and len(returned) == 2:
            return returned if _is_readable(returned[0]) else (_Kept(*returned), None)
        return returned if has_artifact or _is_readable(returned) else _Kept(returned)

    func: Any = getattr(tool, "func", None)
    coroutine: Any = getattr(tool, "coroutine", None)

    def run(*args: Any, **kwargs: Any) -> Any:
        return kept(func(*args, **kwargs))

    async def arun(*args: Any, **kwargs: Any) -> Any:
        return kept(await coroutine(*args, **kwargs))

    functions = {"func": func and wraps(func)(run), "coroutine": coroutine and wraps(coroutine)(arun)}
    return tool.model_copy(update=functions)


def read_result(name: str, returned: Any) -> Any:
    """The action's result for what its function returned."""
    if isinstance(returned, ToolMessage):
        return _from_message(name, returned)
    if isinstance(returned, _Kept):
        artifacts = [] if returned.artifact is None else [returned.artifact]
        return with_artifacts(name, returned.value, artifacts)
    items = _listed(returned)
    if not any(isinstance(item, Command) for item in items):
        return _with_files(returned)
    if current_call_id.get() is None:
        logger.warning("%s returned a Command. Only in a LangGraph graph can it update or steer one.", name)
    answer = _answer_in(items)
    result = "Done." if answer is None else _from_message(name, _as_message(answer))
    output = result if isinstance(result, ActionOutput) else ActionOutput(name, result)
    return ControlOutput(Commands(returned, answer), output)


def _from_message(name: str, message: ToolMessage) -> Any:
    if message.status == "error":
        return ActionOutput(name, str(message.text), grade=0)
    content = message.content
    if isinstance(content, list) and all(isinstance(b, str) or b.get("type") == "text" for b in content):
        content = str(message.text)
    if message.artifact is None:
        return _with_files(content)
    return with_artifacts(name, content, [message.artifact])


def _answer_in(items: list[Any]) -> Any:
    """The tool message for this call. An update may also hold the whole conversation, under any key."""
    candidates = []
    for item in items:
        update = item.update if isinstance(item, Command) else item
        for channel in update.values() if isinstance(update, dict) else [update]:
            candidates += [each for each in _listed(channel) if _is_tool_message(each)]
    if (call_id := current_call_id.get()) is not None:
        candidates = [each for each in candidates if _as_message(each).tool_call_id == call_id]
    return candidates[-1] if candidates else None


def _is_tool_message(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("role", value.get("type")) == "tool" and {"tool_call_id", "content"} <= value.keys()
    return isinstance(value, ToolMessage)


def _as_message(value: Any) -> Any:
    return convert_to_messages([value])[0]


def _is_readable(value: Any) -> bool:
    """Whether LangChain makes good use of `value`. Of all else, it gives the model only `str(value)`."""
    if any(isinstance(item, ToolOutputMixin) for item in _listed(value)):
        return True
    try:
        json.dumps(value)
    except (RecursionError, TypeError, ValueError):
        return False
    return True


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _with_files(content: Any) -> Any:
    """Content blocks that hold files, as text and `Media`. Any other value is returned as it is."""
    if not isinstance(content, list) or not any(map(_is_file_block, content)):
        return content
    message = from_native(ToolMessage(content, tool_call_id=""))
    if not message.media:
        return content
    links = [part for part in message.attachments if Media.from_part(part) is None]
    return [*filter(None, [message.text]), *links, *message.media]


def _is_file_block(block: Any) -> bool:
    return isinstance(block, dict) and (block.get("type") == "image_url" or is_data_content_block(block))
