"""Converting between portact's messages and the SDK's input items."""

from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from mimetypes import guess_type
from typing import Any

from agents import ToolOutputFileContent, ToolOutputImage

from portact import Media
from portact.adapter import Message, MessageCall
from portact.adapter.values import with_tool_media_shown

Item = dict[str, Any]

_TAG = "openai_agents"


def as_items(message: Message) -> Iterator[Item]:
    """The items for one message. A reply that had reasoning gets that back."""
    content = message.text if not message.attachments else [_as_input(part) for part in message.content or ()]
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": content}
        return
    own = message.provider_data_under(_TAG, {})
    yield from own.get("items", ())
    if content and not any(item["type"] == "message" for item in own.get("items", ())):
        yield {"role": message.role, "content": content}
    for call in message.calls:
        item: Item = {"type": "function_call", "call_id": call.id, "name": call.name}
        if signature := own.get("calls", {}).get(call.id):
            item["provider_data"] = signature
        yield {**item, "arguments": call.arguments}


def provider_data(output: Sequence[Any]) -> Item | None:
    """The reasoning and the signatures in a reply, which its model must be sent again."""
    dumped = [item.model_dump(mode="json", exclude_unset=True) | {"type": item.type} for item in output]
    signed = [item for item in dumped if "thought_signature" in (item.get("provider_data") or {})]
    signatures = {item["call_id"]: item["provider_data"] for item in signed if "call_id" in item}
    if not signatures and all(item["type"] != "reasoning" for item in dumped):
        return None
    items = [item for item in dumped if item["type"] in ("reasoning", "message")]
    return {_TAG: {"items": items, "calls": signatures}}


def read_items(items: Iterable[Item]) -> list[Message]:
    """The messages in `items`. The SDK has an item for each call, and one turn's calls are joined."""
    messages: list[Message] = []
    for item in items:
        if item.get("type") == "function_call":
            call = MessageCall(item["call_id"], item["name"], item["arguments"])
            is_same_turn = bool(messages) and messages[-1].role == "assistant"
            turn = messages.pop() if is_same_turn else Message("assistant")
            messages.append(replace(turn, calls=(*turn.calls, call)))
        elif item.get("type") == "function_call_output":
            messages.append(Message("tool", _read_content(item["output"]), call_id=item.get("call_id")))
        elif "role" in item:
            messages.append(Message(Message.from_dict(item).role, _read_content(item.get("content"))))
    return messages


def with_files_shown(items: Sequence[Item]) -> list[Item]:
    """`items` with the files in tool results moved to a user's message, as Chat Completions needs."""
    shown: list[Item] = []
    for are_results, group in groupby(items, lambda item: item.get("type") == "function_call_output"):
        neighbours = list(group)
        if are_results and any(isinstance(item["output"], list) for item in neighbours):
            moved = with_tool_media_shown(read_items(neighbours))
            neighbours = [item for message in moved for item in as_items(message)]
        shown += neighbours
    return shown


def show_tool_files(call: Any) -> Any:
    """A `call_model_input_filter` that shows a Chat Completions model the files in tool results."""
    return replace(call.model_data, input=with_files_shown(call.model_data.input))


def as_tool_output(media: Media) -> ToolOutputImage | ToolOutputFileContent:
    """A file as a tool returns it."""
    if media.is_image:
        return ToolOutputImage(image_url=media.data_url)
    return ToolOutputFileContent(file_data=media.data_url, filename=media.name or "file")


def read_media(value: Any) -> Media | None:
    """The file in a tool's output. `None` if that is only a link or an id."""
    if isinstance(value, ToolOutputImage):
        return Media.from_data_url(value.image_url or "")
    if not isinstance(value, ToolOutputFileContent) or not value.file_data:
        return None
    if media := Media.from_data_url(value.file_data, value.filename):
        return media
    media_type = guess_type(value.filename or "")[0] or "application/octet-stream"
    return Media(b64decode(value.file_data), media_type, value.filename)


def _as_input(part: Any) -> Any:
    match part:
        case str(text) | {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "image_url", "image_url": url}:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case {"type": "file", "file": file}:
            return {"type": "input_file", **file}
    return part


def _read_content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    message = Message("user", [_read_part(part) for part in content])
    return message.content if message.attachments else message.text


def _read_part(part: Any) -> Any:
    match part:
        case {"text": text} | {"refusal": text}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url, "detail": part.get("detail") or "auto"}}
        case {"type": "input_file"}:
            return {"type": "file", "file": {key: part[key] for key in part if key != "type"}}
    return part
