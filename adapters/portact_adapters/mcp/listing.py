"""Reading a server's list of tools, one tool at a time: the SDK refuses a whole page for a malformed one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mcp import Client

from portact import DefinitionError
from portact.adapter import Options
from portact_adapters.mcp.action import MCPAction

if TYPE_CHECKING:
    from portact_adapters.mcp.connection import Connection

MAX_PAGES = 1_000


class Listing:
    """Makes an action of each listed tool. As client middleware, it does so before the SDK checks the page.

    Attributes:
        actions: The valid tools, by name.
        skipped: Each other tool's name, and its fault.
    """

    def __init__(self, connection: Connection, trust_hints: bool) -> None:
        self.actions: dict[str, MCPAction] = {}
        self.skipped: list[tuple[Any, str]] = []
        self._connection, self._trust_hints = connection, trust_hints

    async def read(self, client: Client) -> None:
        """Ask for every page of the list."""
        cursors: list[str | None] = [None]
        while True:
            page = await client.list_tools(cursor=cursors[-1], cache_mode="bypass")
            if self not in (client.middleware or ()):
                for tool in page.tools:
                    self._add(tool.model_dump(by_alias=True))
            if not page.next_cursor:
                return
            if page.next_cursor in cursors or len(cursors) == MAX_PAGES:
                raise ConnectionError(f"its list of tools repeats itself, or is over {MAX_PAGES:,} pages")
            cursors.append(page.next_cursor)

    async def __call__(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        valid = filter(None, map(self._add, result["tools"]))
        # The SDK reads in the schemas which arguments it must repeat as HTTP headers.
        return {**result, "tools": [{"name": each.name, "inputSchema": each.parameters} for each in valid]}

    def _add(self, tool: Any) -> MCPAction | None:
        name = tool.get("name") if isinstance(tool, dict) else None
        try:
            action = self._action(name, tool)
        except DefinitionError as fault:
            self.skipped.append((name, str(fault).removeprefix(f"Action {name!r}: ")))
            return None
        self.actions[action.name] = action
        return action

    def _action(self, name: Any, tool: Any) -> MCPAction:
        if not isinstance(name, str) or not name.strip():
            raise DefinitionError("it has no name.")
        if name in self.actions:
            raise DefinitionError("an earlier tool has the same name.")
        description, hints = tool.get("description") or "", tool.get("annotations")
        if not isinstance(description, str):
            raise DefinitionError("its description is not text.")
        options: Options = {}
        if self._trust_hints and isinstance(hints, dict):
            if hints.get("readOnlyHint") is True:
                options["read_only"] = True
            if hints.get("idempotentHint") is True:
                options["idempotent"] = True
        return MCPAction(name, description, tool.get("inputSchema"), self._connection, options)
