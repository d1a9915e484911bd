"""Strands Agents."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class StrandsAdapter(Adapter):
    extra = "strands"
    packages = ("strands",)
    control_flow = pauses = ("InterruptException",)

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.strands.tool import ActionTool

        return ActionTool(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.strands.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.strands.driver import StrandsDriver

        return StrandsDriver(agent) if StrandsDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        from portact_adapters.strands.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.strands.harness import StrandsHarness

        return [StrandsHarness()]
