"""A scripted model, served over HTTP on loopback, so that every real client can talk to it."""

from __future__ import annotations

import json
import re
import selectors
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

from portact.adapter.harness import Endpoint
from portact.testing.history import history_faults
from portact.testing.protocols import protocol_of
from portact.testing.protocols.openai_responses import input_items
from portact.testing.response import Response, response_to
from portact.testing.script import Reply, Request, Script

_COUNTS_TOKENS = re.compile(r"(count[-_]?tokens|input_tokens)$", re.IGNORECASE)
_Sliceable = TypeVar("_Sliceable", bytes, list[bytes])

# Names that every client knows, and that have a price.
_MODELS = {
    "anthropic": "claude-sonnet-4-6",
    "gemini": "gemini-3.5-flash",
    "bedrock": "anthropic.claude-haiku-4-5-20251001-v1:0",
}


class ScriptedModel:
    """A model's endpoint that follows a script. Use it as a context manager.

    It speaks each of `PROTOCOLS`, and tells by a request's path which one is meant.

    Args:
        script: A function of the request, or replies to give in order, of which the last repeats.
            An exception in a script is an HTTP 400, and is raised again on leaving the block.
        check_history: Refuse a conversation that a provider would refuse, with HTTP 400.

    Attributes:
        requests: Every request so far, a client's retries included.
        refused: Why `check_history` refused each request that it did.
    """

    def __init__(self, script: Script | Sequence[Reply | Script], *, check_history: bool = False) -> None:
        self.requests: list[Request] = []
        self.refused: list[str] = []
        self.check_history = check_history
        self._conversations: dict[str, tuple[dict[str, Any], ...]] = {}
        self._lock = threading.Lock()
        self._faults: list[Exception] = []
        self._server: _Server | None = None
        self.play(script)

    def play(self, script: Script | Sequence[Reply | Script]) -> None:
        """Start again with another script, and no requests."""
        replies = [script] if callable(script) else list(script)
        if not replies:
            raise ValueError("A script needs at least one reply.")
        with self._lock:
            self._replies = replies
            self.requests = []
            self.refused = []
            self._served = 0

    @property
    def base_url(self) -> str:
        """The URL to give an OpenAI-compatible client."""
        if self._server is None:
            raise RuntimeError("The model is not being served. Use it in a with block.")
        return f"http://127.0.0.1:{self._server.server_address[1]}/v1"

    @property
    def endpoint(self) -> Endpoint:
        """The endpoint to give a harness, for Chat Completions."""
        return Endpoint(self.base_url)

    def endpoint_for(self, protocol: str) -> Endpoint:
        """The endpoint for one of `PROTOCOLS`. Its `base_url` is the one that the provider's SDK takes."""
        if protocol in _MODELS:
            return Endpoint(self.base_url.removesuffix("/v1"), _MODELS[protocol], protocol=protocol)
        return Endpoint(self.base_url, protocol=protocol)

    def __enter__(self) -> Self:
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *failure: object) -> None:
        if self._server is not None:
            self._server.close()
        if self._faults:
            raise self._faults[0]

    def _answer(self, path: str, body: dict[str, Any]) -> tuple[Reply, Response]:
        earlier = self._conversations.get(body.get("previous_response_id") or "", ())
        request = Request(body, protocol_of(path), path, earlier)
        reply = self._reply_to(request)
        response = response_to(request, reply)
        if request.protocol == "openai_responses" and body.get("store") is not False:
            self._store(request, response.whole)
        return reply, response

    def _store(self, request: Request, response: Any) -> None:
        """Keep a conversation, so that the client can continue it with `previous_response_id`."""
        if isinstance(response, dict) and "id" in response:
            items = (*request.earlier, *input_items(request.body), *response.get("output", ()))
            self._conversations[response["id"]] = items

    def _reply_to(self, request: Request) -> Reply:
        objection = next(history_faults(request), None) if self.check_history else None
        with self._lock:
            self.requests.append(request)
            if objection is not None:
                self.refused.append(objection)
                return Reply(status=400, text=objection)
            reply = self._replies[min(self._served, len(self._replies) - 1)]
            self._served += 1
        try:
            return reply if isinstance(reply, Reply) else reply(request)
        except Exception as fault:
            self._faults.append(fault)
            return Reply(status=400, text=f"The script failed: {fault!r}")


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.connections: set[socket.socket] = set()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Clients that give up are part of the job.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionError("the client left in mid-request")
        path = urlsplit(self.path).path
        if _COUNTS_TOKENS.search(path):
            self.send_error(404, "A scripted model does not count tokens.")
            return
        reply, response = self.server.model._answer(path, json.loads(raw))
        if reply.delay and self._client_leaves_within(reply.delay):
            self.close_connection = True
            return
        if isinstance(response.payload, bytes):
            self._send_head(reply, response, {"Content-Length": len(response.payload)})
            self.wfile.write(_first_half(response.payload) if reply.dropped else response.payload)
        else:
            self._send_head(reply, response, {"Transfer-Encoding": "chunked"})
            self._send_events(reply, response.payload)
        self.close_connection = self.close_connection or reply.dropped

    def _client_leaves_within(self, seconds: float) -> bool:
        """Wait, and say whether the connection closed. Only that makes a waiting client's socket readable."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            return bool(selector.select(min(seconds, 86_400)))

    def _send_head(self, reply: Reply, response: Response, framing: dict[str, Any]) -> None:
        self.send_response(response.status)
        for name, value in {**response.headers, **framing, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_events(self, reply: Reply, events: list[bytes]) -> None:
        for event in _first_half(events) if reply.dropped else events:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
            if reply.event_delay and self._client_leaves_within(reply.event_delay):
                raise ConnectionError("the client left in mid-stream")
        if not reply.dropped:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _first_half(whole: _Sliceable) -> _Sliceable:
    return whole[: len(whole) // 2]
