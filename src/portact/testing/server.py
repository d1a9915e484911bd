"""A scripted model, served over HTTP on loopback, so that every real client can talk to it."""

from __future__ import annotations

import json
import selectors
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self

from portact.adapter.harness import Endpoint
from portact.testing.completions import completion, event_stream
from portact.testing.script import Reply, Request, Script


class ScriptedModel:
    """An OpenAI-compatible endpoint that follows a script. Use it as a context manager.

    Args:
        script: A function of the request, or replies to give in order, of which the last repeats.
            An exception in a script is an HTTP 400, and is raised again on leaving the block.

    Attributes:
        requests: Every request so far, a client's retries included.
    """

    def __init__(self, script: Script | Sequence[Reply | Script]) -> None:
        self.requests: list[Request] = []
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
            self._served = 0

    @property
    def base_url(self) -> str:
        """The URL to give an OpenAI-compatible client."""
        if self._server is None:
            raise RuntimeError("The model is not being served. Use it in a with block.")
        return f"http://127.0.0.1:{self._server.server_address[1]}/v1"

    @property
    def endpoint(self) -> Endpoint:
        """The endpoint to give a harness."""
        return Endpoint(self.base_url)

    def __enter__(self) -> Self:
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *failure: object) -> None:
        if self._server is not None:
            self._server.close()
        if self._faults:
            raise self._faults[0]

    def _answer(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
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
        request = Request(json.loads(raw))
        reply = self.server.model._answer(request)
        if reply.delay and self._client_leaves_within(reply.delay):
            self.close_connection = True
        elif reply.status != 200:
            self._send(
                reply, json.dumps(reply.body or {"error": {"message": reply.text, "type": "scripted"}})
            )
        else:
            body = completion(reply, request) if reply.body is None else reply.body
            if request.body.get("stream"):
                self._send(reply, event_stream(body, request), "text/event-stream")
            else:
                self._send(reply, json.dumps(body))

    def _client_leaves_within(self, seconds: float) -> bool:
        """Wait, and say whether the connection closed. Only that makes a waiting client's socket readable."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            return bool(selector.select(min(seconds, 86_400)))

    def _send(self, reply: Reply, text: str, content_type: str = "application/json") -> None:
        payload = text.encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": content_type,
            "Content-Length": len(payload),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload[: len(payload) // 2] if reply.dropped else payload)
        self.close_connection = self.close_connection or reply.dropped

    def log_message(self, format: str, *args: Any) -> None:
        pass
