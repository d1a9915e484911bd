"""What the step of an agent that calls a tool knows, and the tool is not told."""

from __future__ import annotations

from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from llama_index.core.agent.workflow import ToolCall
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from pydantic_core import from_json
from workflows.runtime.types.results import StepWorkerStateContextVar

from portact.calls.origin import Origin
from portact.concurrency.waiting import complete

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest

guarded: ContextVar[object] = ContextVar("portact_llama_index_guarded", default=None)
"""The tool that a guarded agent is calling. The guard hears its questions, not those of agents in it."""


class ToolStep:
    def __init__(self, event: ToolCall) -> None:
        self._event = event
        self._context = Context.get_step_context()

    @staticmethod
    def calling(name: str | None, arguments: dict[str, Any]) -> ToolStep | None:
        """The step in progress, if it is this very call."""
        event = getattr(StepWorkerStateContextVar.get(None), "event", None)
        if isinstance(event, ToolCall) and (event.tool_name, event.tool_kwargs) == (name, arguments):
            return ToolStep(event)
        return None

    async def payload(self) -> Any:
        """The model's own text if it is faulty. LlamaIndex completes cut-off JSON, and drops other faults."""
        for message in (await self._context.store.get("scratchpad", default=[]))[-1:]:
            for block in message.blocks:
                if (
                    isinstance(block, ToolCallBlock)
                    and self._is_mine(block)
                    and _is_faulty(block.tool_kwargs)
                ):
                    return block.tool_kwargs
        return self._event.tool_kwargs

    async def origin(self, can_ask: bool) -> Origin:
        deps = await self._context.store.get("deps", default=None)
        if can_ask:
            return _AskingOrigin(deps, self._event.tool_id, self._context)
        return Origin(deps, self._event.tool_id)

    def _is_mine(self, block: ToolCallBlock) -> bool:
        return (block.tool_call_id or "", block.tool_name) == (self._event.tool_id, self._event.tool_name)


class _AskingOrigin(Origin):
    def __init__(self, deps: Any, call_id: str, context: Context) -> None:
        super().__init__(deps, call_id)
        self._context = context

    @property
    def can_ask(self) -> bool:
        return True

    def ask(self, request: ApprovalRequest) -> Any:
        waiting = self._context.wait_for_event(
            HumanResponseEvent,
            waiter_event=InputRequiredEvent(**request.as_json()),
            waiter_id=f"approval of {request.call_id}",
            requirements={"call_id": request.call_id},
            timeout=None,
        )
        answer = complete(waiting)  # It never suspends: it raises, and the step starts again.
        # A context that has just been restored hands any answer to every call that waits.
        return answer.get("call_id") == request.call_id and answer.get("response")


def _is_faulty(arguments: Any) -> bool:
    with suppress(ValueError):
        return isinstance(arguments, str) and not isinstance(from_json(arguments), dict)
    return True
