"""`Connection`: the link to one MCP server, which opens a new session when the last one has ended."""

from __future__ import annotations

import logging
import math
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcp import types

from portact.adapter.runtime import AWAITING, Waiter, active_scope
from portact_adapters.mcp.backoff import LONGEST_SECONDS, backoff
from portact_adapters.mcp.failures import Delivery, NotSent, SessionLost, Unreachable, describe_error
from portact_adapters.mcp.listing import Listing
from portact_adapters.mcp.session import InProcessSession, Session

if TYPE_CHECKING:
    from portact_adapters.mcp.action import MCPAction
    from portact_adapters.mcp.config import ServerSpec

logger = logging.getLogger("portact")

# A call waits for an attempt that is due within this time. Otherwise it fails at once.
_PATIENCE_SECONDS = 1.0
_CLOSED = "the connection to its MCP server is closed"
_NOT_STARTED = "its MCP server could not be started or reached again"

# Sessions of a parent process. Collecting one would close pipes and sockets that the parent still uses.
_inherited: list[Session] = []


class Connection:
    """The connection to one server. It starts to connect as soon as it is made, and any thread may call it.

    Attributes:
        timeout: The seconds that a call may take, unless its action has a `timeout`.
        listing: The server's tools, as they were last listed.
        started: Done when the first session has listed the tools, or with the reason why it cannot.
    """

    def __init__(
        self, server: ServerSpec, wait: Waiter, *, timeout: float | None, startup: float, trust_hints: bool
    ) -> None:
        self.name, self.timeout = server.name, timeout
        self.listing = Listing(self, trust_hints)
        self._server, self._startup = server, startup
        self._lock = threading.Lock()
        self._is_open = True
        self._attempts = 0  # Sessions that were opened since the last healthy one.
        self._opened_at = time.monotonic()
        client = server.new_client()
        kind = InProcessSession if wait is AWAITING and InProcessSession.suits(client) else Session
        self._session = kind(self.name, client, self.listing, startup)
        self._own_sessions = [self._session]  # Those of this process that may not have closed yet.
        self.started = self._session.listed

    async def call(
        self,
        action: MCPAction,
        arguments: dict[str, Any],
        delivery: Delivery,
        wait: Waiter,
        timeout: float | None,
    ) -> types.CallToolResult:
        """Call a tool. It goes to a second session only if the first certainly did not run it."""
        began, session, tool = time.monotonic(), self._session, action.name_on_server
        if session.is_ready:
            self.listing.check(action)
            try:
                return await session.call(tool, arguments, delivery, wait, timeout)
            except SessionLost:
                delivery.error_status = None
        session = await self._reconnect(wait, _left(timeout, began))
        self.listing.check(action)
        with suppress(SessionLost):
            return await session.call(tool, arguments, delivery, wait, _left(timeout, began))
        raise Unreachable("its MCP server ended the new session at once")

    def close(self) -> list[Future[None]]:
        """Start to disconnect, for good. The futures say when that is done."""
        with self._lock:
            self._is_open = False
        for session in self._own_sessions:
            session.close()
        return [session.closed for session in self._own_sessions]

    def after_fork(self) -> None:
        """In a forked process, let the next call open a session of its own."""
        for session in self._own_sessions:
            session.disown()
        _inherited.extend(self._own_sessions)
        self._own_sessions, self._attempts, self._lock = [], 0, threading.Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> Connection:
        """Some frameworks copy their tools. The copies call the same server."""
        return self

    async def _reconnect(self, wait: Waiter, timeout: float | None) -> Session:
        """Wait for a new session. If the caller gives up first, it goes on starting for the next call."""
        with self._lock:
            if not self._is_open:
                raise NotSent(_CLOSED)
            if self._session.ended_at is not None:
                self._open_next(self._session.ended_at)
            session = self._session
        scope = active_scope()
        await wait.within(scope, session.listed, timeout=timeout)
        if scope is not None:
            scope.check()
        if not session.listed.done():
            raise Unreachable("its MCP server is still starting")
        if session.listed.exception() is not None:
            raise Unreachable(_NOT_STARTED)
        return session

    def _open_next(self, ended_at: float) -> None:
        if not self._server.can_reconnect:
            logger.warning(
                "The MCP server %r was given as a transport, which cannot be opened twice. "
                "To reconnect, give from_mcp a function that makes the transport.",
                self.name,
            )
            raise NotSent(_CLOSED)
        last, now = self._session, time.monotonic()
        if last.has_answered or ended_at - self._opened_at > self._startup + LONGEST_SECONDS:
            self._attempts = 0
        delay = max(0.0, ended_at + backoff(self._attempts) - now)
        if delay > _PATIENCE_SECONDS:
            raise Unreachable(f"its MCP server keeps failing. Try again in {math.ceil(delay)} s")
        logger.info("Connecting to the MCP server %r again", self.name)
        try:
            self._session = Session(self.name, self._server.new_client(), self.listing, self._startup, delay)
        except Exception as error:  # From the user's function, or for want of threads or file descriptors.
            self._log_failure(error)
            raise Unreachable(_NOT_STARTED) from error
        self._session.listed.add_done_callback(lambda listed: self._log_failure(listed.exception()))
        self._attempts, self._opened_at = self._attempts + 1, now
        closing = [session for session in self._own_sessions if not session.closed.done()]
        self._own_sessions = [*closing, self._session]

    def _log_failure(self, error: BaseException | None) -> None:
        if error is not None and self._is_open:
            logger.warning("Cannot connect to the MCP server %r again: %s", self.name, describe_error(error))


def _left(timeout: float | None, began: float) -> float | None:
    """What is left of a call's time. With none left, the call must not be sent."""
    if timeout is None:
        return None
    left = began + timeout - time.monotonic()
    if left <= 0:
        raise Unreachable("its time ran out while connecting to its MCP server again")
    return left
