"""CrewAI."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class CrewAIAdapter(Adapter):
    extra = "crewai"
    packages = ("crewai",)
    control_flow = ("HookAborted", "ToolExecutionFailedError")

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.crewai.tool import export

        return export(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.crewai.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.crewai.driver import CrewAIDriver

        return CrewAIDriver(agent) if CrewAIDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        from portact_adapters.crewai.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.crewai.harness import CrewAIHarness, StockCrewAIHarness

        return [CrewAIHarness(), StockCrewAIHarness()]
