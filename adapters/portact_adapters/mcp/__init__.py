"""The Model Context Protocol, in both directions, on the official SDK."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from portact import MissingExtra
from portact.adapter import Adapter

if TYPE_CHECKING:
    from portact import BaseAction, Toolkit


class MCPAdapter(Adapter):
    """Serves toolkits over MCP, and imports the tools of MCP servers."""

    extra = "mcp"
    control_flow = pauses = ("ApprovalAsked",)

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        """The `Tool` that lists `action`."""
        return self.module("server").describe(action, **kwargs)

    def server(self, toolkit: Toolkit, **settings: Any) -> Any:
        """The server behind `Toolkit.as_mcp_server`."""
        return self.module("server").build(toolkit, **settings)

    def client(self, server: Any, **settings: Any) -> Any:
        """The context manager behind `Toolkit.from_mcp`."""
        return self.module("client").ToolkitContext(server, **settings)

    def module(self, name: str) -> ModuleType:
        """Import a module of this adapter, or say how to install the SDK."""
        try:
            import_module("mcp")
            return import_module(f"{__name__}.{name}")
        except ModuleNotFoundError as error:
            raise MissingExtra.naming(self.extra, error) from error

    def own_classes(self, thing: object) -> list[type]:
        """The classes of `thing` that this adapter defines. The SDK has no exception that pauses a call."""
        return [cls for cls in type(thing).__mro__ if cls.__module__.startswith(f"{__name__}.")]
