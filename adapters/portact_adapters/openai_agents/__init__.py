"""The OpenAI Agents SDK."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class OpenAIAgentsAdapter(Adapter):
    extra = "openai-agents"
    packages = ("agents",)
    control_flow = (
        "InputGuardrailTripwireTriggered",
        "OutputGuardrailTripwireTriggered",
        "ToolInputGuardrailTripwireTriggered",
        "ToolOutputGuardrailTripwireTriggered",
    )

    def own_classes(self, thing: object) -> list[type]:
        return super().own_classes(thing) if _is_loaded() else []

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.openai_agents.tool import export

        return export(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.openai_agents.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.openai_agents.driver import OpenAIAgentsDriver

        return OpenAIAgentsDriver(agent) if OpenAIAgentsDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        if not _is_loaded():
            return super().divert(detour)
        from portact_adapters.openai_agents.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.openai_agents.harness import OpenAIAgentsHarness

        return [OpenAIAgentsHarness()]


def _is_loaded() -> bool:
    """Many projects have a package called `agents` of their own."""
    return "agents.run_context" in sys.modules
