"""smolagents: `ToolCallingAgent` and `CodeAgent`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class SmolagentsAdapter(Adapter):
    extra = "smolagents"
    packages = ("smolagents",)

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.smolagents.tool import ActionTool

        return ActionTool(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.smolagents.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.smolagents.driver import SmolagentsDriver

        return SmolagentsDriver(agent) if SmolagentsDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        from portact_adapters.smolagents.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.smolagents.harness import CodeHarness, ToolCallingHarness

        return [ToolCallingHarness(), CodeHarness()]
