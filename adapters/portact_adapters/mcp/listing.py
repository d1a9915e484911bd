"""A server's tools, read one by one: the SDK refuses a whole page for one malformed tool."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mcp import Client

from portact import DefinitionError
from portact.calls.arguments.declared import DeclaredParameters

MAX_PAGES = 1_000


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    parameters: DeclaredParameters
    hints: dict[str, Any]


class Listing:
    """Client middleware that takes each tool out of a page before the SDK checks it.

    Attributes:
        tools: The sound tools, by name.
        skipped: Each other tool's name, and its fault.
    """

    def __init__(self) -> None:
        self.tools: dict[str, Listed] = {}
        self.skipped: list[tuple[Any, str]] = []

    async def read(self, client: Client) -> None:
        cursors: list[str | None] = [None]
        while cursor := (await client.list_tools(cursor=cursors[-1], cache_mode="bypass")).next_cursor:
            if cursor in cursors or len(cursors) == MAX_PAGES:
                raise ConnectionError(f"its list of tools repeats itself, or is over {MAX_PAGES:,} pages")
            cursors.append(cursor)
        # Any middleware adds a quarter to the cost of each call, and the SDK has no way to take one out.
        client.session._layers[:] = [layer for layer in client.session._layers if layer[0] is not self]

    async def __call__(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        sound = filter(None, map(self._take, result["tools"]))
        # The SDK reads in the schemas which arguments it must repeat as HTTP headers.
        return {**result, "tools": [{"name": t.name, "inputSchema": t.parameters.schema} for t in sound]}

    def _take(self, raw: Any) -> Listed | None:
        name = raw.get("name") if isinstance(raw, dict) else None
        try:
            tool = _read(name, raw)
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise DefinitionError("an earlier tool has the same name.")
        except DefinitionError as fault:
            self.skipped.append((name, str(fault)))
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
