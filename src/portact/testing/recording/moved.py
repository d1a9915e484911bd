"""The classes of portact that have moved. A recording names a class by the module that it was in."""

from __future__ import annotations

from typing import Any

_MOVED = {
    "portact_adapters.agent_framework.detour:SavedContent": (
        "portact_adapters.agent_framework.recording:SavedContent"
    ),
    "portact.agents.provider:Completion": "portact.models.provider:Completion",
    "portact.agents.provider:RequestedCall": "portact.models.provider:RequestedCall",
    "portact.agents.result:Attempt": "portact.types.results:Attempt",
    "portact.agents.result:RunResult": "portact.types.results:RunResult",
    "portact.agents.result:RunSoFar": "portact.types.results:RunSoFar",
    "portact.core.call:Raised": "portact.calls.output:ActionOutput",
    "portact.core.call:Settled": "portact.calls.output:ActionOutput",
    "portact.core.imported:ApprovalWanted": "portact.tools.imported:ApprovalNeeded",
    "portact.core.imported:Rejected": "portact.tools.imported:ArgumentsRejected",
    "portact.core.imported:Unavailable": "portact.tools.imported:ToolUnavailable",
    "portact.core.metering:AskedCall": "portact.types.replies:AskedCall",
    "portact.core.metering:Reply": "portact.types.replies:Reply",
    "portact.core.output:ActionOutput": "portact.calls.output:ActionOutput",
    "portact.core.output:FailureText": "portact.types.records:FailureText",
    "portact.core.records:Step": "portact.types.records:Step",
    "portact.core.records:ToolCall": "portact.types.records:ToolCall",
    "portact.core.records:Usage": "portact.types.records:Usage",
    "portact.policies.approval:ApprovalRequest": "portact.calls.origin:ApprovalRequest",
    "portact_actions.sql.watch:Stopped": "portact_actions.sql.cancellation:Stopped",
    "portact_adapters.google_adk.detour:Steered": "portact_adapters.google_adk.recording:ResultWithActions",
}


def with_current_class_name(saved: dict[str, Any]) -> dict[str, Any]:
    """A JSON object from a recording, with today's name for the class that it holds, if that has moved."""
    name = saved.get("$class")
    return saved | {"$class": _MOVED[name]} if isinstance(name, str) and name in _MOVED else saved
