"""`MCPAction`: a tool of an MCP server as an action."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from portact import ActionContext, ActionOutput
from portact.adapter import ImportedAction, Options
from portact.adapter.runtime import AWAITING, BLOCKING, Waiter, complete
from portact.adapter.values import as_data
from portact_adapters.mcp.failures import Delivery, failure_for
from portact_adapters.mcp.results import to_output

if TYPE_CHECKING:
    from portact_adapters.mcp.connection import Connection


class MCPAction(ImportedAction):
    """A tool of an MCP server. It uses the connection's time-out, unless it has a `timeout` of its own.

    Attributes:
        name_on_server: The tool's name in requests, whatever the action is renamed to.
        server_says_repeatable: Whether a trusted hint made it read-only or idempotent.
    """

    def __init__(
        self, name: str, description: str, schema: Any, connection: Connection, hints: Options
    ) -> None:
        source = f"a tool of the MCP server {connection.name!r}"
        super().__init__(name, description, schema, source=source, **hints)
        self.name_on_server, self.server_says_repeatable = name, bool(hints)
        self._connection = connection

    def call(self, arguments: dict[str, Any], context: ActionContext) -> ActionOutput:
        """Call the server's tool, and block until it answers."""
        return complete(self._request(arguments, context, BLOCKING))

    async def acall(self, arguments: dict[str, Any], context: ActionContext) -> ActionOutput:
        """Call the server's tool, and await its answer."""
        return await self._request(arguments, context, AWAITING)

    async def _request(self, arguments: dict[str, Any], context: ActionContext, wait: Waiter) -> ActionOutput:
        connection, delivery = self._connection, Delivery()
        timeout = None if self.timeout else connection.timeout
        if context.wants_progress:
            delivery.on_progress = partial(_pass_on_progress, context)
        try:
            result = await connection.call(self, as_data(arguments), delivery, wait, timeout)
        except Exception as error:
            # With no cause, as the core would judge the outcome by it, and knows less of MCP.
            raise failure_for(self, error, delivery, timeout) from None
        return to_output(self.name, result)


async def _pass_on_progress(
    context: ActionContext, progress: float, total: float | None, message: str | None
) -> None:
    context.progress(message or "", progress, total)
