"""For the server: an action's output as the result of an MCP call."""

from __future__ import annotations

import re
from base64 import b64encode
from io import BytesIO
from typing import Any
from urllib.parse import quote

from mcp import types

from portact import ActionOutput
from portact.adapter.values import as_data, is_binary, render, split_media

# Some clients show structured content to the model, so an artifact travels in `_meta`.
ARTIFACT = "portact/artifact"
# `isError` cannot say that a call may have taken effect, so `_meta` has "unknown" under this key.
OUTCOME = "portact/outcome"
# In the `_meta` of a file that was plain bytes. A portact client shows those to no model.
PLAIN_BYTES = "portact/bytes"
# The address of an embedded file. Its name follows after a slash.
RESULT_URI = "portact://result"

_PNG_AS_TEXT = re.compile(r"(?:data:image/png;base64,)?(iVBORw0KGgo[A-Za-z0-9+/]*+={0,2})")
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3",
    "audio/ogg": rb"OggS",
    "audio/flac": rb"fLaC",
    "application/pdf": rb"%PDF",
}


def to_result(output: ActionOutput) -> types.CallToolResult:
    """The result to send: the text that a model reads in every framework, and beside it the value."""
    text, value = types.TextContent(text=str(output.text)), output.output_value
    if not output.ok:
        return error_result(text.text, is_unknown=output.is_unknown)
    if files := _files(output):
        return types.CallToolResult(content=[text, *files])
    if output.artifact:
        artifact = {"value": _json(value), "note": output.note and render(output.note)}
        return types.CallToolResult(content=[text], _meta={ARTIFACT: artifact})
    if not text.text.startswith(render(value)):  # It was cut, and must not reach the model whole after all.
        return types.CallToolResult(content=[text])
    data = _json(value)
    # Older protocol versions take only an object, and the SDK's own servers wrap the rest like this.
    structured = data if isinstance(data, dict) else {"result": data}
    return types.CallToolResult(content=[text], structured_content=structured)


def error_result(text: str, *, is_unknown: bool) -> types.CallToolResult:
    """The result for a call that failed."""
    meta = {OUTCOME: "unknown"} if is_unknown else None
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True, _meta=meta)


def _json(value: Any) -> Any:
    return render(value) if type(value) is str else as_data(value)


def _files(output: ActionOutput) -> list[types.ContentBlock]:
    value = output.output_value
    if not output.artifact and type(value) in (str, int):
        return []
    fields: dict[str, Any] = {}
    if output.artifact:
        fields["annotations"] = types.Annotations(audience=["user"])
    if media := split_media(value)[1]:
        return [_block(each.data, each.media_type, each.name, fields) for each in media]
    fields["_meta"] = {PLAIN_BYTES: True}
    if output.artifact and isinstance(value, str) and (png := _PNG_AS_TEXT.fullmatch(value)):
        return [types.ImageContent(data=png[1], mime_type="image/png", **fields)]
    values = value if output.artifact and isinstance(value, list) else [value]
    return [_bytes_block(each, fields) for each in values] if all(map(is_binary, values)) else []


def _bytes_block(value: Any, fields: dict[str, Any]) -> types.ContentBlock:
    content = _as_png(value) if hasattr(value, "getpixel") else bytes(value)
    kinds = (kind for kind, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL))
    return _block(content, next(kinds, "application/octet-stream"), None, fields)


def _block(content: bytes, kind: str, name: str | None, fields: dict[str, Any]) -> types.ContentBlock:
    data = b64encode(content).decode()
    if kind.startswith("image/"):
        return types.ImageContent(data=data, mime_type=kind, **fields)
    if kind.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=kind, **fields)
    uri = f"{RESULT_URI}/{quote(name, safe='', errors='replace')}" if name else RESULT_URI
    blob = types.BlobResourceContents(uri=uri, mime_type=kind, blob=data)
    return types.EmbeddedResource(resource=blob, **fields)


def _as_png(image: Any) -> bytes:
    file = BytesIO()
    (image if image.mode in ("1", "L", "P", "RGB") else image.convert("RGBA")).save(file, "PNG")
    return file.getvalue()
