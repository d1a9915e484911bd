"""Exporting an action as an `agent_framework.FunctionTool`."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from agent_framework import Content, FunctionInvocationContext, FunctionTool
from agent_framework.exceptions import UserInputRequiredException
from pydantic import BaseModel, RootModel

from portact import BaseAction
from portact.adapter import Origin, ainvoke
from portact.adapter.runtime import active_run
from portact.adapter.schemas import tool_schema
from portact.adapter.values import as_data
from portact_adapters.agent_framework.messages import as_content

_CALL_ID = "portact_call_id"
_FIRST_KEY = re.compile(r"""\s*(?:```\w*\s*)?\{\s*["']?([\w.-]+)""")

current_call: ContextVar[FunctionInvocationContext | None] = ContextVar("portact_call", default=None)
"""The context of the call in progress, which an imported tool is given in turn."""


class _Unchecked(RootModel[Any]):
    """An input model that passes any arguments on as they are, since the action validates them."""

    def model_dump(self, **options: Any) -> Any:
        return self.root


class ActionTool(FunctionTool):
    """The tool for an action. The keywords are those of `FunctionTool`."""

    DEFAULT_EXCLUDE = FunctionTool.DEFAULT_EXCLUDE | {"declared_approval_mode"}

    def __init__(self, action: BaseAction, **options: Any) -> None:
        async def function(portact_context: FunctionInvocationContext | None, payload: Any) -> Any:
            origin = Origin() if portact_context is None else _LoopOrigin(portact_context)
            token = current_call.set(portact_context or current_call.get())
            try:
                output = await ainvoke(action, payload, origin)
            finally:
                current_call.reset(token)
            # A failure is text too: after three flagged ones in a row, the framework takes the tools away.
            properties = {"artifact": as_data(output.output_value)} if output.artifact else None
            text = Content.from_text(output.text, additional_properties=properties)
            files = [as_content(media.to_part()) for media in output.media]
            return [text, *files] if files else text

        self._get_action: Callable[[], BaseAction] = lambda: action  # A deep copy shares a closure.
        self._options = options
        self._schema = tool_schema(action)
        defaults = {"name": action.tool_name, "description": action.tool_description}
        super().__init__(func=function, input_model=_Unchecked, **{**defaults, **options})

    def __reduce__(self) -> tuple[Any, ...]:
        """Build the tool again, since its function is a closure."""
        now = {
            "name": self.name,
            "description": self.description,
            "approval_mode": self.declared_approval_mode,
        }
        return partial(type(self), **self._options | now), (self.action,)

    @property
    def action(self) -> BaseAction:
        """The action that the tool runs."""
        return self._get_action()

    @property
    def approval_mode(self) -> Any:
        """When the framework asks. That is before validation, so under the guard the action asks instead."""
        run = active_run()
        always = self.action.requires_approval is True and self.action.approver is None
        return "always_require" if always and not (run and run.reports_tools) else self.declared_approval_mode

    @approval_mode.setter
    def approval_mode(self, mode: Any) -> None:
        self.declared_approval_mode = mode

    def parameters(self) -> dict[str, Any]:
        return self._schema

    async def invoke(self, **request: Any) -> Any:
        if (context := request.get("context")) is not None:
            context.metadata[_CALL_ID] = request.get("tool_call_id")
        if isinstance(request.get("arguments"), BaseModel):
            request["arguments"] = request["arguments"].model_dump(exclude_unset=True)
        return await super().invoke(**request)

    def __call__(self, /, portact_context: Any = None, **arguments: Any) -> Any:
        """Run the action. Its arguments go on as one value, since one of them may be called `self`."""
        payload = arguments if portact_context is None else self._payload(portact_context.arguments)
        return super().__call__(portact_context, payload)

    def _payload(self, arguments: dict[str, Any]) -> Any:
        """What the model wrote. Text that is no JSON object comes as `raw`, which may be a parameter too."""
        if list(arguments) != ["raw"]:
            return arguments
        raw, names = arguments["raw"], self._schema.get("properties", {})
        if "raw" not in names:
            return "" if raw is None else raw
        first = _FIRST_KEY.match(raw) if isinstance(raw, str) else None
        return raw if first and first[1] in names else arguments


class _LoopOrigin(Origin):
    """A call from the framework's tool loop, which can pause for approval."""

    rounds_numbers = True

    def __init__(self, context: FunctionInvocationContext) -> None:
        super().__init__(context.kwargs.get("deps"), context.metadata.get(_CALL_ID))
        self._context = context
        # The loop runs a call that it asked about only if the answer was yes.
        asked_first = self.call_id is not None and context.function.approval_mode == "always_require"
        self._is_approved = asked_first or "approval_response" in context.metadata

    @property
    def can_ask(self) -> bool:
        # Only with function middleware in place does the framework tell a tool that it was approved.
        return self._is_approved or "call_id" in self._context.metadata

    def ask(self, request: Any) -> bool:
        if self._is_approved:
            return True
        context = self._context
        occurrence = context.metadata.get("function_call_occurrence_id", request.call_id)
        asked = Content.from_function_call(
            request.call_id, context.function.name, arguments=dict(context.arguments), id=occurrence
        )
        raise UserInputRequiredException([Content.from_function_approval_request(occurrence, asked)])
