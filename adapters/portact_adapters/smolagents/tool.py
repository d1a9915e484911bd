"""Exporting an action as a `smolagents.Tool`."""

from typing import Any

from smolagents import Tool
from smolagents.agent_types import AgentType
from smolagents.local_python_executor import BASE_PYTHON_TOOLS

from portact import ActionError, ActionOutput, BaseAction, DefinitionError
from portact.adapter import Origin, invoke
from portact.adapter.schemas import named_arguments, tool_schema
from portact.adapter.values import InlineRef, preview, render
from portact_adapters.smolagents.inputs import Inputs
from portact_adapters.smolagents.prompt import code_prompt

_FEW_ROWS = 100


class _Rows(list[Any]):
    """A long list for a model's code. Printing one that is too large gives a preview and a handle."""

    def __init__(self, output: ActionOutput) -> None:
        super().__init__(output.output_value)
        self.__portact__ = output

    def __str__(self) -> str:
        return preview(self.__portact__, list(self)) or repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _AgentOrigin(Origin):
    """The origin of a call that smolagents has parsed, from JSON or from a model's code."""

    rounds_numbers = True


class ActionTool(Tool):
    """The tool for an action. `deps` is passed to each of its calls."""

    skip_forward_signature_validation = True
    output_type = "any"

    def __init__(self, action: BaseAction, deps: Any = None) -> None:
        # Under a dunder name, which a model's code may not read: it could call `execute` unapproved.
        self.__portact__ = action, deps
        self.name = action.tool_name
        self.description = action.tool_description
        self._schema = tool_schema(action, inlined=True)
        self.inputs = Inputs(self._schema)
        self.is_initialized = True

    @property
    def action(self) -> BaseAction:
        """The action that the tool runs."""
        return self.__portact__[0]

    def __call__(self, /, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Any:
        """Run the action. `ToolCallingAgent` sets the flag, and gets text. Code gets objects and errors."""
        if not sanitize_inputs_outputs:
            return self.forward(*args, **kwargs)
        if args:  # What the model wrote did not parse as an object.
            return self._invoke(args[0]).text
        for key, value in kwargs.items():
            if isinstance(value, AgentType):
                kwargs[key] = value.to_raw()  # type: ignore[no-untyped-call]
        return self._invoke(kwargs).text

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        named = named_arguments(self.action, args, kwargs, from_model=True)
        output = self._invoke({k: InlineRef(list(v)) if type(v) is _Rows else v for k, v in named.items()})
        if not output.ok:
            raise ActionError(output.text)
        value = output.output_value
        return _Rows(output) if isinstance(value, list) and len(value) > _FEW_ROWS else value

    def _invoke(self, arguments: Any) -> ActionOutput:
        action, deps = self.__portact__
        return invoke(action, arguments, _AgentOrigin(deps))

    def to_code_prompt(self) -> str:
        if self.name in BASE_PYTHON_TOOLS:
            raise DefinitionError(
                f"Action {self.action.name!r}: CodeAgent would call its own built-in of that name instead. "
                "Rename the action with .with_options(name=...)."
            )
        return code_prompt(self.action, self.name, self.description)

    def to_tool_calling_prompt(self) -> str:
        return f"{self.name}: {self.description}\n    Takes inputs: {render(self._schema)}"

    def to_dict(self) -> dict[str, Any]:
        raise DefinitionError(
            f"Action {self.action.name!r}: smolagents saves a tool, or sends it to a remote executor, as "
            "source code, and the action is not in that. Use the local executor, or override "
            "_create_smolagent_tool."
        )
