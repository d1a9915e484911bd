"""An action as a LlamaIndex `FunctionTool`."""

from __future__ import annotations

from typing import Any

from llama_index.core.llms import TextBlock
from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput

from portact import ActionOutput, BaseAction
from portact.adapter.schemas import named_arguments, schema_model
from portact.calls import path as call
from portact.calls.origin import DIRECT
from portact.text.rendering import as_data
from portact_adapters.llama_index.step import ToolStep, guarded


class WholeSchema(ToolMetadata):
    """The stock class drops most keywords at the root of a schema."""

    def get_parameters_dict(self) -> dict[str, Any]:
        return self.fn_schema.model_json_schema() if self.fn_schema else super().get_parameters_dict()


class ActionTool(FunctionTool):
    """
    Args:
        waits_for_human: Ask for approval by an `InputRequiredEvent`, which the caller must answer. A guard
            always does. Otherwise a run that nobody listens to would hang, so the call is refused.
        fields: Those of `ToolMetadata`, such as `return_direct`.
    """

    def __init__(self, action: BaseAction, *, waits_for_human: bool = False, **fields: Any) -> None:
        schema = action._parameters.exported()
        self.action = action
        self._waits_for_human = waits_for_human
        defaults = {
            "name": action.tool_name,
            "description": action.description,
            "fn_schema": schema_model(schema),
        }
        super().__init__(self.call, WholeSchema(**{**defaults, **fields}), self.acall)

    def __call__(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.call(*args, **kwargs)

    def call(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        arguments = named_arguments(self.action, args, kwargs)
        return self._reply(call.invoke(self.action, arguments), arguments)

    async def acall(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        arguments = named_arguments(self.action, args, kwargs)
        payload, origin = arguments, DIRECT
        if step := ToolStep.calling(self.metadata.name, arguments):
            payload = await step.payload()
            if call.needs_origin(self.action):
                origin = await step.origin(can_ask=self._waits_for_human or guarded.get() is self)
        return self._reply(await call.ainvoke(self.action, payload, origin), arguments)

    def _reply(self, output: ActionOutput, arguments: dict[str, Any]) -> ToolOutput:
        return ToolOutput(
            tool_name=self.metadata.get_name(),
            blocks=[TextBlock(text=output.text)],
            raw_input={"args": (), "kwargs": arguments},
            raw_output=as_data(output.output_value) if output.artifact else output.output_value,
            is_error=not output.ok,
        )
