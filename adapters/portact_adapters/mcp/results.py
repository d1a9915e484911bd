"""For the client: the result of an MCP call as an action's output."""

from __future__ import annotations

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from mcp import types
from pydantic_core import from_json

from portact import ActionError, ActionOutput, Media, OutcomeUnknown
from portact.adapter.values import render, split_media
from portact_adapters.mcp.replies import ARTIFACT, OUTCOME, PLAIN_BYTES, RESULT_URI

# A portact server's words for an unknown outcome. They are cut, as the client adds its own.
_SERVERS_ADVICE = re.compile(r" Its outcome is unknown: it may have taken effect\. [\w ]+ call it again\.")
_UNKNOWN_TYPE = "application/octet-stream"


class _File(NamedTuple):
    media_type: str
    content: Media | bytes
    is_for_model: bool


def to_output(name: str, result: types.CallToolResult) -> ActionOutput:
    """The output for a result. The value is its files, or else its structured content. The rest is a note."""
    parts = [_part(block) for block in result.content]
    texts, structured = [part for part in parts if isinstance(part, str)], result.structured_content
    if result.is_error:
        message = "\n".join(texts) or ("" if structured is None else render(structured))
        if result.meta and result.meta.get(OUTCOME) == "unknown":
            raise OutcomeUnknown(_SERVERS_ADVICE.sub("", message))
        raise ActionError(message)
    if result.meta and isinstance(artifact := result.meta.get(ARTIFACT), dict):
        return ActionOutput(name, artifact.get("value"), note=artifact.get("note"), artifact=True)
    value, note = ("\n".join(texts), None) if structured is None else _value_and_note(structured, texts)
    if len(texts) == len(parts):
        return ActionOutput(name, value, note=note)
    files = [part for part in parts if not isinstance(part, str)]
    return _with_files(name, "\n".join(filter(None, [render(value), note])), files)


def _with_files(name: str, text: str, files: list[_File]) -> ActionOutput:
    """An output is for the model or for the user as a whole, so one private file makes it an artifact."""
    contents = [file.content for file in files]
    value = contents if len(contents) > 1 else contents[0]
    if all(file.is_for_model for file in files):
        description = render(split_media(value)[0])  # A portact server has put it in the text already.
        return ActionOutput(name, value, note=text.removeprefix(description).lstrip("\n") or None)
    attached = f"[Attached for the user: {', '.join(file.media_type for file in files)}.]"
    return ActionOutput(name, value, note=f"{text}\n{attached}".lstrip("\n"), artifact=True)


def _part(block: types.ContentBlock) -> str | _File:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}" + (f" ({block.description})" if block.description else "")
    if not isinstance(block, types.EmbeddedResource):
        return _file(block, block.mime_type, block.data, None)
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return resource.text
    name = None if resource.uri == RESULT_URI else unquote(resource.uri.rpartition("/")[2])
    return _file(block, resource.mime_type or _UNKNOWN_TYPE, resource.blob, name or None)


def _file(block: types.ContentBlock, kind: str, data: str, name: str | None) -> str | _File:
    try:
        content = b64decode(data)
    except ValueError:  # The call has run, and a failure would invite a repeat.
        return f"[The server's {kind} is not valid base64.]"
    audience = block.annotations.audience if block.annotations else None
    if kind != _UNKNOWN_TYPE and PLAIN_BYTES not in (block.meta or {}):
        with suppress(ValueError):  # It is too large for `Media`, or its type is malformed.
            media = Media(content, kind.partition(";")[0].strip().lower(), name)
            return _File(kind, media, not audience or "assistant" in audience)
    return _File(kind, content, False)


def _value_and_note(structured: Any, texts: list[str]) -> tuple[Any, str | None]:
    """The value, unwrapped from `{"result": ...}`, and any text that does more than repeat it."""
    decoded, value = [_decoded(text) for text in texts], structured
    if isinstance(value, dict) and list(value) == ["result"]:
        is_meant = value in decoded or any(text.startswith(f"{render(value)}\n") for text in texts)
        value = value if is_meant else value["result"]
    if value in (texts, decoded):  # The SDK writes a list as one block for each item.
        return value, None
    more = [text for text, data in zip(texts, decoded, strict=True) if value not in (text, data)]
    return value, "\n".join(more).removeprefix(f"{render(value)}\n") if more else None


def _decoded(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return text
