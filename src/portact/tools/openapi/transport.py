"""Sending one request and reading its reply, within a deadline and a size limit.

All APIs share one pool of connections for sync callers, and one for each event loop. No action holds a
client, so an action can be copied, pickled and used after a fork, and there is nothing to close.
"""

from __future__ import annotations

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from http.cookiejar import CookieJar
from typing import Any

import httpx

from portact.concurrency.forks import after_fork
from portact.types.media import MAX_MEDIA_BYTES

MAX_REPLY_BYTES = MAX_MEDIA_BYTES

# A write on a connection that the server is just closing has an unknown outcome. Many do so after 5 s.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2)

_async_clients: dict[asyncio.AbstractEventLoop, tuple[httpx.AsyncClient, AsyncGenerator[None, None]]] = {}
_is_private: ContextVar[bool] = ContextVar("portact_private_urls", default=False)


@dataclass(slots=True, repr=False)
class Reply:
    """A response and its content. Reading stops once that is larger than `MAX_REPLY_BYTES`."""

    response: httpx.Response
    content: bytearray = field(default_factory=bytearray)

    @property
    def is_too_large(self) -> bool:
        """Whether the content is past the limit, and so is incomplete."""
        return len(self.content) > MAX_REPLY_BYTES


class _NoCookies(CookieJar):
    """A jar that keeps nothing. A cookie that one caller's reply sets must never be sent for another."""

    def extract_cookies(self, response: Any, request: Any) -> None:
        pass


class _BoundedStream(httpx.SyncByteStream, httpx.AsyncByteStream):
    """A response's bytes before they are unpacked. zlib keeps, and never yields, what follows gzip's end."""

    def __init__(self, stream: Any, limit: int, deadline: float) -> None:
        self._stream, self._room, self._deadline = stream, limit, deadline

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            yield chunk
            self._count(chunk)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield chunk
            self._count(chunk)

    def close(self) -> None:
        self._stream.close()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def _count(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        if self._room < 0:
            raise httpx.DecodingError("the reply is larger than the limit")
        if time.monotonic() > self._deadline:
            raise TimeoutError("the reply did not arrive in time")


def send(request: httpx.Request, auth: httpx.Auth | None, deadline: float, limit: int | None = None) -> Reply:
    """Send `request`, and follow no redirect. `deadline` is a time of `time.monotonic`."""
    limit = limit or MAX_REPLY_BYTES
    _set_timeout(request, deadline)
    with _private_urls():
        response = _sync_client().send(request, auth=auth, stream=True)
    reply = Reply(response)
    try:
        _check_encoding(response)
        response.stream = _BoundedStream(response.stream, limit, deadline)
        for chunk in response.iter_bytes():
            reply.content += chunk
            if len(reply.content) > limit:
                break
    finally:
        response.close()
    return reply


async def asend(request: httpx.Request, auth: httpx.Auth | None, deadline: float) -> Reply:
    """`send`, for async callers."""
    seconds = _set_timeout(request, deadline)
    client = await _async_client()
    # A little over, so that a failure to connect is reported as such.
    async with asyncio.timeout(seconds + 0.1):
        with _private_urls():
            response = await client.send(request, auth=auth, stream=True)
        reply = Reply(response)
        try:
            _check_encoding(response)
            response.stream = _BoundedStream(response.stream, MAX_REPLY_BYTES, deadline)
            async for chunk in response.aiter_bytes():
                reply.content += chunk
                if reply.is_too_large:
                    break
        finally:
            await response.aclose()
    return reply


def _set_timeout(request: httpx.Request, deadline: float) -> float:
    seconds = max(0.001, deadline - time.monotonic())
    request.extensions["timeout"] = httpx.Timeout(seconds).as_dict()
    return seconds


def _check_encoding(response: httpx.Response) -> None:
    """With any other compression, or several, one small chunk could unpack to gigabytes."""
    coding = response.headers.get("content-encoding", "").lower()
    if coding in ("br", "zstd") or "," in coding:
        raise httpx.DecodingError("the reply is compressed in a way that was not asked for")


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _settings() -> dict[str, Any]:
    return {"verify": _ssl_context(), "limits": _LIMITS, "cookies": _NoCookies()}


@cache
def _sync_client() -> httpx.Client:
    return httpx.Client(**_settings())


async def _async_client() -> httpx.AsyncClient:
    loop = asyncio.get_running_loop()
    if loop not in _async_clients:
        for other in list(_async_clients):
            if other.is_closed():
                _async_clients.pop(other, None)
        client = httpx.AsyncClient(**_settings())
        closer = _close_with_loop(loop, client)
        _async_clients[loop] = client, closer
        await anext(closer)
    return _async_clients[loop][0]


async def _close_with_loop(
    loop: asyncio.AbstractEventLoop, client: httpx.AsyncClient
) -> AsyncGenerator[None, None]:
    """A loop closes its open async generators as it shuts down. asyncio has no other hook for that."""
    try:
        yield
    finally:
        if _async_clients.pop(loop, None) is not None:
            await client.aclose()


def _forget_connections() -> None:
    """After a fork, leave the parent's connections alone. Two readers would get each other's replies."""
    _sync_client.cache_clear()
    _async_clients.clear()


@contextmanager
def _private_urls() -> Iterator[None]:
    """Within the block, httpx logs only the origin of a URL. Its path or query may hold a key."""
    token = _is_private.set(True)
    try:
        yield
    finally:
        _is_private.reset(token)


def _shorten_urls(record: logging.LogRecord) -> bool:
    if _is_private.get() and isinstance(record.args, tuple):
        record.args = tuple(
            f"{each.scheme}://{each.netloc.decode()}" if isinstance(each, httpx.URL) else each
            for each in record.args
        )
    return True


def _is_public(record: logging.LogRecord) -> bool:
    """httpcore logs all headers of a reply, and `Link`, `Location` or `Set-Cookie` may repeat a key."""
    return not _is_private.get()


logging.getLogger("httpx").addFilter(_shorten_urls)
logging.getLogger("httpcore.http11").addFilter(_is_public)
after_fork(_forget_connections)
