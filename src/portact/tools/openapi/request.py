"""Building the HTTP request for one call."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
from pydantic_core import to_json

from portact.errors import ActionError
from portact.text.rendering import as_data
from portact.tools.openapi import media_types
from portact.tools.openapi.credentials import CONTROL_CHARACTER, Additions
from portact.tools.openapi.operation import Body, Input, Operation
from portact.tools.openapi.paths import filled_path
from portact.tools.openapi.styles import Pair, Style, as_items, scalar_text
from portact.types.media import Media

_Part = tuple[str, tuple[str | None, bytes, str | None]]
"""A part of a multipart body: its name, and then its file name, content and media type."""

_escape = partial(quote, safe="")
# Even `allowReserved` leaves `&`, `#`, `+` and `;` escaped, as they would end or change the value.
_escape_leaving_reserved = partial(quote, safe=":/?@!$'()*,=[]")
_escape_cookie = partial(quote, safe="!#$&'()*+/:<=>?@[]^`{|}")
_REPEATED = Style("form", explode=True)


def build_request(
    operation: Operation, arguments: dict[str, Any], added: Additions, other_paths: Sequence[str]
) -> httpx.Request:
    """The request for validated arguments. Raises `ActionError` for a value that cannot be sent safely."""
    _refuse_fixed(operation, arguments)
    values = {name: _as_plain(value) for name, value in (arguments | added.fixed).items()}
    headers = {"accept": operation.accept, "accept-encoding": "gzip", "user-agent": "portact"}
    headers |= _header_parameters(operation, values) | added.headers
    content = None
    if operation.body is not None and (body := _body(operation, operation.body, values)) is not None:
        content, media_type = body
        # The application's `Content-Type` may choose another type of JSON. A form keeps its own.
        if "content-type" not in headers or media_types.is_form(media_type):
            headers["content-type"] = media_type
    if cookies := _cookies(operation, values, added):
        headers["cookie"] = cookies
    try:
        url = _url(operation, values, added, other_paths)
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        return httpx.Request(operation.method, url, headers=encoded, content=content)
    except httpx.InvalidURL:
        raise ActionError("The values are too long for a URL. Send less.") from None


def _as_plain(value: Any) -> Any:
    """A value as JSON data or files. A handle may have stood for any object."""
    if any(isinstance(item, bytes) for item in as_items(value)):
        return value
    return as_data(value)


def _refuse_fixed(operation: Operation, arguments: dict[str, Any]) -> None:
    """A body that takes any field would let a model send a fixed one."""
    fixed = {each.argument.casefold() for each in operation.inputs if each.fixed is not None}
    offered = operation.schema["properties"]
    for name in arguments:
        if name not in offered and name.casefold() in fixed:  # Many servers ignore the case of a name.
            raise ActionError(f"{name} is set by the application. Leave it out.")


def _given(operation: Operation, place: str, values: dict[str, Any]) -> list[Input]:
    return [
        each for each in operation.inputs if each.place == place and values.get(each.argument) is not None
    ]


def _url(operation: Operation, values: dict[str, Any], added: Additions, other_paths: Sequence[str]) -> str:
    server, _, servers_query = operation.server.partition("?")
    path, _, paths_query = filled_path(operation, values, other_paths).partition("?")
    pairs = _pairs(operation, "query", values, added.query)
    pairs += [(name, _escape(value)) for name, value in added.query.items()]
    query = "&".join(filter(None, [servers_query, paths_query, _joined(pairs)]))
    return f"{server.rstrip('/')}{path}?{query}".removesuffix("?")


def _joined(pairs: list[Pair]) -> str:
    return "&".join(f"{quote(name, safe='$')}={value}" for name, value in pairs)


def _pairs(
    operation: Operation, place: str, values: dict[str, Any], credentials: Iterable[str]
) -> list[Pair]:
    """The escaped fields of the query or of the cookies."""
    reserved = {*credentials, *(each.name for each in operation.inputs if each.fixed and each.place == place)}
    pairs = []
    for each in _given(operation, place, values):
        assert each.style is not None
        escape = _escape_leaving_reserved if each.style.allows_reserved else _escape
        found = each.style.pairs(
            each.name, values[each.argument], _escape_cookie if place == "cookie" else escape
        )
        _refuse_reserved(each, found, reserved)
        pairs += found
    return pairs


def _refuse_reserved(source: Input, pairs: Sequence[tuple[str, Any]], reserved: set[str]) -> None:
    """The keys of an exploded object become fields of their own, and must not stand for the application's."""
    if source.fixed is not None:
        return
    folded = {name.casefold() for name in reserved}
    for name, _ in pairs:
        spellings = {name, name.partition("[")[0]}
        is_in_other_case = name != source.name and folded & set(map(str.casefold, spellings))
        if reserved & spellings or is_in_other_case:
            raise ActionError(f"{source.argument}: {name} is set by the application. Leave it out.")


