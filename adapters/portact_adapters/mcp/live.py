"""The toolkit that `Toolkit.from_mcp` gives: the tools that its servers list now."""

from __future__ import annotations

import logging
import threading
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from portact import BaseAction, DefinitionError, Toolkit
from portact.adapter import Options
from portact.adapter.values import printable
from portact_adapters.mcp.connection import Connection

logger = logging.getLogger("portact")


class _Skipped(NamedTuple):
    """A tool that is left out of the toolkit. A malformed one's name may be any JSON value."""

    server: str
    name: object
    fault: str

    def __str__(self) -> str:
        tool = f"The tool {self.name!r:.200} of the MCP server {self.server!r}"
        return printable(f"{tool} is skipped: {self.fault}")


class LiveToolkit(Toolkit):
    """A toolkit whose actions follow the lists of its MCP servers."""

    def _replace(self, actions: Iterable[BaseAction], skipped: dict[str, str]) -> None:
        new = Toolkit(actions)
        new.skipped = skipped
        # One assignment, so that no thread sees half a list, or anything that was derived from the old one.
        self.__dict__ = vars(new)


class ToolkitUpdater:
    """Fills a `LiveToolkit` from the servers' listings, at first and after each change.

    A name that several servers use gets the server's name in front. Once given, a name never changes, and
    never passes to another server's tool.
    """

    def __init__(self, connections: list[Connection], defaults: Options) -> None:
        self.toolkit = LiveToolkit([])
        self._connections, self._defaults = connections, defaults
        self._lock = threading.Lock()
        self._names: dict[tuple[str, str], str] = {}  # By the server's name and the tool's.
        self._prepared: dict[tuple[str, str], tuple[BaseAction, BaseAction]] = {}  # As listed, and as given.
        self._reported: set[str] = set()

    def start(self) -> None:
        """Fill the toolkit, and follow the listings from now on. Options that do not fit a tool raise."""
        with self._lock:
            for connection in self._connections:
                connection.listing.on_read = self._update
            for message in self._fill(strict=True):  # The log is silent until it is configured.
                warnings.warn(message, RuntimeWarning, stacklevel=1)

    def after_fork(self) -> None:
        """In a forked process, replace the lock, which a thread of the parent may have held."""
        self._lock = threading.Lock()

    def _update(self) -> None:
        with self._lock:
            self._fill(strict=False)

    def _fill(self, *, strict: bool) -> list[str]:
        """Replace the toolkit's actions. Logs and returns a message for each tool that is newly skipped."""
        listed, skipped = {}, []
        for connection in self._connections:
            server, listing = connection.name, connection.listing
            listed.update({(server, name): action for name, action in listing.actions.items()})
            skipped += [_Skipped(server, name, fault) for name, fault in listing.skipped]
        uses, taken = Counter(name for _, name in listed), set(self._names.values())
        prepared: dict[tuple[str, str], tuple[BaseAction, BaseAction]] = {}
        for (server, name), action in listed.items():
            try:
                if (server, name) not in self._names:
                    self._names[server, name] = _take_name(server, name, uses[name] > 1, taken)
                prepared[server, name] = action, self._prepare((server, name), action)
            except DefinitionError as fault:
                if strict:
                    raise
                skipped.append(_Skipped(server, name, str(fault)))
        faults = {str(each.name): each.fault for each in skipped}
        self.toolkit._replace((action for _, action in prepared.values()), faults)
        messages = [str(each) for each in skipped]
        news = [message for message in messages if message not in self._reported]
        self._prepared, self._reported = prepared, set(messages)
        for message in news:
            logger.warning("%s", message)
        return news

    def _prepare(self, key: tuple[str, str], listed: BaseAction) -> BaseAction:
        """The action with its name and the default options. An unchanged one keeps its caches and limits."""
        before = self._prepared.get(key)
        if before is not None and before[0] is listed:
            return before[1]
        name = self._names[key]
        named = listed if name == listed.name else listed.with_options(name=name)
        return Toolkit([named], **self._defaults)[name]


def _take_name(server: str, name: str, is_shared: bool, taken: set[str]) -> str:
    if is_shared or name in taken:
        name = f"{server}_{name}"
    if name in taken:
        raise DefinitionError(f"Two MCP tools are both called {name!r}. Rename a server in mcpServers.")
    taken.add(name)
    return name
