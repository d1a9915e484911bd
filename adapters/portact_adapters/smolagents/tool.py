"""An action as a `smolagents.Tool`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from smolagents import Tool
from smolagents.agent_types import AgentType
from smolagents.local_python_executor import BASE_PYTHON_TOOLS

from portact.calls import path as call
from portact.calls.origin import DIRECT, Origin
from portact.errors import ActionError, DefinitionError
from portact.schema.inline import inline
from portact.stores.references import InlineRef
from portact.text.rendering import render
from portact_adapters.smolagents.inputs import Inputs
from portact_adapters.smolagents.prompt import code_prompt

if TYPE_CHECKING:
    from portact import ActionOutput, BaseAction

_FEW_ROWS = 100


class _Rows(list[Any]):
    """A long list for a model's code. Printing one that is too large gives a preview and a handle."""

    def __init__(self, output: ActionOutput) -> None:
        super().__init__(output.output_value)
        self.__portact__ = output._presenter

    def __str__(self) -> str:
        return self.__portact__.preview(list(self)) or repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class ActionTool(Tool):
    skip_forward_signature_validation = True
    output_type = "any"

    def __init__(self, action: BaseAction, deps: Any = None) -> None:
        # Under a dunder name, which a model's code may not read: it could call `execute` unapproved.
        self.__portact__ = action, deps
        self.name = action.tool_name
        self.description = action.description
        self._schema = inline(action._parameters.exported(), action.name)
        self.inputs = Inputs(self._schema)
        self.is_initialized = True

    @property
    def action(self) -> BaseAction:
        return self.__portact__[0]

    def __call__(self, /, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Any:
        """`ToolCallingAgent`, which alone sets the flag, gets text. Code gets objects and exceptions."""
        if not sanitize_inputs_outputs:
            return self.forward(*args, **kwargs)
        if args:  # What the model wrote did not parse as an object.
            return self._invoke(args[0]).text
        for key, value in kwargs.items():
            if isinstance(value, AgentType):
                kwargs[key] = value.to_raw()  # type: ignore[no-untyped-call]
        return self._invoke(kwargs).text

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        named = self.action._parameters.by_name(args, kwargs)
        output = self._invoke({k: InlineRef(list(v)) if type(v) is _Rows else v for k, v in named.items()})
        if not output.ok:
            raise ActionError(output.text)
        value = output.output_value
        return _Rows(output) if type(value) is list and len(value) > _FEW_ROWS else value

    def _invoke(self, arguments: Any) -> ActionOutput:
        action, deps = self.__portact__
        return call.invoke(action, arguments, DIRECT if deps is None else Origin(deps))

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
