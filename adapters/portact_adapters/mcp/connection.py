"""`Connection`: one open client of the SDK, which any thread or event loop may call.

A client belongs to the loop that opened it, so it gets a loop and a thread of its own. On the caller's
loop, any sync agent that blocked that loop would wait for its tools for ever.
"""

from __future__ import annotations

import asyncio
import atexit
import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from mcp import Client, ConnectionClosedError, types
from mcp.server import MCPServer, Server

from portact.adapter import Job
from portact.adapter.runtime import AWAITING, Waiter, active_scope, outside_any_run
from portact_adapters.mcp.failures import Delivery, current_delivery, describe_error
from portact_adapters.mcp.listing import Listing

logger = logging.getLogger("portact")

# The SDK's message once the transport has ended. One failed HTTP request has the same class, and other words.
_TRANSPORT_CLOSED = "Connection closed"
_DISCONNECT_SECONDS = 2.0
# The SDK closes a child's input, then terminates its process group, then kills it: two seconds each.
CLOSING_SECONDS = 8.0


class Connection:
    """The connection to one server. It starts to connect as soon as it is made.

    Attributes:
        timeout: The seconds that a call may take, unless its action has a `timeout`.
        listed: Done when `listing` is complete, or with the reason why it cannot be.
        closed: Done when the client is closed, and its child process gone.
    """

    def __init__(self, name: str, client: Client, timeout: float | None, trust_hints: bool) -> None:
        self.name, self.timeout = name, timeout
        self.listing = Listing(self, trust_hints)
        self.listed: Future[None] = Future()
        self.closed: Future[None] = Future()
        self.is_open = True
        self._is_remote = not isinstance(client.server, Server | MCPServer)
        middleware = client.middleware
        if self._is_remote:  # The SDK's own servers send no malformed page, and middleware slows each call.
            middleware = [self.listing, *(middleware or ())]
        self._client = replace(client, middleware=middleware, validate_tool_results=False)
        self._closing = asyncio.Event()
        self._scope: anyio.CancelScope | None = None
        self._loop = self._start()

    async def call(
        self, tool: str, arguments: dict[str, Any], delivery: Delivery, wait: Waiter, timeout: float | None
    ) -> types.CallToolResult:
        """Call a tool. If no answer comes in time, tell the server to cancel, and raise `TimeoutError`."""
        send = self._call_remote if self._is_remote else self._call
        job: Job[types.CallToolResult] = Job(partial(send, tool, arguments, delivery))
        try:
            self._send(job)
        except RuntimeError:  # The loop has ended since `is_open` was read.
            delivery.never_sent = True
            raise
        try:
            await wait.within(active_scope(), job.future, timeout=timeout)
            if isinstance(job.future.exception(timeout=0), asyncio.CancelledError):
                raise ConnectionError("the connection was closed")
            return job.future.result()
        finally:
            job.cancel()

    def close(self) -> None:
        """Start to disconnect. `closed` says when that is done."""
        self.is_open = False
        with suppress(RuntimeError):  # The loop has ended already.
            self._loop.call_soon_threadsafe(self._stop)

    def __deepcopy__(self, memo: dict[int, Any]) -> Connection:
        """Some frameworks copy their tools. The copies call the same server."""
        return self

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._stay_connected())

        atexit.register(self._close_at_exit)
        self.closed.add_done_callback(lambda _: atexit.unregister(self._close_at_exit))
        threading.Thread(target=serve, name="portact-mcp", daemon=True).start()
        return loop

    def _send(self, job: Job[Any]) -> None:
        job.start(self._loop)

    async def _call(self, tool: str, arguments: dict[str, Any], delivery: Delivery) -> types.CallToolResult:
        token = current_delivery.set(delivery)
        try:
            with outside_any_run():  # The server may be in this process.
                return await self._client.call_tool(tool, arguments, progress_callback=delivery.on_progress)
        except ConnectionClosedError as error:
            if error.message == _TRANSPORT_CLOSED:  # Later calls are never sent, so their outcome is known.
                self.is_open = False
            raise
        finally:
            current_delivery.reset(token)

    async def _call_remote(
        self, tool: str, arguments: dict[str, Any], delivery: Delivery
    ) -> types.CallToolResult:
        # Another task writes to the transport, so a call that fails before the loop goes on was not sent.
        loop_went_on = asyncio.Event()
        self._loop.call_soon(loop_went_on.set)
        try:
            return await self._call(tool, arguments, delivery)
        except ConnectionClosedError:
            delivery.never_sent = not loop_went_on.is_set()
            raise

    async def _stay_connected(self) -> None:
        try:
            with anyio.CancelScope() as self._scope:
                if not self._closing.is_set():
                    async with self._client:
                        await self.listing.read(self._client)
                        self.listed.set_result(None)
                        await self._closing.wait()
        except Exception as error:
            if not self.listed.done():
                self.listed.set_exception(error)
            elif self.is_open:
                logger.warning(
                    "The connection to the MCP server %r is lost: %s", self.name, describe_error(error)
                )
        finally:
            self.is_open = False
            self.closed.set_result(None)

    def _stop(self) -> None:
        self._closing.set()
        if self._scope is not None:
            self._scope.deadline = self._loop.time() + (_DISCONNECT_SECONDS if self.listed.done() else 0)

    def _close_at_exit(self) -> None:
        self.close()
        with suppress(TimeoutError):
            self.closed.result(CLOSING_SECONDS)


class InProcessConnection(Connection):
    """A connection that async code opens to a server in this process. It stays on that code's loop.

    The SDK runs its handlers in the caller's own task, so even while that loop is blocked it can be called.
    """

    @staticmethod
    def suits(client: Client) -> bool:
        """Whether the SDK calls this client's server directly, with no transport."""
        return isinstance(client.server, Server | MCPServer) and client.mode != "legacy"

    async def call(
        self, tool: str, arguments: dict[str, Any], delivery: Delivery, wait: Waiter, timeout: float | None
    ) -> types.CallToolResult:
        """Call a tool: in the caller's own task if that is async."""
        if wait is not AWAITING:
            return await super().call(tool, arguments, delivery, wait, timeout)
        async with asyncio.timeout(timeout):
            return await self._call(tool, arguments, delivery)

    def _start(self) -> asyncio.AbstractEventLoop:
        self._task = asyncio.create_task(self._stay_connected())
        return self._task.get_loop()

    def _send(self, job: Job[Any]) -> None:
        job.start()
