"""Pydantic AI."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from portact import BaseAction
    from portact.guard.driver import Driver


class PydanticAIAdapter(Adapter):
    extra = "pydantic-ai"
    packages = ("pydantic_ai",)
    control_flow = (
        "ApprovalRequired",
        "CallDeferred",
        "ModelRetry",
        "RunCancelled",
        "SkipToolExecution",
        "ToolFailed",
        "UsageLimitExceeded",
    )

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.pydantic_ai.tool import export

        return export(action, **kwargs)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.pydantic_ai.driver import PydanticAIDriver

        return PydanticAIDriver(agent) if PydanticAIDriver.drives(agent) else None
