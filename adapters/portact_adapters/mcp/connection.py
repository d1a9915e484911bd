"""One open client.

A client belongs to the loop that opened it, so it gets a loop and a thread of its own. On the caller's
loop, any sync agent that blocked that loop would wait for its tools for ever.
"""

from __future__ import annotations

import asyncio
import atexit
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from mcp import Client, ConnectionClosedError, types
from mcp.server import MCPServer, Server

from portact.concurrency.cancel_scope import active_scope
from portact.concurrency.job import Job
from portact.concurrency.waiting import AWAITING, Waiter
from portact.log import logger
from portact.run.run import outside_any_run
from portact_adapters.mcp.listing import Listing

_FOR_GOOD = "Connection closed"  # One HTTP request that fails has the same class, and other words.
_GOODBYE_SECONDS = 2.0
# The SDK closes a child's input, then terminates its process group, then kills it: two seconds each.
CLOSING_SECONDS = 8.0


class Connection:
    """Starts to connect at once.

    Attributes:
        listed: Done when `listing` is complete, or with the reason why it cannot be.
        closed: Done when the client is closed, and its child process gone.
    """

    def __init__(self, name: str, client: Client) -> None:
        self.name = name
        self.listing = Listing()
        self.listed: Future[None] = Future()
        self.closed: Future[None] = Future()
        self.is_open = True
        middleware = [self.listing, *(client.middleware or ())]
        self._client = replace(client, middleware=middleware, validate_tool_results=False)
        self._closing = asyncio.Event()
        self._scope: anyio.CancelScope | None = None
        self._loop = self._start()

    async def call(
        self, tool: str, arguments: dict[str, Any], wait: Waiter, timeout: float | None
    ) -> types.CallToolResult:
        """Raises `TimeoutError`, and tells the server to cancel, if no answer comes in time."""
        job: Job[types.CallToolResult] = Job(partial(self._call, tool, arguments))
        self._send(job)
        try:
            await wait.within(active_scope(), job.future, timeout=timeout)
            if isinstance(job.future.exception(timeout=0), asyncio.CancelledError):
                raise ConnectionError("the connection was closed")
            return job.future.result()
        finally:
            job.cancel()

    def close(self) -> None:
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
                runner.run(self._hold())

        atexit.register(self._close_at_exit)
        self.closed.add_done_callback(lambda _: atexit.unregister(self._close_at_exit))
        threading.Thread(target=serve, name="portact-mcp", daemon=True).start()
        return loop

    def _send(self, job: Job[Any]) -> None:
        job.start(self._loop)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            with outside_any_run():  # The server may be in this process.
                return await self._client.call_tool(tool, arguments)
        except ConnectionClosedError as error:
            if error.message == _FOR_GOOD:  # Later calls are never sent, so their outcome is known.
                self.is_open = False
            raise

    async def _hold(self) -> None:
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
                logger.warning("The connection to the MCP server %r is lost: %s", self.name, cause(error))
        finally:
            self.is_open = False
            self.closed.set_result(None)

    def _stop(self) -> None:
        self._closing.set()
        if self._scope is not None:
            self._scope.deadline = self._loop.time() + (_GOODBYE_SECONDS if self.listed.done() else 0)

    def _close_at_exit(self) -> None:
        self.close()
        with suppress(TimeoutError):
            self.closed.result(CLOSING_SECONDS)


class InProcess(Connection):
    """A server in this process, opened by async code. It stays on that code's loop, with its resources.

    The SDK runs its handlers in the caller's own task, so even while that loop is blocked it can be called.
    """

    @staticmethod
    def suits(client: Client) -> bool:
        return isinstance(client.server, Server | MCPServer) and client.mode != "legacy"

    async def call(
        self, tool: str, arguments: dict[str, Any], wait: Waiter, timeout: float | None
    ) -> types.CallToolResult:
        if wait is not AWAITING:
            return await super().call(tool, arguments, wait, timeout)
        async with asyncio.timeout(timeout):
            return await self._call(tool, arguments)

    def _start(self) -> asyncio.AbstractEventLoop:
        self._holder = asyncio.create_task(self._hold())
        return self._holder.get_loop()

    def _send(self, job: Job[Any]) -> None:
        job.start()


def cause(error: BaseException) -> str:
    """The SDK's task groups wrap every failure, often twice."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error).partition("\n")[0] or type(error).__name__).rstrip(".")
