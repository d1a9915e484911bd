"""A tool of an MCP server as an action."""

from __future__ import annotations

from typing import Any

from mcp import ConnectionClosedError, MCPError, RequestTimeoutError

from portact import ActionError, ActionOutput, BaseAction, OutcomeUnknown
from portact.calls.arguments.parameters import Parameters
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.text.rendering import as_data
from portact_adapters.mcp.connection import Connection, cause
from portact_adapters.mcp.listing import Listed
from portact_adapters.mcp.results import output

_NO_ANSWER = (ConnectionClosedError, RequestTimeoutError)
_HINTS = {"readOnlyHint": "read_only", "idempotentHint": "idempotent"}


class MCPAction(BaseAction):
    """It waits `patience` seconds for an answer, unless it is given a `timeout` of its own."""

    def __init__(
        self, name: str, tool: Listed, connection: Connection, patience: float | None, trust_hints: bool
    ) -> None:
        hinted = {option: True for hint, option in _HINTS.items() if tool.hints.get(hint) is True}
        self._set_options(name, tool.description, hinted if trust_hints else {})
        self._tool, self._connection, self._patience = tool, connection, patience
        self._source = f"a tool of the MCP server {connection.name!r}"

    def execute(self, /, **arguments: Any) -> ActionOutput:
        return complete(self._call(arguments, BLOCKING))

    async def _aexecute(self, /, **arguments: Any) -> ActionOutput:
        return await self._call(arguments, AWAITING)

    def _read_parameters(self) -> Parameters:
        return self._tool.parameters

    async def _call(self, arguments: dict[str, Any], wait: Waiter) -> ActionOutput:
        if not self._connection.is_open:
            raise ActionError(f"{self.name} did not run: the connection to its MCP server is closed.")
        patience = None if self.timeout else self._patience
        try:
            result = await self._connection.call(self._tool.name, as_data(arguments), wait, patience)
        except Exception as error:
            if isinstance(error, TimeoutError) and patience:
                raise self._unanswered(TimeoutError, f"timed out after {patience:g} s") from None
            if isinstance(error, MCPError) and not isinstance(error, _NO_ANSWER):
                raise ActionError(error.message) from error
            how = f"got no valid answer from its MCP server ({cause(error)})"
            raise self._unanswered(ConnectionError, how) from error
        return output(self.name, result)

    def _unanswered(self, kind: type[Exception], how: str) -> Exception:
        """What is safe to repeat fails in a way that `retries` repeats."""
        if self.read_only or self.idempotent:
            return kind(f"{self.name} {how}.")
        return OutcomeUnknown(f"{self.name} {how}.")
