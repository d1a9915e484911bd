"""`ChangeWatcher`: reads a server's list of tools at the start of a session, and whenever it changes."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from mcp import Client, types
from mcp.client.session import IncomingMessage, MessageHandlerFnT
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from portact_adapters.mcp.backoff import LONGEST_SECONDS, backoff
from portact_adapters.mcp.failures import describe_error, ends_session
from portact_adapters.mcp.listing import Listing

logger = logging.getLogger("portact")

_SUBSCRIBING_SECONDS = 2.0


class ChangeWatcher:
    """Keeps a `Listing` up to date for one session.

    Args:
        timeout: The seconds that reading the whole list again may take.
        users_handler: The `message_handler` of the user's own client, which still gets every message.
        on_session_end: Called if the session turns out to be over.
    """

    def __init__(
        self,
        name: str,
        listing: Listing,
        timeout: float,
        users_handler: MessageHandlerFnT | None,
        on_session_end: Callable[[], None],
    ) -> None:
        self._name, self._listing, self._timeout = name, listing, timeout
        self._users_handler, self._on_session_end = users_handler, on_session_end
        self._changed, self._tried_to_subscribe = asyncio.Event(), asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    async def on_message(self, message: IncomingMessage) -> None:
        """The client's `message_handler`. A server in this process may call it from any thread."""
        if isinstance(message, types.ToolListChangedNotification) and self._loop is not None:
            self._loop.call_soon_threadsafe(self._changed.set)
        if self._users_handler is not None:
            await self._users_handler(message)

    @asynccontextmanager
    async def watching(self, client: Client) -> AsyncIterator[None]:
        """Read the list, and follow its changes until the block ends."""
        self._loop = asyncio.get_running_loop()
        async with anyio.create_task_group() as tasks:
            if _needs_subscription(client):  # It comes first, so that no change is missed.
                tasks.start_soon(self._stay_subscribed, client)
                with anyio.move_on_after(_SUBSCRIBING_SECONDS):
                    await self._tried_to_subscribe.wait()
            self._changed.clear()
            await self._listing.read_first(client)
            tasks.start_soon(self._read_after_changes, client)
            yield
            tasks.cancel_scope.cancel()

    async def _read_after_changes(self, client: Client) -> None:
        failures = 0
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                with anyio.fail_after(self._timeout):
                    await self._listing.read(client)
                failures = 0
            except Exception as error:
                await self._stop_if_session_ended(error)
                logger.warning(
                    "The MCP server %r did not list its tools again, so the last list stays: %s",
                    self._name,
                    describe_error(error),
                )
                failures += 1
                self._changed.set()
            await asyncio.sleep(backoff(failures + 1))  # Also makes one read of a burst of changes.

    async def _stay_subscribed(self, client: Client) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            try:
                async with client.listen(tools_list_changed=True) as events:
                    self._tried_to_subscribe.set()
                    if not events.honored.tools_list_changed:
                        return
                    self._changed.set()  # The server does not replay what happened with no subscription.
                    async for _ in events:
                        pass  # `on_message` gets each event too.
            except Exception as error:
                self._tried_to_subscribe.set()
                await self._stop_if_session_ended(error)
                logger.debug("No subscription at the MCP server %r: %s", self._name, describe_error(error))
            if time.monotonic() - began > LONGEST_SECONDS:
                failures = 0
            failures += 1
            await asyncio.sleep(backoff(failures))

    async def _stop_if_session_ended(self, error: Exception) -> None:
        if ends_session(error):
            self._on_session_end()
            await anyio.sleep_forever()  # Until the session closes, and cancels this task.


def _needs_subscription(client: Client) -> bool:
    """Whether the server tells of changes only on request. In the older protocols it just sends them."""
    tools = client.server_capabilities.tools
    return client.protocol_version in MODERN_PROTOCOL_VERSIONS and bool(tools and tools.list_changed)
