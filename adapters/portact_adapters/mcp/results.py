"""For the client: the result of an MCP call as an action's output."""

from __future__ import annotations

import re
from base64 import b64decode
from typing import Any

from mcp import types
from pydantic_core import from_json

from portact import ActionError, ActionOutput, OutcomeUnknown
from portact.adapter.values import render
from portact_adapters.mcp.replies import ARTIFACT, OUTCOME

# A portact server's words for an unknown outcome. They are cut, as the client adds its own.
_SERVERS_ADVICE = re.compile(r" Its outcome is unknown: it may have taken effect\. [\w ]+ call it again\.")


def to_output(name: str, result: types.CallToolResult) -> ActionOutput:
    """The output for a result. Structured content is the value, files an artifact, and other text a note."""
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
    lines = [render(value), note, f"[Attached for the user: {', '.join(kind for kind, _ in files)}.]"]
    contents = [content for _, content in files]
    note = "\n".join(filter(None, lines))
    return ActionOutput(name, contents if len(contents) > 1 else contents[0], note=note, artifact=True)


def _part(block: types.ContentBlock) -> str | tuple[str, bytes]:
    """Text, or a file with its media type."""
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}" + (f" ({block.description})" if block.description else "")
    if not isinstance(block, types.EmbeddedResource):
        return _file(block.mime_type, block.data)
    if isinstance(resource := block.resource, types.TextResourceContents):
        return resource.text
    return _file(resource.mime_type or "application/octet-stream", resource.blob)


def _file(kind: str, data: str) -> str | tuple[str, bytes]:
    try:
        return kind, b64decode(data)
    except ValueError:  # The call has run, and a failure would invite a repeat.
        return f"[The server's {kind} is not valid base64.]"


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
