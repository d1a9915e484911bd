"""The HTTP libraries under model clients. httpx goes through the tape, and the others report to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.testing.recording import http
from portact.testing.recording.tape import Tape, Work, as_work, current

OTHERS = {"aiohttp": ("ClientSession", "_request"), "urllib3": ("HTTPConnectionPool", "urlopen")}


@contextmanager
def intercepted(before_request: Callable[[], object]) -> Iterator[None]:
    def through_tape(httpx: Any, choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def transport_for_url(client: Any, url: Any) -> Any:
            real, tape = choose(client, url), current.get()
            return real if tape is None else _Transport(httpx, real, tape, before_request)

        return transport_for_url

    with ExitStack() as undo:
        for httpx in map(import_module, filter(find_spec, ("httpx", "httpx2"))):
            for client in (httpx.Client, httpx.AsyncClient):
                choose = through_tape(httpx, client._transport_for_url)
                undo.enter_context(patch.object(client, "_transport_for_url", choose))
        yield


def reported(library: str) -> AbstractContextManager[object]:
    class_name, method = OTHERS[library]
    client = getattr(import_module(library), class_name)
    original = getattr(client, method)

    def send(*args: Any, **named: Any) -> Any:
        bodies = (*args[3:4], *map(named.get, ("body", "data", "json")))
        if (tape := current.get()) is not None and any(map(http.model_body, bodies)):
            tape.out_of_reach(library)
        return original(*args, **named)

    return patch.object(client, method, send)


class _Transport:
    def __init__(self, httpx: Any, real: Any, tape: Tape, before_request: Callable[[], object]) -> None:
        self._httpx, self._real, self._tape, self._before_request = httpx, real, tape, before_request

    def handle_request(self, request: Any) -> Any:
        return complete(self._handle(request, as_work(partial(self._real.handle_request, request)), BLOCKING))

    async def handle_async_request(self, request: Any) -> Any:
        return await self._handle(request, partial(self._real.handle_async_request, request), AWAITING)

    async def _handle(self, request: Any, send: Work, wait: Waiter) -> Any:
        if (asked := http.asked(request)) is None:
            return await send()
        self._before_request()
        return await self._tape.request(self._httpx, asked, http.keys_in(request), send, wait)
