"""What a graph knows of a call, and its way to ask a person."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from langchain_core.runnables import ensure_config

from portact.core.context import Origin

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest


class GraphOrigin(Origin):
    def __init__(self, call_id: str | None) -> None:
        self._settings = ensure_config().get("configurable", {})
        super().__init__(getattr(self._settings.get("__pregel_runtime"), "context", None), call_id)

    @property
    def can_ask(self) -> bool:
        """With no checkpointer, a graph would pause and never resume."""
        return bool(self._settings.get("__pregel_checkpointer"))

    def ask(self, request: ApprovalRequest) -> Any:
        from langgraph.types import interrupt

        return interrupt(request.as_json())
