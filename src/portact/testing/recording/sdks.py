"""Patches that take the requests of two SDKs that are not on httpx through the current session."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any
from unittest.mock import patch

from portact.concurrency.waiting import BLOCKING, complete
from portact.testing.recording import http
from portact.testing.recording.session import as_work, current_session

_google_is_sending: ContextVar[bool] = ContextVar("portact_google_is_sending", default=False)


@contextmanager
def boto3_intercepted(module: Any, before_request: Callable[[], object]) -> Iterator[None]:
    """For a block, hand boto3's model requests to the session, as httpx's are."""
    httpx = http.installed_httpx()
    if not httpx:  # Its requests are then reported as urllib3's.
        yield
        return
    original = module.URLLib3Session.send

    def send(client: Any, request: Any) -> Any:
        session = current_session.get()
        if session is None or not isinstance(request.body, bytes | str):
            return original(client, request)
        translated = httpx[0].Request(
            request.method, request.url, headers=dict(request.headers), content=request.body
        )
        if (entry := http.model_request(translated)) is None:
            return original(client, request)
        before_request()
        work = as_work(lambda: _as_httpx(httpx[0], original(client, request), request.stream_output))
        response = complete(session.request(httpx[0], entry, http.keys_in(translated), work, BLOCKING))
        aws_response = import_module("botocore.awsrequest").AWSResponse
        return aws_response(request.url, response.status_code, response.headers, _RawBody(response))

    with patch.object(module.URLLib3Session, "send", send):
        yield


def _as_httpx(httpx: Any, response: Any, is_streamed: bool) -> Any:
    class Body(httpx.SyncByteStream):  # type: ignore[misc]
        def __iter__(self) -> Iterator[bytes]:
            yield from response.raw.stream() if is_streamed else [response.content]

        def close(self) -> None:
            response.raw.close()

    return httpx.Response(response.status_code, headers=list(response.headers.items()), stream=Body())


class _RawBody:
    """An httpx response's body, with the methods of urllib3's that botocore calls."""

    def __init__(self, response: Any) -> None:
        self._chunks = response.iter_bytes()
        self._unread = b""
        self.close = response.close

    def stream(self) -> Iterator[bytes]:
        yield from self._chunks

    def read(self, amount: int | None = None) -> bytes:
        self._unread += b"".join(self._chunks)
        taken = self._unread[:amount]
        self._unread = self._unread[len(taken) :]
        return taken


def google_on_httpx(module: Any, before_request: Callable[[], object]) -> AbstractContextManager[object]:
    """For a block, have Google's async client use its httpx client, and not aiohttp, inside a session.

    This reads private names. If one is gone, the client's requests are reported as aiohttp's.
    """
    kind, undo = module.BaseApiClient, ExitStack()
    if not all(hasattr(kind, name) for name in ("_use_aiohttp", "_async_request_once")):
        return undo
    uses_aiohttp, request_once = kind._use_aiohttp, kind._async_request_once

    async def request(client: Any, *args: Any, **options: Any) -> Any:
        can_switch = getattr(client, "_async_httpx_client", None) is not None and not _has_own_session(client)
        token = _google_is_sending.set(can_switch and current_session.get() is not None)
        try:
            return await request_once(client, *args, **options)
        finally:
            _google_is_sending.reset(token)

    def use_aiohttp(client: Any) -> bool:
        return not _google_is_sending.get() and uses_aiohttp(client)

    undo.enter_context(patch.object(kind, "_async_request_once", request))
    undo.enter_context(patch.object(kind, "_use_aiohttp", use_aiohttp))
    return undo


def _has_own_session(client: Any) -> bool:
    """Whether the client was given an aiohttp session, whose proxy or certificates must not be skipped."""
    return getattr(getattr(client, "_http_options", None), "aiohttp_client", None) is not None


PATCHES: dict[str, Callable[[Any, Callable[[], object]], AbstractContextManager[object]]] = {
    "botocore.httpsession": boto3_intercepted,
    "google.genai._api_client": google_on_httpx,
}
"""The patch for each module, which is applied once that module has been imported."""
