"""LlamaIndex."""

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


class LlamaIndexAdapter(Adapter):
    extra = "llama-index"
    packages = ("llama_index", "workflows")
    control_flow = pauses = ("WaitingForEvent",)

    def own_classes(self, thing: object) -> list[type]:
        return super().own_classes(thing) if _is_loaded() else []

    def export(self, action: BaseAction, **kwargs: Any) -> Any:
        from portact_adapters.llama_index.tool import ActionTool

        return ActionTool(action, **kwargs)

    def action(self, tool: Any) -> BaseAction | None:
        from portact_adapters.llama_index.importer import as_action

        return as_action(tool)

    def driver(self, agent: Any) -> Driver | None:
        from portact_adapters.llama_index.driver import LlamaIndexDriver

        return LlamaIndexDriver(agent) if LlamaIndexDriver.drives(agent) else None

    def divert(self, detour: ToolInterceptor) -> AbstractContextManager[object]:
        if not _is_loaded():
            return super().divert(detour)
        from portact_adapters.llama_index.detour import divert

        return divert(detour)

    def harnesses(self) -> list[Harness]:
        from portact_adapters.llama_index.harness import LlamaIndexHarness

        return [LlamaIndexHarness()]


def _is_loaded() -> bool:
    """Many projects have a package called `workflows` of their own."""
    return "llama_index.core" in sys.modules
