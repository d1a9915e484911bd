"""One open client, on a thread and a loop of its own.

A client belongs to the loop that opened it. On the caller's loop, a sync call from that loop's thread
would wait for itself, and a client that fails would cancel the caller's task.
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
from mcp import Client, types

from portact.core.job import Job
from portact.core.log import logger
from portact.core.run import current
from portact_adapters.mcp.listing import Listed, Listing

_GOODBYE_SECONDS = 2.0
# The SDK closes a child's input, then terminates its process group, then kills it: two seconds each.
CLOSING_SECONDS = 8.0


class Connection:
    """Starts to connect at once.

    Attributes:
        tools: The server's tools, or why they could not be had.
        closed: Done when the client is closed, and its child process gone.
    """

    def __init__(self, name: str, client: Client) -> None:
        self.name = name
        self.tools: Future[list[Listed]] = Future()
        self.closed: Future[None] = Future()
        self._listing = Listing(name)
        middleware = [self._listing, *(client.middleware or ())]
        self._client = replace(client, middleware=middleware, validate_tool_results=False)
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._scope: anyio.CancelScope | None = None
        self.is_open = True
        atexit.register(self._close_at_exit)
        threading.Thread(target=self._serve, name="portact-mcp", daemon=True).start()

    def start(self, tool: str, arguments: dict[str, Any]) -> Job[types.CallToolResult]:
        job: Job[types.CallToolResult] = Job(partial(self._call, tool, arguments))
        job.start(self._loop)
        return job

    def close(self) -> None:
        self.is_open = False
        with suppress(RuntimeError):  # The loop has ended already.
            self._loop.call_soon_threadsafe(self._stop)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        current.set(None)  # A server in this process is no part of the caller's run.
        return await self._client.call_tool(tool, arguments)

    def _serve(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._hold())
        finally:
            atexit.unregister(self._close_at_exit)
            self.closed.set_result(None)

    async def _hold(self) -> None:
        try:
            with anyio.CancelScope() as self._scope:
                if not self._closing.is_set():
                    async with self._client:
                        self.tools.set_result(await self._listing.read(self._client))
                        await self._closing.wait()
        except Exception as error:
            if not self.tools.done():
                self.tools.set_exception(error)
            elif self.is_open:
                logger.warning("The connection to the MCP server %r is lost: %s", self.name, cause(error))
        finally:
            self.is_open = False

    def _stop(self) -> None:
        self._closing.set()
        if self._scope is not None:
            self._scope.deadline = self._loop.time() + (_GOODBYE_SECONDS if self.tools.done() else 0)

    def _close_at_exit(self) -> None:
        self.close()
        with suppress(TimeoutError):
            self.closed.result(CLOSING_SECONDS)


def cause(error: BaseException) -> str:
    """The SDK's task groups wrap every failure, often twice."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error).partition("\n")[0] or type(error).__name__).rstrip(".")
