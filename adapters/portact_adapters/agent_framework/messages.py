"""Converting between portact's messages and Agent Framework's."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import agent_framework as framework
from agent_framework import ChatContext, Content

from portact import DefinitionError, Media
from portact.adapter import Message, MessageCall
from portact.adapter.values import render, with_tool_media_shown

_TAG = "agent_framework"
_UNANSWERED = "Error: This call has not run."


def as_native(message: Message) -> framework.Message:
    """The framework's message. A reply that had reasoning gets that back."""
    own = message.provider_data_under(_TAG, ())
    contents = [Content.from_text(message.text)] if message.text else []
    contents += map(as_content, message.attachments)
    if message.role == "tool":
        contents = [Content.from_function_result(message.call_id or "", result=contents)]
    for call in message.calls:
        contents.append(Content.from_function_call(call.id or "", call.name, arguments=call.arguments))
    return framework.Message(message.role, [*map(Content.from_dict, own), *contents])


def as_content(part: Any) -> Content:
    """The framework's form of a file, or of a link to a picture, in a Chat Completions message."""
    if media := Media.from_part(part):
        named = {"filename": media.name} if media.name else None
        return Content.from_data(media.data, media.media_type, additional_properties=named)
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return Content.from_uri(url, media_type="image/*")
        case {"type": "file", "file": {"file_id": str(file_id)}}:
            return Content.from_hosted_file(file_id)
    raise DefinitionError(f"Agent Framework cannot take the part {part!r:.60}. Give the file as Media.")


def provider_data(contents: Sequence[Content]) -> dict[str, Any] | None:
    """The reasoning in a reply, which its model must be sent again."""
    reasoning = [each.to_dict() for each in contents if each.type == "text_reasoning"]
    return {_TAG: reasoning} if reasoning else None


def read_message(native: framework.Message) -> Iterator[Message]:
    """The messages in one of the framework's, which may hold several results."""
    calls = []
    for each in native.contents:
        if each.type == "function_result":
            yield Message(
                "tool", _read_contents(each.items or []) or render(each.result), call_id=each.call_id
            )
        elif each.type == "function_call" and not each.informational_only:
            calls.append(MessageCall(each.call_id, each.name or "", render(each.arguments or {})))
    if (content := _read_contents(native.contents)) or calls:
        yield Message(Message.from_dict({"role": native.role}).role, content or None, tuple(calls))


def read_media(value: Any) -> Media | None:
    """The file in a `Content`. `None` if that is text, or only a link."""
    if not isinstance(value, Content) or value.type != "data":
        return None
    return Media.from_data_url(value.uri or "", value.additional_properties.get("filename"))


def _read_contents(contents: Sequence[Content]) -> str | list[Any]:
    parts: list[Any] = []
    for each in contents:
        if each.type == "text":
            parts.append({"type": "text", "text": each.text or ""})
        elif media := read_media(each):
            parts.append(media.to_part())
        elif each.type == "uri" and (each.media_type or "").startswith("image/"):
            parts.append({"type": "image_url", "image_url": {"url": each.uri}})
    message = Message("user", parts)
    return parts if message.attachments else message.text


def with_calls_answered(messages: Sequence[framework.Message]) -> list[framework.Message]:
    """`messages` with a result for each call that a session was left with, as by an unanswered pause."""
    contents = [each for message in messages for each in message.contents]
    answered = {each.call_id for each in contents if each.type == "function_result"}
    repaired = []
    for message in messages:
        repaired.append(message)
        for each in message.contents:
            if each.type == "function_call" and not each.informational_only and each.call_id not in answered:
                answered.add(each.call_id)
                repaired.append(as_native(Message("tool", _UNANSWERED, call_id=each.call_id)))
    return repaired


def with_files_shown(messages: Sequence[framework.Message]) -> list[framework.Message]:
    """`messages` with the files in tool results moved to a user's message, as Chat Completions needs."""
    shown: list[framework.Message] = []
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        neighbours = list(group)
        items = (item for message in neighbours for each in message.contents for item in each.items or ())
        if are_results and any(item.type in ("data", "uri") for item in items):
            results = [result for message in neighbours for result in read_message(message)]
            neighbours = list(map(as_native, with_tool_media_shown(results)))
        shown += neighbours
    return shown


class ShowToolFiles(framework.ChatMiddleware):
    """Middleware that shows a Chat Completions model the files in tool results, which its client drops."""

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        if any("ChatCompletion" in kind.__name__ for kind in type(context.client).__mro__):
            context.messages = with_files_shown(context.messages)
        await call_next()
