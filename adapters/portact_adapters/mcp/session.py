"""`Session`: one open client of the SDK, which any thread or event loop may call.

A client belongs to the loop that opened it, so it gets a loop and a thread of its own. On the caller's
loop, any sync agent that blocked that loop would wait for its tools for ever.
"""

from __future__ import annotations

import asyncio
import atexit
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.server import MCPServer, Server

from portact.adapter import Job
from portact.adapter.runtime import AWAITING, Waiter, active_scope, outside_any_run
from portact_adapters.mcp.changes import ChangeWatcher
from portact_adapters.mcp.failures import (
    Delivery,
    SessionLost,
    current_delivery,
    describe_error,
    ends_session,
    may_be_stale_session,
    note_answer,
)
from portact_adapters.mcp.listing import Listing

logger = logging.getLogger("portact")

_DISCONNECT_SECONDS = 2.0
# The SDK closes a child's input, then terminates its process group, then kills it: two seconds each.
CLOSING_SECONDS = 8.0


class StartupTimeout(TimeoutError):
    """The server did not list its tools in time."""


class Session:
    """One session with a server, which cannot be opened again. It starts to connect `delay` seconds from now.

    Attributes:
        listed: Done when the tools are listed, or with the reason why they cannot be.
        closed: Done when the client is closed, and its child process gone.
        is_ready: Whether it takes calls.
        has_answered: Whether the server has given a result for any call.
        ended_at: When it stopped taking calls, or failed to start, by `time.monotonic`.
    """

    def __init__(self, name: str, client: Client, listing: Listing, startup: float, delay: float = 0) -> None:
        self.listed: Future[None] = Future()
        self.closed: Future[None] = Future()
        self.is_ready = self.has_answered = False
        self.ended_at: float | None = None
        self._name, self._startup, self._delay = name, startup, delay
        self._watcher = ChangeWatcher(name, listing, startup, client.message_handler, self.retire)
        self._is_remote = not isinstance(client.server, Server | MCPServer)
        middleware = client.middleware
        if self._is_remote:  # The SDK's own servers send no malformed page, and middleware slows each call.
            middleware = [listing, note_answer, *(middleware or ())]
        self._client = replace(
            client,
            middleware=middleware,
            message_handler=self._watcher.on_message,
            validate_tool_results=False,
        )
        self._jobs: set[Job[Any]] = set()
        self._closing = asyncio.Event()
        self._scope: anyio.CancelScope | None = None
        self._start()

    async def call(
        self, tool: str, arguments: dict[str, Any], delivery: Delivery, wait: Waiter, timeout: float | None
    ) -> types.CallToolResult:
        """Call a tool. If no answer comes in time, tell the server to cancel, and raise `TimeoutError`.

        Raises `SessionLost` if the session is over and the call certainly did not run.
        """
        send = self._call_remote if self._is_remote else self._call
        job: Job[types.CallToolResult] = Job(partial(send, tool, arguments, delivery))
        self._jobs.add(job)  # Before `is_ready` is read, so that `retire` cannot close under this call.
        try:
            self._send(job)
            await wait.within(active_scope(), job.future, timeout=timeout)
            if isinstance(job.future.exception(timeout=0), asyncio.CancelledError):
                raise ConnectionError("the connection was closed")
            return job.future.result()
        finally:
            job.cancel()
            self._jobs.discard(job)
            if not self.is_ready and not self._jobs:
                self.close()

    def retire(self) -> None:
        """Take no more calls, and close after those in flight. To close now would lose their outcomes."""
        self._end()
        if not self._jobs:
            self.close()

    def close(self) -> None:
        """Start to disconnect. `closed` says when that is done."""
        self._end()
        with suppress(RuntimeError):  # The loop has ended already.
            self._loop.call_soon_threadsafe(self._stop)

    def disown(self) -> None:
        """In a forked process, leave the session to the parent, with which it shares pipes and sockets."""
        self._end()
        atexit.unregister(self._close_at_exit)

    def _start(self) -> None:
        self._loop = asyncio.new_event_loop()

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._stay_connected())

        atexit.register(self._close_at_exit)
        self.closed.add_done_callback(lambda _: atexit.unregister(self._close_at_exit))
        threading.Thread(target=serve, name="portact-mcp", daemon=True).start()

    def _send(self, job: Job[Any]) -> None:
        if not self.is_ready:
            raise SessionLost
        try:
            job.start(self._loop)
        except RuntimeError:  # The loop has ended since `is_ready` was read.
            raise SessionLost from None

    async def _call(self, tool: str, arguments: dict[str, Any], delivery: Delivery) -> types.CallToolResult:
        token = current_delivery.set(delivery)
        try:
            with outside_any_run():  # The server may be in this process.
                result = await self._client.call_tool(tool, arguments, progress_callback=delivery.on_progress)
        except ConnectionClosedError as error:
            if ends_session(error):
                self.retire()
            raise
        finally:
            current_delivery.reset(token)
        self.has_answered = True
        return result

    async def _call_remote(
        self, tool: str, arguments: dict[str, Any], delivery: Delivery
    ) -> types.CallToolResult:
        # Another task writes to the transport, so a call that fails before the loop goes on was not sent.
        loop_went_on = asyncio.Event()
        self._loop.call_soon(loop_went_on.set)
        try:
            return await self._call(tool, arguments, delivery)
        except ConnectionClosedError:
            if loop_went_on.is_set():
                raise
        except SessionNotFoundError:
            if delivery.has_begun:
                self.retire()
                raise
        except MCPError as error:
            if not may_be_stale_session(error, delivery) or not await self._refuses_listing():
                raise
        self.retire()
        raise SessionLost

    async def _refuses_listing(self) -> bool:
        """Whether the server refuses a harmless request too, so that the fault is not in the call."""
        try:
            await self._client.list_tools(cache_mode="bypass")
        except Exception as error:
            return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
        return False

    async def _stay_connected(self) -> None:
        timer = self._loop.call_later(self._delay + self._startup, self._give_up)
        try:
            with anyio.CancelScope() as self._scope:
                await asyncio.sleep(self._delay)
                if not self._closing.is_set():
                    async with self._client, self._watcher.watching(self._client):
                        self._become_ready()
                        await self._closing.wait()
        except Exception as error:
            if self.is_ready:
                logger.warning(
                    "The connection to the MCP server %r is lost: %s", self._name, describe_error(error)
                )
            self._fail_to_start(error)
        finally:
            timer.cancel()
            self._fail_to_start(ConnectionError("the connection was closed"))
            self.closed.set_result(None)

    def _become_ready(self) -> None:
        if self.ended_at is None:
            self.is_ready = True
            self.listed.set_result(None)

    def _give_up(self) -> None:
        if not self.listed.done():
            self._fail_to_start(StartupTimeout(f"it did not list its tools in {self._startup:g} s"))
            self._stop()

    def _fail_to_start(self, error: Exception) -> None:
        self._end()
        if not self.listed.done():
            self.listed.set_exception(error)

    def _end(self) -> None:
        if self.ended_at is None:
            self.ended_at = time.monotonic()
        self.is_ready = False

    def _stop(self) -> None:
        self.is_ready = False  # `_become_ready` may have crossed with `close` on another thread.
        if self._closing.is_set():
            return
        self._closing.set()
        if self._scope is not None:
            has_started = self.listed.done() and self.listed.exception() is None
            self._scope.deadline = self._loop.time() + (_DISCONNECT_SECONDS if has_started else 0)

    def _close_at_exit(self) -> None:
        self.close()
        with suppress(TimeoutError):
            self.closed.result(CLOSING_SECONDS)


class InProcessSession(Session):
    """A session that async code opens with a server in this process. It stays on that code's loop.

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

    def _start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task = self._loop.create_task(self._stay_connected())

    def _send(self, job: Job[Any]) -> None:
        job.start()