def _header_parameters(operation: Operation, values: dict[str, Any]) -> dict[str, str]:
    headers = {}
    for each in _given(operation, "header", values):
        assert each.style is not None
        text = each.style.text(each.name, values[each.argument], str)
        if CONTROL_CHARACTER.search(text):
            raise ActionError(
                f"{each.argument} is a header, and may hold no line break or control character."
            )
        headers[each.name.lower()] = text.strip(" \t")
    return headers


def _cookies(operation: Operation, values: dict[str, Any], added: Additions) -> str:
    given = added.headers.get("cookie", "")
    given_names = [cookie.partition("=")[0].strip() for cookie in given.split(";") if cookie]
    pairs = _pairs(operation, "cookie", values, [*given_names, *added.cookies])
    pairs += [(name, value.replace(";", "%3B")) for name, value in added.cookies.items()]
    return "; ".join(filter(None, [given, *(f"{_escape(name)}={value}" for name, value in pairs)]))


def _body(operation: Operation, body: Body, values: dict[str, Any]) -> tuple[bytes, str] | None:
    """The content of the body and its media type, or `None` if there is none to send."""
    if not body.is_object:
        whole = body.inputs[0]
        if values.get(whole.argument) is None and not body.is_required:
            return None
        return _whole_body(body.media_type, values.get(whole.argument))
    fields = _fields(operation, body, values)
    if not fields and (not body.is_required or operation.is_read_only):
        return None
    if media_types.is_json(body.media_type):
        return _whole_body(body.media_type, {each.name: value for each, value in fields})
    reserved = {each.name for each in body.inputs if each.fixed}
    is_multipart = media_types.is_multipart(body.media_type)
    written: list[Any] = []
    for each, value in fields:
        found = _parts(each, value) if is_multipart else _form_pairs(each, value)
        _refuse_reserved(each, found, reserved)
        written += found
    if is_multipart:
        return _multipart(body.media_type, written)
    return _joined(written).encode(), body.media_type


def _fields(operation: Operation, body: Body, values: dict[str, Any]) -> list[tuple[Input, Any]]:
    """The body's fields that have a value. An argument that is not declared is one of them."""
    given = [each for each in body.inputs if each.argument in values]
    fields = [
        (each, values[each.argument]) for each in given if not each.fixed or values[each.argument] is not None
    ]
    declared = {each.argument for each in operation.inputs}
    others = [name for name in values if name not in declared]
    return fields + [(Input(name, "body", True, False, argument=name), values[name]) for name in others]


def _whole_body(media_type: str, value: Any) -> tuple[bytes, str]:
    if media_types.is_json(media_type):
        return to_json(value, bytes_mode="base64"), media_type
    if isinstance(value, bytes):
        return bytes(value), media_type
    if media_type.lower().startswith("text/"):
        media_type = re.sub(r"(?i);\s*charset=[^;]*", "", media_type) + "; charset=utf-8"
    return scalar_text(value).encode(), media_type


def _form_pairs(field: Input, value: Any) -> list[Pair]:
    """Without a style, a list gives one field for each item, and an object gives JSON."""
    if value is None:  # A form has no null. An empty field is how APIs are told to clear one.
        return [(field.name, "")]
    if field.style is not None:
        return field.style.pairs(field.name, value, _escape)
    if media_types.is_json(field.media_type or ""):
        return [(field.name, _escape(to_json(value).decode()))]
    return _REPEATED.pairs(field.name, as_items(value), _escape)


def _parts(field: Input, value: Any) -> list[_Part]:
    if field.is_file or isinstance(value, bytes):
        return [(field.name, _file(field, item)) for item in as_items(value)]
    if field.style is not None:
        return [
            (name, (None, text.encode(), None)) for name, text in field.style.pairs(field.name, value, str)
        ]
    if value is not None and media_types.is_json(field.media_type or ""):
        return [(field.name, (None, to_json(value), field.media_type))]
    parts: list[_Part] = []
    for item in as_items(value):
        default_type = media_types.JSON if isinstance(item, dict | list) else None
        parts.append((field.name, (None, scalar_text(item).encode(), field.media_type or default_type)))
    return parts


def _file(field: Input, content: Any) -> tuple[str, bytes, str]:
    if isinstance(content, Media):
        return content.name or field.name, content.data, content.media_type
    data = content if isinstance(content, bytes) else scalar_text(content).encode()
    return field.name, data, field.media_type or media_types.BINARY


def _multipart(media_type: str, parts: list[_Part]) -> tuple[bytes, str] | None:
    if not parts:
        return None
    encoded = httpx.Request("POST", "/", files=parts)
    return encoded.read(), encoded.headers["content-type"].replace(media_types.MULTIPART, media_type)
