"""Run a server over stdio, or over Streamable HTTP."""

from __future__ import annotations

import asyncio
import hmac
import inspect
import ipaddress
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from typing import Any

import uvicorn
from mcp import stdio_server
from mcp.server import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from portact import DefinitionError

MAX_REQUEST_SIZE = 16 * 2**20


def over_stdio(server: Server[Any]) -> None:
    """Serve on standard input and output, until the input is closed."""

    async def serve() -> None:
        async with stdio_server() as (reader, writer):
            with redirect_stdout(sys.stderr):
                await server.run(reader, writer, server.create_initialization_options())

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Otherwise Ctrl-C would wait for one more line of input.
    _run(serve())


def over_http(server: Server[Any], host: str, port: int, token: str | None) -> None:
    """Serve at `/mcp` until the process is told to stop. With a `token`, every request must bear it."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise DefinitionError(f"Cannot listen on {host}: {error}. Choose another host or port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio skips a socket made this way.
    print(f"Serving at http://{_in_url(host)}:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    app = http_app(server, host, token)
    # The access log would hold the query, where some clients put a token.
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=3, ws="none"
    )
    _run(uvicorn.Server(config).serve([listener]), config.get_loop_factory())


def _run(
    main: Coroutine[Any, Any, None], loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> None:
    """`asyncio.run`, except that `SystemExit` in a task that a tool started ends only that task."""
    with asyncio.Runner(loop_factory=loop_factory) as runner:
        task = runner.get_loop().create_task(main)
        while not task.done():
            try:
                runner.get_loop().run_until_complete(task)
            except SystemExit as error:
                frames = traceback.walk_tb(error.__traceback__)
                if not any(frame.f_code.co_flags & inspect.CO_COROUTINE for frame, _ in frames):
                    raise  # It comes from no task, but from a signal handler.
        task.result()


def http_app(server: Server[Any], host: str, token: str | None) -> ASGIApp:
    """The ASGI app. It refuses pages of other sites. Only on loopback can it check the host name."""
    local = ["localhost", "127.0.0.1", "[::1]", *([_in_url(host)] if is_loopback(host) else [])]
    addresses = [f"{name}{port}" for name in local for port in ("", ":*")]
    security = TransportSecuritySettings(
        allowed_hosts=addresses,
        allowed_origins=[f"http://{address}" for address in addresses],
        validate_host=is_loopback(host) and token is None,  # With a token, a proxy may stand in front.
    )
    app = server.streamable_http_app(transport_security=security, max_request_body_size=MAX_REQUEST_SIZE)
    return app if token is None else _behind_token(app, token)


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _behind_token(app: ASGIApp, token: str) -> ASGIApp:
    """`app`, for requests with the bearer token only. The SDK's own check needs an OAuth issuer."""
    refusal = PlainTextResponse("A valid bearer token is needed.", 401, {"WWW-Authenticate": "Bearer"})

    def admits(scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        await (app if scope["type"] == "lifespan" or admits(scope) else refusal)(scope, receive, send)

    return guarded
