"""An action as a LlamaIndex `FunctionTool`."""

from asyncio import get_running_loop
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import ToolCall
from llama_index.core.base.llms.types import TextBlock, ToolCallBlock
from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from llama_index.core.workflow import Context, Event, HumanResponseEvent, InputRequiredEvent
from pydantic_core import from_json
from workflows.runtime.types.results import StepWorkerStateContextVar

from portact import ActionOutput, BaseAction
from portact.adapter import Origin, ainvoke, invoke
from portact.adapter.runtime import complete
from portact.adapter.schemas import named_arguments, schema_model, tool_schema
from portact.adapter.values import as_data, as_dict
from portact.policies import ApprovalRequest
from portact_adapters.llama_index.messages import media_block

HANDOFF = "handoff"

guarded_tool: ContextVar[object] = ContextVar("portact_llama_index_guarded", default=None)
"""The tool that a guarded agent is calling. The guard hears its questions, not those of agents inside it."""


class WholeSchema(ToolMetadata):
    """Metadata that gives the whole schema. The stock class drops most keywords at its root."""

    def get_parameters_dict(self) -> dict[str, Any]:
        return self.fn_schema.model_json_schema() if self.fn_schema else super().get_parameters_dict()


class ActionTool(FunctionTool):
    """The LlamaIndex tool for an action.

    Args:
        waits_for_human: Ask for approval by an `InputRequiredEvent`, which the caller must answer. A guard
            always does. Otherwise a run that nobody listens to would hang, so the call is refused.
        fields: Those of `ToolMetadata`, such as `return_direct`.
    """

    def __init__(self, action: BaseAction, *, waits_for_human: bool = False, **fields: Any) -> None:
        self.action, self._waits_for_human = action, waits_for_human
        self._fields = fields
        schema = schema_model(tool_schema(action))
        defaults: dict[str, Any] = {
            "name": action.tool_name,
            "description": action.tool_description,
            "fn_schema": schema,
        }
        super().__init__(self.call, WholeSchema(**{**defaults, **fields}), self.acall)

    def __reduce__(self) -> tuple[Any, ...]:
        """Build the tool again. LlamaIndex wraps its methods in proxies that cannot be copied."""
        fields = {name: getattr(self.metadata, name) for name in ("name", "description", "return_direct")}
        build = partial(type(self), waits_for_human=self._waits_for_human, **self._fields | fields)
        return build, (self.action,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.call(*args, **kwargs)

    def call(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        arguments = named_arguments(self.action, args, kwargs)
        return self._output(invoke(self.action, arguments), arguments)

    async def acall(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        arguments = named_arguments(self.action, args, kwargs)
        if (call := current_call(self.metadata.name, arguments)) is None:
            return self._output(await ainvoke(self.action, arguments), arguments)
        store = Context.get_step_context().store
        can_ask = self._waits_for_human or guarded_tool.get() is self
        origin_class = _AskingOrigin if can_ask else _WorkflowOrigin
        origin = origin_class(await store.get("deps", default=None), call.tool_id)
        written = _written(call, await store.get("scratchpad", default=[]))
        origin.arguments_text = written if isinstance(written, str) else None
        # LlamaIndex completes or drops faulty JSON.
        payload = written if written is not None and _is_faulty(written) else call.tool_kwargs
        return self._output(await ainvoke(self.action, payload, origin), arguments)

    def _output(self, output: ActionOutput, arguments: dict[str, Any]) -> ToolOutput:
        return ToolOutput(
            tool_name=self.metadata.get_name(),
            blocks=[TextBlock(text=output.text), *map(media_block, output.media)],
            raw_input={"args": (), "kwargs": arguments},
            raw_output=as_data(output.output_value) if output.artifact else output.output_value,
            is_error=not output.ok,
        )


class ProgressEvent(Event):
    """An action's progress, in the workflow's stream of events."""

    call_id: str | None
    message: str
    done: float | None
    total: float | None


class _WorkflowOrigin(Origin):
    """The origin of a call in a workflow."""

    rounds_numbers = True

    def __init__(self, deps: Any, call_id: str) -> None:
        super().__init__(deps, call_id)
        self._write = Context.get_step_context().write_event_to_stream
        self._loop, self._step_variables = get_running_loop(), copy_context()

    def on_progress(self, message: str, done: float | None, total: float | None) -> None:
        event = ProgressEvent(call_id=self.call_id, message=message, done=done, total=total)
        with suppress(RuntimeError):  # An action in a thread may outlive the loop.
            self._loop.call_soon_threadsafe(self._write, event, context=self._step_variables)


class _AskingOrigin(_WorkflowOrigin):
    """The origin of a call in a workflow whose events someone answers."""

    can_ask = True

    def ask(self, request: ApprovalRequest) -> Any:
        waiting = Context.get_step_context().wait_for_event(
            HumanResponseEvent,
            waiter_event=InputRequiredEvent(**request.as_json()),
            waiter_id=f"approval of {request.call_id}",
            requirements={"call_id": request.call_id},
            timeout=None,
        )
        answer = complete(waiting)  # It never suspends: it raises, and the step starts again.
        # A context that has just been restored hands any answer to every call that waits.
        return answer.get("call_id") == request.call_id and answer.get("response")


def current_call(name: str | None, arguments: dict[str, Any]) -> ToolCall | None:
    """The event of the workflow step in progress, if it is this call. A tool is not told the call's id."""
    event = getattr(StepWorkerStateContextVar.get(None), "event", None)
    if isinstance(event, ToolCall) and (event.tool_name, event.tool_kwargs) == (name, arguments):
        return event
    return None


def _written(call: ToolCall, scratchpad: list[Any]) -> Any:
    """The arguments as the model's reply holds them, which is mostly text. `None` if it is not at hand."""
    blocks = scratchpad[-1].blocks if scratchpad else []
    for block in (each for each in blocks if isinstance(each, ToolCallBlock)):
        is_this_call = (block.tool_call_id or "", block.tool_name) == (call.tool_id, call.tool_name)
        if is_this_call and (_is_faulty(block.tool_kwargs) or as_dict(block.tool_kwargs) == call.tool_kwargs):
            return block.tool_kwargs
    return None


def _is_faulty(arguments: Any) -> bool:
    with suppress(ValueError):
        return isinstance(arguments, str) and not isinstance(from_json(arguments), dict)
    return True
