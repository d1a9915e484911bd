"""What `Toolkit.from_mcp` returns: a context manager for the tools of one MCP server or of several."""

from __future__ import annotations

import os
import time
from concurrent.futures import Future
from typing import Any, NoReturn

from portact import DefinitionError, PortactError, Toolkit
from portact.adapter import Options
from portact.adapter.runtime import AWAITING, BLOCKING, Waiter, complete
from portact_adapters.mcp.config import read_servers
from portact_adapters.mcp.connection import Connection
from portact_adapters.mcp.failures import describe_error
from portact_adapters.mcp.live import ToolkitUpdater
from portact_adapters.mcp.session import CLOSING_SECONDS, StartupTimeout

_DEFAULT_TIMEOUT = 30.0
# The SDK waits ten seconds for an answer in the newest protocol before it tries the older one.
_LEAST_STARTUP_SECONDS = 15.0
_NOT_ENTERED = "Open the connection first: `with Toolkit.from_mcp(server) as tools:`."

_entered: set[ToolkitContext] = set()


class ServerUnavailable(PortactError, ConnectionError):
    """An MCP server could not be started or reached, or did not list its tools in time."""


class ToolkitContext:
    """A sync and async context manager that connects to the servers, and gives a toolkit of their tools."""

    def __init__(
        self, server: Any, *, trust_hints: bool, startup_timeout: float | None, defaults: Options
    ) -> None:
        self._server, self._trust_hints, self._defaults = server, trust_hints, defaults.copy()
        self._timeout = self._defaults.pop("timeout", _DEFAULT_TIMEOUT)
        self._startup = startup_timeout or max(self._timeout or _DEFAULT_TIMEOUT, _LEAST_STARTUP_SECONDS)
        self._connections: list[Connection] = []
        self._updater: ToolkitUpdater | None = None

    def __enter__(self) -> Toolkit:
        return complete(self._open(BLOCKING))

    def __exit__(self, *failure: object) -> None:
        complete(self._close(BLOCKING))

    async def __aenter__(self) -> Toolkit:
        return await self._open(AWAITING)

    async def __aexit__(self, *failure: object) -> None:
        await self._close(AWAITING)

    def __iter__(self) -> NoReturn:
        raise DefinitionError(_NOT_ENTERED)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"There is no {name!r} here. {_NOT_ENTERED}")

    async def _open(self, wait: Waiter) -> Toolkit:
        if self._connections:
            raise DefinitionError("This connection is open already. Call Toolkit.from_mcp again for another.")
        servers = read_servers(self._server)
        deadline = time.monotonic() + self._startup
        _entered.add(self)
        try:
            for server in servers:
                connection = Connection(
                    server, wait, timeout=self._timeout, startup=self._startup, trust_hints=self._trust_hints
                )
                self._connections.append(connection)
            for connection in self._connections:
                await _until(wait, connection.started, deadline)
                self._check(connection)
            self._updater = ToolkitUpdater(self._connections, self._defaults)
            self._updater.start()
            return self._updater.toolkit
        except BaseException:
            await self._close(wait)
            raise

    async def _close(self, wait: Waiter) -> None:
        closing = [closed for connection in self._connections for closed in connection.close()]
        self._connections = []
        _entered.discard(self)
        deadline = time.monotonic() + CLOSING_SECONDS
        for closed in closing:
            await _until(wait, closed, deadline)

    def _check(self, connection: Connection) -> None:
        server, started = f"The MCP server {connection.name!r}", connection.started
        if not started.done() or isinstance(started.exception(), StartupTimeout):
            raise ServerUnavailable(
                f"{server} did not list its tools in {self._startup:g} s. "
                "If it is only slow to start, raise startup_timeout."
            )
        if (error := started.exception()) is not None:
            raise ServerUnavailable(
                f"{server} cannot be used: {describe_error(error)}. "
                "Check its command, or its address and token."
            ) from error

    def _after_fork(self) -> None:
        for connection in self._connections:
            connection.after_fork()
        if self._updater is not None:
            self._updater.after_fork()


async def _until(wait: Waiter, future: Future[Any], deadline: float) -> None:
    await wait.until(future, timeout=max(0.0, deadline - time.monotonic()))


def _after_fork() -> None:
    for context in _entered:
        context._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
