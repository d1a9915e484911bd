"""`Toolkit.from_mcp`: the tools of one server or of several, for as long as the block lasts."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NoReturn

from mcp import Client

from portact import Toolkit
from portact.amounts import check_amount
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import DefinitionError, PortactError
from portact.log import logger
from portact.text.printable import printable
from portact.tools.options import Options, refuse_unknown
from portact_adapters.mcp.action import MCPAction
from portact_adapters.mcp.config import clients
from portact_adapters.mcp.connection import CLOSING_SECONDS, Connection, InProcess, cause

# The SDK waits ten seconds for an answer in the newest protocol before it tries the older one.
_LEAST_STARTUP_SECONDS = 15.0
_NOT_ENTERED = "Open the connection first: `with Toolkit.from_mcp(server) as tools:`."


class ServerUnavailable(PortactError, ConnectionError):
    """An MCP server could not be started or reached, or did not list its tools in time."""


class Connected:
    def __init__(
        self, server: Any, *, trust_hints: bool, startup_timeout: float | None, defaults: Options
    ) -> None:
        refuse_unknown(defaults)
        self._server, self._trust_hints, self._defaults = server, trust_hints, defaults.copy()
        self._patience = self._defaults.pop("timeout", 30.0)
        check_amount("timeout", self._patience)
        check_amount("startup_timeout", startup_timeout)
        self._startup = startup_timeout or max(self._patience or 30.0, _LEAST_STARTUP_SECONDS)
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
        self._connections = [_connect(name, client, wait) for name, client in clients(self._server).items()]
        deadline = time.monotonic() + self._startup
        try:
            for connection in self._connections:
                await _until(wait, connection.listed, deadline)
                self._check(connection)
                _name_skipped(connection)
            return Toolkit(self._actions(), **self._defaults)
        except BaseException:
            await self._close(wait)
            raise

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
                f"{server} cannot be used: {cause(error)}. Check its command, or its address and token."
            ) from error

    def _actions(self) -> Iterator[MCPAction]:
        """A name that several servers use gets the server's name in front."""
        uses = Counter(name for connection in self._connections for name in connection.listing.tools)
        for connection in self._connections:
            for name, tool in connection.listing.tools.items():
                own = name if uses[name] == 1 else f"{connection.name}_{name}"
                yield MCPAction(own, tool, connection, self._patience, self._trust_hints)


def _connect(name: str, client: Client, wait: Waiter) -> Connection:
    return (InProcess if wait is AWAITING and InProcess.suits(client) else Connection)(name, client)


def _name_skipped(connection: Connection) -> None:
    """Also as a warning, since the log is silent until the application configures it."""
    for name, fault in connection.listing.skipped:
        tool = f"The tool {name!r:.200} of the MCP server {connection.name!r}"
        message = printable(f"{tool} is skipped: {fault}")
        logger.warning("%s", message)
        warnings.warn(message, RuntimeWarning, stacklevel=1)


async def _until(wait: Waiter, future: Future[Any], deadline: float) -> None:
    await wait.until(future, timeout=max(0.0, deadline - time.monotonic()))
