"""Converts between portact's messages and files, and ADK's."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from mimetypes import guess_type
from typing import Any

from google.adk.events import Event
from google.genai import types

from portact import Media
from portact.adapter import Message, MessageCall
from portact.adapter.values import as_dict, image_links, render

_TAG = "google_adk"


def text_of(content: types.Content | None) -> str:
    """The text of a message, without the model's thinking."""
    parts = content.parts if content else None
    return "".join(part.text for part in parts or () if part.text and not part.thought)


def unwrapped(result: Any) -> Any:
    """A tool's result without the dict that ADK needs around it."""
    if isinstance(result, dict) and len(result) == 1:
        return result.get("result", result.get("error", result))
    return result


def as_media(part: Any) -> Media | None:
    """The file in a `Part` or a `Blob`, or `None` if it holds none."""
    blob = getattr(part, "inline_data", part)
    if isinstance(blob, types.Blob | types.FunctionResponseBlob) and blob.data and blob.mime_type:
        return Media(blob.data, blob.mime_type.partition(";")[0], blob.display_name)
    return None


def media_part(media: Media) -> types.Part:
    """A file as a part of a message."""
    return types.Part.from_bytes(data=media.data, mime_type=media.media_type)


def provider_data(author: str, content: types.Content | None) -> dict[str, Any]:
    """What a reply needs when it is sent back: the agent that gave it, its thinking and its signatures."""
    parts = (content.parts if content else None) or []
    thoughts = [part.model_dump(mode="json", exclude_none=True) for part in parts if part.thought]
    signatures = [
        part.model_dump(mode="json", include={"thought_signature"}) for part in parts if part.function_call
    ]
    return {_TAG: {"author": author, "thoughts": thoughts, "signatures": signatures}}


def to_events(messages: Iterable[Message], agents: Iterable[str], default_author: str) -> Iterator[Event]:
    """An event for each message, and one for all the results of a turn.

    Args:
        agents: The names of the agents. A reply stays that of the agent that gave it, if that is one of them.
    """
    known, author, names = set(agents), default_author, dict[str | None, str]()
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            parts = [_result_part(result, names[result.call_id]) for result in group]
            yield Event(author=author, content=types.UserContent(parts))
            continue
        for message in group:
            if message.role != "assistant":
                yield Event(author="user", content=user_content(message))
                continue
            ours = message.provider_data_under(_TAG, {})
            author = ours["author"] if ours.get("author") in known else default_author
            names |= {call.id: call.name for call in message.calls}
            yield Event(author=author, content=_model_content(message, ours))


def user_content(message: Message) -> types.Content:
    """A message as the user's, with its files."""
    files = _file_parts(message)
    return types.UserContent([types.Part(text=message.text), *files] if message.text or not files else files)


def to_messages(content: types.Content) -> Iterator[Message]:
    """The results in `content`, and then the rest of it. ADK's own requests to a person are left out."""
    parts = content.parts or []
    for result in (part.function_response for part in parts if part.function_response):
        if not _is_request(result.name):
            files = list(filter(None, map(as_media, result.parts or ())))
            yield Message.with_media("tool", render(unwrapped(result.response)), files, result.id)
    asked = [part.function_call for part in parts if part.function_call]
    calls = [MessageCall(c.id, c.name or "", render(c.args or {})) for c in asked if not _is_request(c.name)]
    if content.role == "model":
        yield Message("assistant", text_of(content) or None, tuple(calls))
    else:
        yield Message.with_media("user", text_of(content), list(filter(None, map(as_media, parts))))


def _is_request(name: str | None) -> bool:
    return (name or "").startswith("adk_request_")


def _file_parts(message: Message) -> list[types.Part]:
    links = [
        types.Part.from_uri(file_uri=url, mime_type=guess_type(url)[0] or "image/jpeg")
        for url in image_links(message)
    ]
    return [*map(media_part, message.media), *links]


def _model_content(message: Message, ours: dict[str, Any]) -> types.Content:
    parts = [types.Part.model_validate(thought) for thought in ours.get("thoughts", ())]
    if message.text:
        parts.append(types.Part(text=message.text))
    signatures = iter(ours.get("signatures", ()))
    for call in message.calls:
        part = types.Part.model_validate(next(signatures, {}))
        part.function_call = types.FunctionCall(id=call.id, name=call.name, args=as_dict(call.arguments))
        parts.append(part)
    return types.ModelContent([*parts, *_file_parts(message)])


def _result_part(result: Message, name: str) -> types.Part:
    files = [
        types.FunctionResponsePart.model_validate(part.model_dump(exclude_none=True))
        for part in _file_parts(result)
    ]
    response = {"error" if result.is_failure else "result": result.text}
    return types.Part(
        function_response=types.FunctionResponse(
            id=result.call_id, name=name, response=response, parts=files or None
        )
    )
