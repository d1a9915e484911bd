"""The Model Context Protocol, in both directions, on the official SDK."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter
from portact.errors import MissingExtra

if TYPE_CHECKING:
    from portact import BaseAction, Toolkit


class MCPAdapter(Adapter):
    extra = "mcp"
    control_flow = pauses = ("ApprovalAsked",)

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        return self.module("server").describe(action, **kwargs)

    def server(self, toolkit: Toolkit, **settings: Any) -> Any:
        return self.module("server").build(toolkit, **settings)

    def client(self, server: Any, **settings: Any) -> Any:
        return self.module("client").Connected(server, **settings)

    def module(self, name: str) -> ModuleType:
        try:
            return import_module(f"{__name__}.{name}")
        except ModuleNotFoundError as error:
            raise MissingExtra.naming(self.extra, error) from error

    def own_classes(self, thing: object) -> list[type]:
        """The SDK has no exception that pauses a call, so this adapter brings its own."""
        return [cls for cls in type(thing).__mro__ if cls.__module__.startswith(f"{__name__}.")]
