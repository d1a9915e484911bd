"""The hooks for aiohttp, which Google's async client uses wherever it is installed."""

from __future__ import annotations

from functools import wraps
from typing import Any

from portact.models.wire.reader import AsyncWatched, BodyReader
from portact.models.wire.requests import (
    Destination,
    check_before_sending,
    destination_of,
    in_httpx,
    is_watching,
)


def install(aiohttp: Any) -> None:
    """Wrap the methods that write a request, and that read the head of its reply."""
    send, start = aiohttp.ClientRequest.send, aiohttp.ClientResponse.start

    @wraps(send)
    async def watched_send(request: Any, *args: Any, **options: Any) -> Any:
        if _destination(request) is not None:
            check_before_sending()
        return await send(request, *args, **options)

    @wraps(start)
    async def watched_start(response: Any, *args: Any, **options: Any) -> Any:
        started = await start(response, *args, **options)
        destination = _destination(response)
        if destination is not None and response.status == 200 and (reader := destination.reader()):
            response.content = _WatchedContent(response.content, reader)
        return started

    aiohttp.ClientRequest.send, aiohttp.ClientResponse.start = watched_send, watched_start


def _destination(message: Any) -> Destination | None:
    """Where a model request goes, unless httpx or aiobotocore sends it. Their own hooks watch those."""
    if not is_watching() or in_httpx.get():
        return None
    destination = destination_of(message.method, message.url)
    if destination is None or not destination.is_model() or destination.endpoint.provider == "aws":
        return None
    return destination


class _WatchedContent:
    """Stands in for a response's `StreamReader`, and feeds a reader with what the client reads."""

    def __init__(self, content: Any, reader: BodyReader) -> None:
        self._content, self._reader = content, reader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    def __aiter__(self) -> AsyncWatched:
        return self._watched(aiter(self._content))

    def iter_any(self) -> AsyncWatched:
        return self._watched(self._content.iter_any())

    def iter_chunked(self, size: int) -> AsyncWatched:
        return self._watched(self._content.iter_chunked(size))

    async def read(self, n: int = -1) -> bytes:
        return self._note(await self._content.read(n))

    async def readline(self, **options: Any) -> bytes:
        return self._note(await self._content.readline(**options))

    def _watched(self, chunks: Any) -> AsyncWatched:
        return AsyncWatched(chunks, self._reader.feed, self._reader.end)

    def _note(self, chunk: bytes) -> bytes:
        self._reader.feed(chunk)
        if self._content.at_eof():
            self._reader.end()
        return chunk
