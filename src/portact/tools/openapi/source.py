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
from portact.tools.openapi.transport import private_urls

MAX_DOCUMENT_BYTES = 100_000_000
_FETCH_SECONDS = 60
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
    content, deadline = bytearray(), time.monotonic() + _FETCH_SECONDS
    with private_urls(), httpx.stream("GET", url, follow_redirects=True, timeout=_FETCH_SECONDS) as response:
        if response.status_code == httpx.codes.NOT_FOUND:
            raise ValueError(f"HTTP 404. {_GIVE_THE_DOCUMENT}")
        if not response.is_success:
            raise ValueError(
                f"HTTP {response.status_code}. If it needs a login, download it and give the path."
            )
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_DOCUMENT_BYTES:
                break
            if time.monotonic() > deadline:
                raise TimeoutError(f"it did not arrive within {_FETCH_SECONDS} s")
    return bytes(content), str(response.url.copy_with(userinfo=b"", query=None))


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
