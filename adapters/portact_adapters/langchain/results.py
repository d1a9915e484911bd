"""Reads what a function returns in LangChain's own terms: a `ToolMessage`, content blocks or a `Command`."""

import logging
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages, is_data_content_block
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
        if part is self.answer:
            own = _as_message(part)
            kept = {"id": own.id, "additional_kwargs": own.additional_kwargs}
            return message.model_copy(update=kept)
        if isinstance(part, Command):
            return replace(part, update=self._replaced(part.update, message))
        if type(part) is dict:
            return {key: self._replaced(item, message) for key, item in part.items()}
        return [self._replaced(item, message) for item in part] if type(part) is list else part


def read_result(name: str, returned: Any) -> Any:
    """The action's result for what its function returned."""
    if isinstance(returned, ToolMessage):
        return _from_message(name, returned)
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
