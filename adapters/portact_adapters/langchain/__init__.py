"""LangChain and LangGraph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from portact.adapter import Adapter

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from portact import BaseAction
    from portact.adapter.base import ToolInterceptor
    from portact.guard.driver import Driver
    from portact.testing import Harness


class LangChainAdapter(Adapter):
    extra = "langchain"
    packages = ("langchain", "langchain_core", "langgraph")
    control_flow = pauses = ("GraphBubbleUp",)

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.langchain.tool import export

        return export(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.langchain.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.langchain.driver import LangGraphDriver

        return LangGraphDriver(agent) if LangGraphDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        from portact_adapters.langchain.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.langchain.harness import LangChainHarness, LangGraphHarness

        return [LangChainHarness(), LangGraphHarness()]
