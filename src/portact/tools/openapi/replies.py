"""An API's reply as an action's result, or as the failure that the model reads."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import httpx

from portact.concurrency.retrying import is_transient
from portact.errors import ActionError, OutcomeUnknown
from portact.text.rendering import render
from portact.tools.openapi import media_types
from portact.tools.openapi.masking import Secrets
from portact.tools.openapi.transport import MAX_REPLY_BYTES, Reply
from portact.types.media import Media

MAX_ERROR_CHARS = 2_000

_SHOWN_TO_MODELS = ("image/", "audio/", "application/pdf")
_HEADERS_OF_HEAD = ("content-type", "content-length", "last-modified", "etag", "allow")


class StatusError(ActionError):
    """An error reply. After a server's error, the call path takes the outcome of a write for unknown.

    Attributes:
        response: Only the status and `Retry-After`, since the request holds credentials.
    """

    def __init__(self, message: str, status_code: int = 0, retry_after: str = "") -> None:
        super().__init__(message)
        self.status_code = status_code
        self.response = httpx.Response(status_code, headers={b"retry-after": retry_after.encode()})
        self.is_transient = status_code != httpx.codes.CONFLICT and is_transient(self)


def result_of(reply: Reply, secrets: Secrets) -> Any:
    """The value of a reply that is no error: data, text, `Media` or bytes, or else its status."""
    response = reply.response
    if reply.is_too_large:
        raise OutcomeUnknown(
            f"{_status(response)}, but the reply is larger than the limit of {MAX_REPLY_BYTES:,} bytes. "
            "Ask for less."
        )
    if reply.content and response.is_success:
        return _content(reply, secrets)
    names = ("location", *(_HEADERS_OF_HEAD if response.request.method in ("HEAD", "OPTIONS") else ()))
    headers = {name: secrets.mask(response.headers[name]) for name in names if name in response.headers}
    return {"status": response.status_code, **headers}


def error_for(reply: Reply, secrets: Secrets, remark: str = "") -> StatusError:
    """The failure for an error reply, with its status and the start of its content."""
    response = reply.response
    content = _content(reply, secrets) if not reply.is_too_large else ""
    text = "" if isinstance(content, bytes) else render(content).strip()
    if len(text) > MAX_ERROR_CHARS:
        text = f"{text[:MAX_ERROR_CHARS]}…"
    retry_after = secrets.mask(response.headers.get("retry-after", ""))[:40]
    lines = [
        f"{_status(response)}: {text}".removesuffix(": "),
        retry_after and f"Retry-After: {retry_after}",
        remark,
    ]
    return StatusError("\n".join(filter(None, lines)), response.status_code, retry_after)


def _status(response: httpx.Response) -> str:
    return f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()


def _content(reply: Reply, secrets: Secrets) -> Any:
    media_type = media_types.essence(reply.response.headers.get("content-type", ""))
    if media_type.startswith(_SHOWN_TO_MODELS) and not media_types.is_text(media_type):
        with suppress(ValueError):
            return Media(secrets.mask_bytes(bytes(reply.content)), media_type)
    is_text = media_types.is_text(media_type) or reply.response.charset_encoding is not None
    if media_type and not is_text:
        return secrets.mask_bytes(bytes(reply.content))
    try:
        text = reply.content.decode(reply.response.encoding or "utf-8", "replace" if is_text else "strict")
    except (UnicodeError, LookupError):
        return secrets.mask_bytes(bytes(reply.content))
    if media_types.is_json(media_type) or not media_type:
        return _from_json(text.removeprefix("\ufeff"), secrets)
    return secrets.mask(text)


def _from_json(text: str, secrets: Secrets) -> Any:
    """The data in `text`, or the text itself if it is no JSON."""
    with suppress(ValueError, RecursionError):
        if secrets and "\\" in text:  # A server may have escaped any character of a secret.
            text = json.dumps(json.loads(text), ensure_ascii=False)
        return json.loads(secrets.mask(text))
    return secrets.mask(text)
