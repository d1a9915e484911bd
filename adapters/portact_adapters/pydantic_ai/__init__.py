"""Pydantic AI."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class PydanticAIAdapter(Adapter):
    extra = "pydantic-ai"
    packages = ("pydantic_ai",)
    pauses = ("ApprovalRequired", "CallDeferred")
    control_flow = (
        *pauses,
        "ModelRetry",
        "RunCancelled",
        "SkipToolExecution",
        "ToolFailed",
        "UsageLimitExceeded",
    )

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.pydantic_ai.tool import export

        return export(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.pydantic_ai.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.pydantic_ai.driver import PydanticAIDriver

        return PydanticAIDriver(agent) if PydanticAIDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        from portact_adapters.pydantic_ai.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.pydantic_ai.harness import PydanticAIHarness

        return [PydanticAIHarness()]
