"""Patches for the HTTP libraries under model clients. httpx is intercepted, and the others are reported."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any
from unittest.mock import patch

from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.testing.recording import http
from portact.testing.recording.session import Session, Work, as_work, current_session

# For each library that cannot be intercepted, the class and the method that send a request.
UNSUPPORTED = {"aiohttp": ("ClientSession", "_request"), "urllib3": ("HTTPConnectionPool", "urlopen")}


@contextmanager
def intercepted(before_request: Callable[[], object]) -> Iterator[None]:
    """For a block, send httpx's model requests through the current session."""

    def through_session(httpx: Any, choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def transport_for_url(client: Any, url: Any) -> Any:
            real, session = choose(client, url), current_session.get()
            return real if session is None else _Transport(httpx, real, session, before_request)

        return transport_for_url

    with ExitStack() as undo:
        for httpx in http.installed_httpx():
            for client in (httpx.Client, httpx.AsyncClient):
                choose = through_session(httpx, client._transport_for_url)
                undo.enter_context(patch.object(client, "_transport_for_url", choose))
        yield


def reported(library: str) -> AbstractContextManager[object]:
    """For a block, tell the current session of each model request that goes through `library`."""
    class_name, method = UNSUPPORTED[library]
    client = getattr(import_module(library), class_name)
    original = getattr(client, method)

    def send(*args: Any, **named: Any) -> Any:
        bodies = (*args[3:4], *map(named.get, ("body", "data", "json")))
        if (session := current_session.get()) is not None and any(map(http.model_body, bodies)):
            session.unsupported_client(library)
        return original(*args, **named)

    return patch.object(client, method, send)


class _Transport:
    """An httpx transport, sync and async, that hands model requests to a session."""

    def __init__(self, httpx: Any, real: Any, session: Session, before_request: Callable[[], object]) -> None:
        self._httpx, self._real, self._session, self._before_request = httpx, real, session, before_request

    def handle_request(self, request: Any) -> Any:
        return complete(self._handle(request, as_work(partial(self._real.handle_request, request)), BLOCKING))

    async def handle_async_request(self, request: Any) -> Any:
        return await self._handle(request, partial(self._real.handle_async_request, request), AWAITING)

    async def _handle(self, request: Any, send: Work, wait: Waiter) -> Any:
        if (entry := http.model_request(request)) is None:
            return await send()
        self._before_request()
        return await self._session.request(self._httpx, entry, http.keys_in(request), send, wait)
