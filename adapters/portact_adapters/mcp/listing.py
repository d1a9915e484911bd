"""Reading a server's list of tools, one tool at a time: the SDK refuses a whole page for a malformed one."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp import Client, MCPError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from portact import DefinitionError
from portact.adapter import Options
from portact_adapters.mcp.action import MCPAction
from portact_adapters.mcp.failures import NotSent

if TYPE_CHECKING:
    from portact_adapters.mcp.connection import Connection

MAX_PAGES = 1_000


class _Entry(NamedTuple):
    """One item of the list, as it was sent. It has an action, or else a fault."""

    name: Any
    definition: Any
    action: MCPAction | None = None
    fault: str = ""


# Where the middleware puts the page that `Listing` asked for. The SDK also lists tools for itself.
_page: ContextVar[list[_Entry]] = ContextVar("portact_mcp_page")


class Listing:
    """Makes an action of each listed tool. As client middleware, it does so before the SDK checks the page.

    Attributes:
        actions: The valid tools, by name. A tool whose definition has not changed keeps its action.
        skipped: Each other tool's name, and its fault.
        on_read: Called after each complete reading of the list.
    """

    def __init__(self, connection: Connection, trust_hints: bool) -> None:
        self.actions: dict[str, MCPAction] = {}
        self.skipped: list[tuple[Any, str]] = []
        self.on_read: Callable[[], None] = lambda: None
        self._connection, self._trust_hints = connection, trust_hints
        self._valid: dict[str, _Entry] = {}

    def check(self, action: MCPAction) -> None:
        """Raise `NotSent` for an action from an earlier list that is no longer safe to call."""
        listed = self.actions.get(action.name_on_server)
        if listed is None:
            raise NotSent("its MCP server no longer offers it")
        if action.server_says_repeatable and not listed.server_says_repeatable:
            raise NotSent("its MCP server no longer says that it is safe to repeat. Export the tool again")

    async def read_first(self, client: Client) -> None:
        """Read the list at the start of a session. A server may have no tools at all."""
        offers = client.server_capabilities
        # A server that declares nothing is still asked, as simple ones often leave their capabilities out.
        if offers.tools is None and (offers.prompts is not None or offers.resources is not None):
            self._keep([])
            return
        try:
            await self.read(client)
        except MCPError as error:
            # With a pinned version there was no handshake, and the same code may mean a wrong URL.
            if error.code != types.METHOD_NOT_FOUND or client.mode in MODERN_PROTOCOL_VERSIONS:
                raise
            self._keep([])

    async def read(self, client: Client) -> None:
        """Ask for every page. Nothing changes unless all of them arrive."""
        entries: list[_Entry] = []
        cursors: list[str | None] = []
        cursor = None
        while len(cursors) < MAX_PAGES:
            cursors.append(cursor)
            page, following = await self._read_page(client, cursor)
            # An empty cursor is a cursor, but some servers mean the end by it, and then start again.
            if cursor == "" and following in cursors and _has_nothing_new(page, entries):
                page, following = [], None
            entries += page
            if following is None:
                self._keep(entries)
                return
            if following and following in cursors:
                break
            cursor = following
        raise ConnectionError(f"its list of tools repeats itself, or is over {MAX_PAGES:,} pages")

    async def __call__(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        entries = [self._entry(tool) for tool in result["tools"]]
        _page.get([])[:] = entries
        valid = [entry.action for entry in entries if entry.action is not None]
        # The SDK reads in the schemas which arguments it must repeat as HTTP headers.
        return {**result, "tools": [{"name": each.name, "inputSchema": each.parameters} for each in valid]}

    async def _read_page(self, client: Client, cursor: str | None) -> tuple[list[_Entry], str | None]:
        entries: list[_Entry] = []
        token = _page.set(entries)
        try:
            page = await client.list_tools(cursor=cursor, cache_mode="bypass")
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:  # The server meant the end by it.
                return [], None
            raise
        finally:
            _page.reset(token)
        if self not in (client.middleware or ()):
            entries = [self._entry(tool.model_dump(by_alias=True)) for tool in page.tools]
        kept = {tool.name for tool in page.tools}
        for position, entry in enumerate(entries):
            if entry.action is not None and entry.name not in kept:  # The specification has the SDK drop it.
                entries[position] = _Entry(entry.name, entry.definition, fault="its x-mcp-header is invalid.")
        return entries, page.next_cursor

    def _keep(self, entries: list[_Entry]) -> None:
        valid, actions, skipped = {}, {}, []
        for entry in entries:
            if entry.action is None:
                skipped.append((entry.name, entry.fault))
            elif entry.name in actions:
                skipped.append((entry.name, "an earlier tool has the same name."))
            else:
                valid[entry.name], actions[entry.name] = entry, entry.action
        self._valid, self.actions, self.skipped = valid, actions, skipped
        self.on_read()

    def _entry(self, tool: Any) -> _Entry:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not isinstance(name, str) or not name.strip():
            return _Entry(name, tool, fault="it has no name.")
        known = self._valid.get(name)
        if known is not None and known.definition == tool:
            return known
        try:
            return _Entry(name, tool, self._action(name, tool))
        except DefinitionError as fault:
            return _Entry(name, tool, fault=str(fault).removeprefix(f"Action {name!r}: "))

    def _action(self, name: str, tool: dict[str, Any]) -> MCPAction:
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


def _has_nothing_new(page: list[_Entry], earlier: list[_Entry]) -> bool:
    names = {repr(entry.name) for entry in earlier}  # A malformed name may be unhashable.
    return all(repr(entry.name) in names for entry in page)
