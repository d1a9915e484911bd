"""Google's Agent Development Kit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from portact import BaseAction
    from portact.agents.driver import Driver
    from portact.testing import Harness


class GoogleADKAdapter(Adapter):
    extra = "google-adk"
    packages = ("google.adk", "portact_adapters.google_adk")
    control_flow = ("ConfirmationRequested",)

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.google_adk.tool import ActionTool

        return ActionTool(action, **kwargs)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.google_adk.driver import GoogleADKDriver

        return GoogleADKDriver(agent) if GoogleADKDriver.drives(agent) else None

    def harnesses(self) -> list[Harness]:
        from portact_adapters.google_adk.harness import GoogleADKHarness

        return [GoogleADKHarness()]

    def own_classes(self, thing: object) -> list[type]:
        """`google` is a namespace that many unrelated packages share."""
        prefixes = tuple(f"{package}." for package in self.packages)
        return [cls for cls in type(thing).__mro__ if cls.__module__.startswith(prefixes)]
