"""What a graph knows of a call, and its way to ask a person."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.runnables.config import var_child_runnable_config

from portact.calls.origin import Origin

if TYPE_CHECKING:
    from portact import BaseAction
    from portact.policies import ApprovalRequest


class GraphOrigin(Origin):
    def __init__(self, call_id: str | None) -> None:
        self._config = var_child_runnable_config.get() or {}
        self._settings = self._config.get("configurable", {})
        super().__init__(getattr(self._settings.get("__pregel_runtime"), "context", None), call_id)

    @property
    def can_ask(self) -> bool:
        """With no checkpointer, a graph would pause and never resume."""
        return bool(self._settings.get("__pregel_checkpointer"))

    def ask(self, request: ApprovalRequest) -> Any:
        from langgraph.types import interrupt

        return _translated(interrupt(request.as_json()))

    def replayed(self, action: BaseAction) -> list[tuple[str | None, BaseAction]]:
        """The prebuilt agents send each call to a task of its own. A node on an edge gets the whole turn.

        Such a node starts again after a pause, and hands out the answers in the order that its threads ask.
        """
        if "__pregel_pull" not in self._config.get("metadata", {}).get("langgraph_path", ()):
            return []
        task = self._settings["__pregel_call"].args[0]()
        tools = getattr(task.proc.steps[0], "tools_by_name", {})
        actions = {name: tool.action for name, tool in tools.items() if hasattr(tool, "action")}
        actions.setdefault(action.tool_name, action)
        return [(call["id"], actions[call["name"]]) for call in _turn(task.input) if call["name"] in actions]


def _translated(answer: Any) -> Any:
    """An application may answer as it does LangChain's `HumanInTheLoopMiddleware`."""
    match answer:
        case {"decisions": [decision]}:
            return _translated(decision)
        case {"type": "approve"}:
            return True
        case {"type": "edit", "edited_action": {"args": arguments}}:
            return {"approved": True, "arguments": arguments}
        case {"type": "reject" | "respond"}:
            return {"approved": False, "reason": answer.get("message")}
    return answer


def _turn(state: Any) -> list[ToolCall]:
    channels = [state] if isinstance(state, list) else dict(getattr(state, "__dict__", state)).values()
    lasts = [channel[-1] for channel in channels if isinstance(channel, list) and channel]
    return [call for last in lasts if isinstance(last, AIMessage) for call in last.tool_calls]
