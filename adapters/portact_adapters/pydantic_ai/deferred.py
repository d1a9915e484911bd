"""Pydantic AI's own pause, `DeferredToolRequests`, as approvals and as plain data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, ModelRequestNode, ToolApproved, ToolDenied
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessagesTypeAdapter

from portact.adapter import PendingApproval
from portact.adapter.values import as_dict
from portact.policies import Decision

_REFUSED = "A person refused this call. Do not call it again."


class Deferred(Exception):
    """Ends a run that waits for deferred calls."""

    def __init__(self, requests: DeferredToolRequests, messages: list[Any]) -> None:
        self.requests, self.messages = requests, messages


class PauseOnDeferral(AbstractCapability[Any]):
    """Lets an agent pause that lacks `DeferredToolRequests` among its output types.

    An agent with output validators cannot be given that type for one run. So the deferred calls get stand-in
    results, which lets the turn's other results be gathered, and the run ends before a model reads them.
    """

    _requests: DeferredToolRequests | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def handle_deferred_tool_calls(self, ctx: Any, *, requests: Any) -> DeferredToolResults:
        self._requests = requests
        return DeferredToolResults(
            approvals={call.tool_call_id: False for call in requests.approvals},
            calls={call.tool_call_id: "" for call in requests.calls},
        )

    async def before_node_run(self, ctx: Any, *, node: Any) -> Any:
        if self._requests is None or not isinstance(node, ModelRequestNode):
            return node
        waiting = {call.tool_call_id for call in (*self._requests.approvals, *self._requests.calls)}
        parts = [part for part in node.request.parts if getattr(part, "tool_call_id", None) not in waiting]
        results = [replace(node.request, parts=parts)] if parts else []
        raise Deferred(self._requests, [*ctx.messages, *results])


def save(requests: DeferredToolRequests, messages: list[Any]) -> tuple[Any, list[PendingApproval]]:
    """The pause as JSON data, and a question for each call that waits for an approval or for its result."""
    questions = []
    for call in (*requests.approvals, *requests.calls):
        shown = requests.metadata.get(call.tool_call_id, {})
        is_from_action = shown.keys() == {"action", "arguments", "call_id"}
        arguments = shown["arguments"] if is_from_action else as_dict(call.args)
        questions.append(PendingApproval(call.tool_call_id, call.tool_name, arguments))
    state = {
        "messages": ModelMessagesTypeAdapter.dump_json(messages).decode(),
        "approvals": {each.id: each.arguments for each in questions[: len(requests.approvals)]},
    }
    return state, questions


def load(state: Any, answers: Mapping[str, Any]) -> tuple[list[Any], DeferredToolResults]:
    """The messages in what `save` gave, and the answers as Pydantic AI takes them."""
    results = DeferredToolResults()
    for call_id, answer in answers.items():
        if call_id in state["approvals"]:
            results.approvals[call_id] = _approval(state["approvals"][call_id], answer)
        elif isinstance(answer, Decision):
            results.calls[call_id] = answer.approved or ToolFailed(_refusal(answer.reason))
        else:
            results.calls[call_id] = answer
    return ModelMessagesTypeAdapter.validate_json(state["messages"]), results


def _approval(shown: dict[str, Any], answer: Any) -> ToolApproved | ToolDenied:
    if not isinstance(answer, Decision):
        return ToolDenied(_refusal(answer))
    if not answer.approved:
        return ToolDenied(_refusal(answer.reason))
    return ToolApproved(override_args={**shown, **answer.arguments} if answer.arguments else None)


def _refusal(reason: Any) -> str:
    return f"{_REFUSED} The reason: {reason}" if reason else _REFUSED
