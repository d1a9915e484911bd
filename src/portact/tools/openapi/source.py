"""Reading an API's description from a dict, a file or a URL."""

from __future__ import annotations

import gzip
import json
import os
import re
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx

from portact.errors import DefinitionError
from portact.text.secrets import masker
from portact.tools.openapi.document import ApiDocument
from portact.tools.openapi.transport import send

MAX_DOCUMENT_BYTES = 100_000_000
_FETCH_SECONDS = 60
_MAX_REDIRECTS = 20
_GIVE_THE_DOCUMENT = (
    "Give the JSON or YAML itself, which is often at /openapi.json. "
    "If it needs a login, download it and give the path."
)


def read_document(spec: Mapping[str, Any] | str | os.PathLike[str]) -> ApiDocument:
    """The document that `spec` is or names. Raises `DefinitionError` if it cannot be read."""
    if isinstance(spec, Mapping):
        return ApiDocument(dict(spec), None)
    if not isinstance(spec, str | os.PathLike):
        raise DefinitionError(f"spec is a {type(spec).__name__}. Give a dict, a path or a URL.")
    location = os.fspath(spec)
    if "\n" in location or location.startswith("{"):
        raise DefinitionError("spec is the text of a document. Parse it, or give its path or URL.")
    url = None
    try:
        if re.match(r"https?://", location, re.IGNORECASE):
            content, url = _fetch(location)
        else:
            content = _read_file(Path(location).expanduser())
        if len(content) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes")
        root = _parse(content, location)
    except (
        OSError,
        EOFError,
        zlib.error,
        ValueError,
        RecursionError,
        httpx.HTTPError,
        httpx.InvalidURL,
    ) as error:
        raise DefinitionError(masker()(f"The OpenAPI document {location} cannot be read: {error}")) from None
    return ApiDocument(root, url)


def _read_file(path: Path) -> bytes:
    opener: Any = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rb") as file:
        content: bytes = file.read(MAX_DOCUMENT_BYTES + 1)
    return content


def _fetch(url: str) -> tuple[bytes, str]:
    """The content at `url`, and the URL that it came from after any redirect."""
    deadline = time.monotonic() + _FETCH_SECONDS
    headers = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "portact"}
    request = httpx.Request("GET", url, headers=headers)
    for _ in range(_MAX_REDIRECTS + 1):  # httpx would read the body of a redirect with no limit.
        reply = send(request, None, deadline, MAX_DOCUMENT_BYTES)
        response = reply.response
        if response.is_success:
            return bytes(reply.content), str(response.url.copy_with(userinfo=b"", query=None))
        if response.next_request is None:
            raise ValueError(
                f"HTTP {response.status_code}. If it needs a login, download it and give the path."
            )
        request = response.next_request
    raise ValueError(f"it is redirected more than {_MAX_REDIRECTS} times")


def _parse(content: bytes, location: str) -> Any:
    """JSON is tried first, as a URL need not name the format and the YAML parser is far slower."""
    if content.lstrip().startswith(b"<"):
        raise ValueError(f"it is no OpenAPI document, but a web page or XML. {_GIVE_THE_DOCUMENT}")
    try:
        return json.loads(content)
    except ValueError:
        if location.lower().endswith((".json", ".json.gz")):
            raise
    from portact.tools.openapi.yaml_text import parse_yaml

    return parse_yaml(content)
