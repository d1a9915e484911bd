"""The hooks for httpx and httpx2, which most model SDKs and LiteLLM are built on."""

from __future__ import annotations

from contextlib import suppress
from functools import wraps
from typing import Any

from portact.models.clients import prepare_pools, shorten_timeouts
from portact.models.wire.reader import AsyncWatched, watched
from portact.models.wire.requests import (
    Destination,
    check_before_sending,
    destination_of,
    in_httpx,
    is_watching,
)

_READER = "portact_reader"


def install(httpx: Any) -> None:
    """Wrap the methods that send a request, and those through which all of a body is read."""
    send, asend = httpx.Client.send, httpx.AsyncClient.send
    iter_bytes, aiter_bytes = httpx.Response.iter_bytes, httpx.Response.aiter_bytes

    @wraps(send)
    def watched_send(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not is_watching() or (destination := _before_send(client, request)) is None:
            return send(client, request, *args, **options)
        shorten_timeouts(request)
        return _watch(destination, send(client, request, *args, **options))

    @wraps(asend)
    async def watched_asend(client: Any, request: Any, *args: Any, **options: Any) -> Any:
        if not is_watching() or (destination := _before_send(client, request)) is None:
            return await asend(client, request, *args, **options)
        token = in_httpx.set(True)
        try:
            return _watch(destination, await asend(client, request, *args, **options))
        finally:
            with suppress(ValueError):  # A coroutine that is dropped is closed in another context.
                in_httpx.reset(token)

    @wraps(iter_bytes)
    def watched_iter_bytes(response: Any, *args: Any, **options: Any) -> Any:
        chunks, reader = iter_bytes(response, *args, **options), response.extensions.pop(_READER, None)
        return chunks if reader is None else watched(chunks, reader.feed, reader.end)

    @wraps(aiter_bytes)
    def watched_aiter_bytes(response: Any, *args: Any, **options: Any) -> Any:
        chunks, reader = aiter_bytes(response, *args, **options), response.extensions.pop(_READER, None)
        return chunks if reader is None else AsyncWatched(chunks, reader.feed, reader.end)

    httpx.Client.send, httpx.AsyncClient.send = watched_send, watched_asend
    httpx.Response.iter_bytes, httpx.Response.aiter_bytes = watched_iter_bytes, watched_aiter_bytes


def _before_send(client: Any, request: Any) -> Destination | None:
    """Get ready for a model request, and return where it goes. Any other is sent as it is."""
    destination = destination_of(request.method, request.url)
    if destination is not None and destination.is_model(_body(request)):
        check_before_sending()
        prepare_pools(client)
        return destination
    # OpenAI's and Anthropic's SDKs send this header. A tool's use of one changes loops with its agent.
    if "x-stainless-lang" in request.headers:
        prepare_pools(client)
    return None


def _body(request: Any) -> bytes:
    try:
        return bytes(request.content)
    except RuntimeError:  # httpx raises it for a body that is streamed.
        return b""


def _watch(destination: Destination, response: Any) -> Any:
    if not response.is_success:
        return response
    if (reader := destination.reader(response.headers.get("content-type", ""))) is None:
        return response
    try:
        body = response.content
    except RuntimeError:  # It has not been read yet.
        response.extensions[_READER] = reader
    else:
        reader.feed(body)
        reader.end()
    return response
