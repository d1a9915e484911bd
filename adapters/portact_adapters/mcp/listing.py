"""A server's tools, read one by one: the SDK refuses a whole page for one malformed tool."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mcp import Client

from portact import DefinitionError
from portact.core.arguments.declared import DeclaredParameters
from portact.core.log import logger

MAX_PAGES = 1_000


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    parameters: DeclaredParameters
    hints: dict[str, Any]


class Listing:
    """Client middleware that takes each tool out of a page before the SDK checks it."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._tools: dict[str, Listed] = {}

    async def read(self, client: Client) -> list[Listed]:
        cursors: list[str | None] = [None]
        while cursor := (await client.list_tools(cursor=cursors[-1], cache_mode="bypass")).next_cursor:
            if cursor in cursors or len(cursors) == MAX_PAGES:
                raise ConnectionError(
                    f"its list of tools goes round in a circle, or past {MAX_PAGES:,} pages"
                )
            cursors.append(cursor)
        return list(self._tools.values())

    async def __call__(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        # The SDK needs the input schemas, for headers. Without the output schemas it delivers every result.
        sound = filter(None, map(self._take, result["tools"]))
        return {**result, "tools": [{"name": t.name, "inputSchema": t.parameters.schema} for t in sound]}

    def _take(self, raw: Any) -> Listed | None:
        name = raw.get("name") if isinstance(raw, dict) else None
        try:
            tool = _read(name, raw)
            if self._tools.setdefault(tool.name, tool).parameters.schema != tool.parameters.schema:
                raise DefinitionError("an earlier tool has the same name.")
        except DefinitionError as fault:
            logger.warning("The tool %.200r of the MCP server %r is skipped: %s", name, self._server, fault)
            return None
        return tool


def _read(name: Any, raw: Any) -> Listed:
    if not isinstance(name, str) or not name.strip():
        raise DefinitionError("it has no name.")
    description, hints = raw.get("description") or "", raw.get("annotations")
    if not isinstance(description, str):
        raise DefinitionError("its description is not text.")
    parameters = DeclaredParameters(raw.get("inputSchema"))
    return Listed(name, description, parameters, hints if isinstance(hints, dict) else {})
