"""Converts between Pydantic AI's messages and portact's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    BinaryContent,
    DocumentUrl,
    ImageUrl,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.messages import FileUrl, ModelMessagesTypeAdapter

from portact import DefinitionError, Media
from portact.adapter import Message, MessageCall
from portact.adapter.values import as_dict, render

_FRAMEWORK = "pydantic_ai"
_SUPERSEDED = "Error: This call has no result, as a new message came first."


def read_media(value: Any) -> Media | None:
    """`value` as `Media`, if it is Pydantic AI's type for a file."""
    return Media(value.data, value.media_type.partition(";")[0]) if isinstance(value, BinaryContent) else None


def as_binary(media: Media) -> BinaryContent:
    """Pydantic AI's type for a file."""
    return BinaryContent(media.data, media_type=media.media_type)


def native_content(message: Message) -> Any:
    """The text of a message, or a list of its text and its files."""
    if not message.attachments:
        return message.text
    return [*filter(None, [message.text]), *map(_native_file, message.attachments)]


def to_native(messages: Sequence[Message]) -> Iterator[ModelRequest | ModelResponse]:
    """Pydantic AI's messages. A tool's files stay in its result: each model places them as it must."""
    names: dict[str | None, str] = {}
    for message in messages:
        names |= {call.id: call.name for call in message.calls}
        if message.role == "assistant":
            yield _response(message)
        elif message.role == "system":
            yield ModelRequest([SystemPromptPart(message.text)])
        elif message.role == "user":
            yield ModelRequest([UserPromptPart(native_content(message))])
        else:
            name = names[message.call_id]
            yield ModelRequest([ToolReturnPart(name, native_content(message), message.call_id or "")])


def from_native(native: Any) -> Iterator[Message]:
    """portact's messages for one of Pydantic AI's. A system prompt is the agent's own, and is left out."""
    if isinstance(native, ModelResponse):
        calls = [MessageCall(c.tool_call_id, c.tool_name, render(as_dict(c.args))) for c in native.tool_calls]
        yield Message("assistant", native.text, tuple(calls), provider_data=provider_data(native))
        return
    for part in native.parts:
        if isinstance(part, UserPromptPart):
            yield Message("user", _content([part.content] if isinstance(part.content, str) else part.content))
        elif isinstance(part, ToolReturnPart):
            yield Message("tool", _content(part.content_items(mode="str")), call_id=part.tool_call_id)
        elif isinstance(part, RetryPromptPart) and part.tool_name:
            yield Message("tool", f"Error: {part.model_response()}", call_id=part.tool_call_id)


def provider_data(response: ModelResponse) -> dict[str, Any] | None:
    """The reply as JSON data, if it holds more than text and calls, such as thinking or a signature."""
    if all(type(part) in (TextPart, ToolCallPart) and not _has_details(part) for part in response.parts):
        return None
    [dumped] = ModelMessagesTypeAdapter.dump_python([response], mode="json")
    fields = {name: dumped[name] for name in ("kind", "parts", "provider_name", "model_name")}
    return {"framework": _FRAMEWORK, "response": fields}


def with_calls_answered(messages: list[Any]) -> list[Any]:
    """`messages` with a result for each open call of the last reply. Pydantic AI takes no query otherwise."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            unanswered = [call for call in message.tool_calls if call.tool_call_id not in answered]
            parts = [ToolReturnPart(call.tool_name, _SUPERSEDED, call.tool_call_id) for call in unanswered]
            return [*messages, ModelRequest(parts)] if parts else messages
        answered |= {getattr(part, "tool_call_id", None) for part in message.parts}
    return messages


def _has_details(part: Any) -> bool:
    return bool(part.provider_details or part.id)


def _response(message: Message) -> ModelResponse:
    calls = [ToolCallPart(call.name, call.arguments, call.id or "") for call in message.calls]
    data = message.provider_data
    if not isinstance(data, dict) or data.get("framework") != _FRAMEWORK:
        return ModelResponse([TextPart(message.text), *calls] if message.text else calls)
    [saved] = ModelMessagesTypeAdapter.validate_python([data["response"]])
    assert isinstance(saved, ModelResponse)
    originals = {call.tool_call_id: call for call in saved.tool_calls}
    # The message says which calls were made. Of the saved ones only the provider's details are used.
    calls = [replace(originals.get(call.tool_call_id, call), args=call.args) for call in calls]
    return replace(saved, parts=[*(p for p in saved.parts if not isinstance(p, ToolCallPart)), *calls])


def _native_file(part: Any) -> Any:
    if (media := Media.from_part(part)) is not None:
        return as_binary(media)
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return ImageUrl(url)
        case {"type": "file", "url": str(url)}:
            return DocumentUrl(url)
    raise DefinitionError(f"Pydantic AI cannot take the message part {part!r:.60}. Give the file as Media.")


def _content(items: Sequence[Any]) -> str | list[Any]:
    parts = []
    for item in items:
        if (media := read_media(item)) is not None:
            parts.append(media.to_part())
        elif isinstance(item, ImageUrl):
            parts.append({"type": "image_url", "image_url": {"url": item.url}})
        elif isinstance(item, FileUrl):
            parts.append({"type": "file", "url": item.url})
        elif isinstance(text := getattr(item, "content", item), str):
            parts.append({"type": "text", "text": text})
    message = Message("user", parts)
    return parts if message.attachments else message.text
