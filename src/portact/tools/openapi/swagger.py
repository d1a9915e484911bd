"""Restating the parts of a Swagger 2.0 operation as OpenAPI 3 has them."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from portact.schema.walk import without
from portact.tools.openapi.document import ApiDocument, Entry, Json, as_list, as_text
from portact.tools.openapi.media_types import FORM, JSON, MULTIPART, essence

_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def upgraded(document: ApiDocument, entry: Entry, parameters: list[Json]) -> tuple[list[Json], Json]:
    """The operation's parameters and its request body, from parameters that include the body."""
    consumes = media_types(document, entry, "consumes")
    body = _form([each for each in parameters if each["in"] == "formData"], consumes)
    for each in parameters:
        if each["in"] == "body":
            content = {media_type: {"schema": each.get("schema")} for media_type in consumes or [JSON]}
            body = {**each, "content": content}
    others = [each for each in parameters if each["in"] not in ("body", "formData")]
    return [{**each, "schema": _schema(each), **_style(each)} for each in others], body


def media_types(document: ApiDocument, entry: Entry, key: str) -> list[str]:
    """What the operation `consumes` or `produces`."""
    listed = entry.node.get(key, document.root.get(key))
    return list(map(as_text, as_list([listed] if isinstance(listed, str) else listed, key)))


def server_url(document: ApiDocument, schemes: Any) -> str:
    """The API's URL, which is relative if the document names no host."""
    base_path = "/" + as_text(document.root.get("basePath")).lstrip("/")
    host = as_text(document.root.get("host")) or urlsplit(document.url or "").netloc
    if not host:
        return base_path
    schemes = as_list(schemes or document.root.get("schemes"), "schemes")
    scheme = next((f"{name}:" for name in ("https", "http") if name in schemes), "")
    return f"{scheme}//{host}{base_path}"


def _form(fields: list[Json], consumes: list[str]) -> Json:
    if not fields:
        return {}
    required = [each["name"] for each in fields if each.get("required") is True]
    schema = {"properties": {each["name"]: _schema(each) for each in fields}, "required": required}
    encoding = {each["name"]: _style(each) for each in fields if each.get("type") == "array"}
    offered = set(map(essence, consumes))
    has_file = any(each.get("type") == "file" for each in fields)
    media_type = MULTIPART if has_file or (MULTIPART in offered and FORM not in offered) else FORM
    return {"required": bool(required), "content": {media_type: {"schema": schema, "encoding": encoding}}}


def _schema(parameter: Json) -> Any:
    """A parameter holds the keywords of its schema itself."""
    return parameter.get("schema") or without(parameter, "required", "schema")


def _style(parameter: Json) -> Json:
    collection_format = as_text(parameter.get("collectionFormat"))
    return {"style": _STYLES.get(collection_format), "explode": collection_format == "multi"}
