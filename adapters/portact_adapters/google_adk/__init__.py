"""Google's Agent Development Kit."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class GoogleADKAdapter(Adapter):
    extra = "google-adk"
    packages = ("google.adk",)
    control_flow = ("ConfirmationRequested",)

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.google_adk.tool import ActionTool

        return ActionTool(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.google_adk.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.google_adk.driver import GoogleADKDriver

        return GoogleADKDriver(agent) if GoogleADKDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        from portact_adapters.google_adk.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.google_adk.harness import GoogleADKHarness

        return [GoogleADKHarness()]

    def own_classes(self, thing: object) -> list[type]:
        """`google` is a namespace that unrelated packages share, and the exception for a pause is our own."""
        prefixes = ("google.adk.", f"{__name__}.")
        return [cls for cls in type(thing).__mro__ if cls.__module__.startswith(prefixes)]
