"""Model requests at the level of HTTP, where every framework and provider looks alike.

`httpx` stands for either of httpx and httpx2, whose classes differ and whose interface does not.
"""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from portact.testing.protocols import event_stream
from portact.testing.recording.file import Entry

_KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry", "x-amzn-errortype")
_SECRET = re.compile("key|token|auth|secret|cookie|sig", re.IGNORECASE)
_FRESH = re.compile("idempotency|signature=", re.IGNORECASE)  # New in every request, and of no use after it.


def installed_httpx() -> list[Any]:
    """Those of httpx and httpx2 that are installed."""
    return [import_module(name) for name in ("httpx", "httpx2") if find_spec(name)]


def model_request(request: Any) -> Entry | None:
    """What is kept of a model request. `None` for any other, such as a sign-in, whose reply is a key."""
    if request.method != "POST" or "json" not in request.headers.get("content-type", ""):
        return None
    with suppress(RuntimeError):  # httpx raises it for a body that is streamed.
        if body := model_body(request.content):
            return {"path": request.url.path, "body": body}
    return None


def model_body(sent: Any) -> Entry | None:
    """A request's body as data, if it has the form of a model request."""
    with suppress(ValueError):
        body = json.loads(sent) if isinstance(sent, str | bytes) else sent
        names = body.keys() if isinstance(body, dict) else set()
        if names & {"messages", "contents"} or ("model" in names and names & {"input", "prompt"}):
            return dict(body)
    return None


def keys_in(request: Any) -> set[str]:
    """The secrets in a request's headers and query string."""
    given = [*request.headers.items(), *request.url.params.items()]
    secret = (value for name, value in given if _SECRET.search(name) and not _FRESH.search(f"{name} {value}"))
    return {value.rpartition(" ")[2] for value in secret}


def capture(httpx: Any, response: Any, end: Callable[[Entry, BaseException | None], None]) -> None:
    """Call `end` with the reply once the client has read it, and with the error that broke it off."""
    chunks: list[bytes] = []

    def finish(error: BaseException | None = None) -> None:
        whole = httpx.Response(200, headers=response.headers, content=b"".join(chunks))  # Decompresses.
        end(_reply(response, whole), error)

    class Captured(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __iter__(self) -> Iterator[bytes]:
            try:
                for chunk in stream:
                    chunks.append(chunk)
                    yield chunk
            except Exception as error:
                finish(error)
                raise

        async def __aiter__(self) -> AsyncIterator[bytes]:
            try:
                async for chunk in stream:
                    chunks.append(chunk)
                    yield chunk
            except Exception as error:
                finish(error)
                raise

        def close(self) -> None:
            finish()
            stream.close()

        async def aclose(self) -> None:
            finish()
            await stream.aclose()

    if response.is_closed:  # A mock transport's, which has been read already.
        return end(_reply(response, response), None)
    stream, response.stream = response.stream, Captured()
    return None


def rebuild_response(httpx: Any, outcome: Entry, error: BaseException | None) -> Any:
    """The recorded response. It breaks off with `error`, as the first one did."""
    text = json.dumps(outcome["json"]) if "json" in outcome else outcome["text"]
    body = _as_frames(text) if outcome.get("framed") else text.encode(errors="surrogateescape")

    class Replayed(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __iter__(self) -> Iterator[bytes]:
            yield body
            if error is not None:
                raise error

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for chunk in self:
                yield chunk

    return httpx.Response(outcome["status"], headers=outcome["headers"], stream=Replayed())


def _reply(response: Any, read: Any) -> Entry:
    headers = {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers}
    try:
        body = {"json": read.json()}
    except ValueError:
        body = {"text": read.content.decode(errors="surrogateescape")}
    if headers.get("content-type") == event_stream.CONTENT_TYPE:
        with suppress(ValueError):
            body = {"text": _as_lines(read.content), "framed": True}
    return {"status": response.status_code, "headers": headers, **body}


def _as_lines(frames: bytes) -> str:
    """Bedrock's binary frames as lines of JSON. A mask inside a frame would break its checksum."""
    events = (
        {"headers": headers, "event": json.loads(data)} for headers, data in event_stream.frames(frames)
    )
    return "\n".join(map(json.dumps, events))


def _as_frames(lines: str) -> bytes:
    events = map(json.loads, lines.splitlines())
    return b"".join(
        event_stream.frame(each["headers"], json.dumps(each["event"]).encode()) for each in events
    )
