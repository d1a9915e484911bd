"""`BodyReader`: splits the bytes of a reply into events, as they pass on their way to the client."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from typing import Any

from portact.log import logger
from portact.models.wire.protocols import Protocol, chat_completions
from portact.run.exchanges import Exchange

_PRELUDE, _CHECKSUM = 12, 4  # The bytes before the headers of an AWS frame, and those after its payload.
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# llama.cpp's and gateways' ways to fail in mid-stream. OpenAI's SDK skips both, and `[DONE]` may follow.
_ERROR_LINE = re.compile(rb"error:|event: ?error$")


class BodyReader:
    """Reads one reply into its `Exchange`. It holds only the event that is arriving, and never raises.

    The body is one JSON value, server-sent events, lines of JSON, or AWS's binary frames. The first byte
    tells which, as clients also accept a stream with the wrong content type.
    """

    def __init__(self, protocol: Protocol, exchange: Exchange, content_type: str = "") -> None:
        self._protocol, self._exchange = protocol, exchange
        self._buffer = bytearray()
        self._data_lines: list[bytes] = []
        self._split: Callable[[bytes], None] | None = self._split_lines if "ndjson" in content_type else None
        self._is_json = self._ended_in_cr = self._has_failed = False

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes, decompressed."""
        self._safely(self._feed, chunk)

    def feed_event(self, event: dict[str, Any]) -> None:
        """Take the next event of a stream that botocore has parsed: one object, under its type."""
        for body in event.values():
            self._safely(self._take_payload, body)

    def feed_whole(self, reply: dict[str, Any]) -> None:
        """Take a whole reply that botocore has parsed."""
        self._safely(self._take_whole, reply)

    def end(self) -> None:
        """Note that no more will come."""
        self._safely(self._flush, None)
        self._exchange.has_ended = True

    def _safely(self, step: Callable[[Any], None], given: Any) -> None:
        if self._has_failed:
            return
        try:
            step(given)
        except Exception as error:  # The driver's report then stands alone.
            logger.debug("A model's reply could not be read (%s)", type(error).__name__)
            self._has_failed, self._exchange.is_understood = True, False
            self._buffer.clear()

    def _feed(self, chunk: bytes) -> None:
        if self._split is None:
            chunk = chunk.lstrip(_BYTE_ORDER_MARK + b" \t\r\n")
            if not chunk:
                return
            self._is_json = chunk.startswith((b"{", b"["))
            if self._is_json:
                self._split = self._buffer.extend
            else:
                self._split = self._split_frames if chunk.startswith(b"\0") else self._split_lines
        self._split(chunk)

    def _flush(self, _: None) -> None:
        if self._is_json:
            self._take_whole(_parse(self._buffer))
        elif self._split == self._split_lines:
            self._split_lines(b"\n\n\n")
        self._split = None
        self._buffer.clear()

    def _split_lines(self, chunk: bytes) -> None:
        if self._ended_in_cr:
            chunk = chunk.removeprefix(b"\n")
        self._ended_in_cr = chunk.endswith(b"\r")
        for piece in chunk.splitlines(keepends=True):
            self._buffer += piece
            if piece.endswith((b"\n", b"\r")):
                line = bytes(self._buffer).strip()
                self._buffer.clear()
                self._take_line(line)

    def _take_line(self, line: bytes) -> None:
        if not line and self._data_lines:
            self._take(_parse(b"\n".join(self._data_lines)))
            self._data_lines.clear()
        if _ERROR_LINE.match(line):
            self._take({"type": "error", "error": True})
        if not line.startswith((b"data:", b"{")):
            return
        data = line.removeprefix(b"data:").lstrip()
        if data.startswith(b"[DONE]"):  # Clients stop reading here.
            self._exchange.has_ended = True
            self._exchange.has_final_event |= self._protocol is chat_completions
        elif self._data_lines or (event := _parse(data)) is None:
            self._data_lines.append(data)  # An event may span lines, up to a blank one.
        else:
            self._take(event)

    def _split_frames(self, chunk: bytes) -> None:
        buffer = self._buffer
        buffer += chunk
        while len(buffer) >= _PRELUDE:
            length, headers = int.from_bytes(buffer[:4]), int.from_bytes(buffer[4:8])
            if length < _PRELUDE + _CHECKSUM:
                raise ValueError("This is no frame.")
            if len(buffer) < length:
                return
            self._take_payload(_parse(buffer[_PRELUDE + headers : length - _CHECKSUM]))
            del buffer[:length]

    def _take_payload(self, payload: Any) -> None:
        """`InvokeModel` wraps each of the model's own events in `bytes`, which botocore has decoded."""
        if isinstance(payload, dict) and "bytes" in payload:
            inner = payload["bytes"]
            payload = _parse(b64decode(inner) if isinstance(inner, str) else inner)
        self._take(payload)

    def _take_whole(self, body: Any) -> None:
        if isinstance(body, list):  # Gemini streams an array, unless it is asked for events.
            for event in body:
                self._take(event)
        elif isinstance(body, dict):
            self._take(body)
            self._exchange.came_whole = True
            self._exchange.has_final_event = body.get("done") is not False  # Ollama gave up on the model.

    def _take(self, event: Any) -> None:
        if isinstance(event, dict):
            self._protocol(event, self._exchange)


def _parse(data: bytes | bytearray) -> Any:
    try:
        return json.loads(data.decode(errors="replace"))
    except ValueError:
        return None


def watched(items: Iterable[Any], feed: Callable[[Any], None], end: Callable[[], None]) -> Iterator[Any]:
    """`items`, each of which is also fed to a reader. A client that stops early has not seen the end."""
    try:
        for item in items:
            feed(item)
            yield item
    except Exception:
        end()
        raise
    end()


class AsyncWatched(AsyncGenerator[Any, None]):
    """`watched`, for an async iterator. It is a class, as asyncio closes nested generators in any order."""

    def __init__(
        self, items: AsyncIterator[Any], feed: Callable[[Any], None], end: Callable[[], None]
    ) -> None:
        self._items, self._feed, self._end = items, feed, end

    async def asend(self, value: None) -> Any:
        try:
            item = await anext(self._items)
        except Exception:  # `StopAsyncIteration` is one too.
            self._end()
            raise
        self._feed(item)
        return item

    async def athrow(self, kind: Any, *details: Any) -> Any:
        if isinstance(self._items, AsyncGenerator):
            return await self._items.athrow(kind, *details)
        raise kind

    async def aclose(self) -> None:
        if isinstance(self._items, AsyncGenerator):
            await self._items.aclose()
