"""Microsoft Agent Framework."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class AgentFrameworkAdapter(Adapter):
    extra = "agent-framework"
    packages = ("agent_framework",)
    pauses = ("UserInputRequiredException",)
    control_flow = (*pauses, "MiddlewareFailure", "MiddlewareTermination")

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.agent_framework.tool import ActionTool

        return ActionTool(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.agent_framework.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.agent_framework.driver import AgentFrameworkDriver

        return AgentFrameworkDriver(agent) if AgentFrameworkDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        from portact_adapters.agent_framework.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.agent_framework.harness import AgentFrameworkHarness

        return [AgentFrameworkHarness()]
