"""What `Toolkit.from_mcp` returns: a context manager for the tools of one MCP server or of several."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NoReturn

from mcp import Client

from portact import BaseAction, DefinitionError, PortactError, Toolkit
from portact.adapter import Options
from portact.adapter.runtime import AWAITING, BLOCKING, Waiter, complete
from portact.adapter.values import printable
from portact_adapters.mcp.config import clients
from portact_adapters.mcp.connection import CLOSING_SECONDS, Connection, InProcessConnection, logger
from portact_adapters.mcp.failures import describe_error

_DEFAULT_TIMEOUT = 30.0
# The SDK waits ten seconds for an answer in the newest protocol before it tries the older one.
_LEAST_STARTUP_SECONDS = 15.0
_NOT_ENTERED = "Open the connection first: `with Toolkit.from_mcp(server) as tools:`."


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
        servers = clients(self._server)
        self._connections = [self._connect(name, client, wait) for name, client in servers.items()]
        deadline = time.monotonic() + self._startup
        try:
            for connection in self._connections:
                await _until(wait, connection.listed, deadline)
                self._check(connection)
                _warn_of_skipped(connection)
            return Toolkit(self._actions(), **self._defaults)
        except BaseException:
            await self._close(wait)
            raise

    def _connect(self, name: str, client: Client, wait: Waiter) -> Connection:
        if wait is AWAITING and InProcessConnection.suits(client):
            return InProcessConnection(name, client, self._timeout, self._trust_hints)
        return Connection(name, client, self._timeout, self._trust_hints)

    async def _close(self, wait: Waiter) -> None:
        connections, self._connections = self._connections, []
        for connection in connections:
            connection.close()
        deadline = time.monotonic() + CLOSING_SECONDS
        for connection in connections:
            await _until(wait, connection.closed, deadline)

    def _check(self, connection: Connection) -> None:
        server = f"The MCP server {connection.name!r}"
        if not connection.listed.done():
            raise ServerUnavailable(
                f"{server} did not list its tools in {self._startup:g} s. "
                "If it is only slow to start, raise startup_timeout."
            )
        if (error := connection.listed.exception()) is not None:
            raise ServerUnavailable(
                f"{server} cannot be used: {describe_error(error)}. "
                "Check its command, or its address and token."
            ) from error

    def _actions(self) -> Iterator[BaseAction]:
        """Every server's tools. A name that several servers use gets the server's name in front."""
        uses = Counter(name for connection in self._connections for name in connection.listing.actions)
        for connection in self._connections:
            for name, action in connection.listing.actions.items():
                yield action if uses[name] == 1 else action.with_options(name=f"{connection.name}_{name}")


def _warn_of_skipped(connection: Connection) -> None:
    """Name each malformed tool in the log and in a warning, as the log is silent until it is configured."""
    for name, fault in connection.listing.skipped:
        tool = f"The tool {name!r:.200} of the MCP server {connection.name!r}"
        message = printable(f"{tool} is skipped: {fault}")
        logger.warning("%s", message)
        warnings.warn(message, RuntimeWarning, stacklevel=1)


async def _until(wait: Waiter, future: Future[Any], deadline: float) -> None:
    await wait.until(future, timeout=max(0.0, deadline - time.monotonic()))
