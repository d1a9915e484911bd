"""An action as an `agent_framework.FunctionTool`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from agent_framework import Content, FunctionInvocationContext, FunctionTool
from agent_framework.exceptions import UserInputRequiredException

from portact import BaseAction
from portact.calls import path as call
from portact.calls.origin import Origin
from portact.run.run import active_run
from portact.text.rendering import as_data

if TYPE_CHECKING:
    from portact.policies import ApprovalRequest

_CONTEXT = "<context>"  # No exported parameter has such a name.
_CALL_ID = "portact_call_id"
_FIRST_KEY = re.compile(r"""\s*(?:```\w*\s*)?\{\s*["']?([\w.-]+)""")

calling: ContextVar[FunctionInvocationContext | None] = ContextVar("portact_calling", default=None)
"""The context of the call in progress, which an imported tool is given in turn."""


class ActionTool(FunctionTool):
    """The framework neither checks the arguments nor spreads them into keywords, where `self` would clash."""

    DEFAULT_EXCLUDE = FunctionTool.DEFAULT_EXCLUDE | {"action"}
    _SHALLOW_COPY_FIELDS = FunctionTool._SHALLOW_COPY_FIELDS | {"action"}

    def __init__(self, action: BaseAction, **options: Any) -> None:
        async def function(payload: Any = None, origin: Origin | None = None, /, **arguments: Any) -> Content:
            output = await call.ainvoke(action, arguments if payload is None else payload, origin or Origin())
            # A failure is text too: after three flagged ones in a row, the framework takes the tools away.
            aside = {"artifact": as_data(output.output_value)} if output.artifact else None
            return Content.from_text(output.text, additional_properties=aside)

        schema = action._parameters.exported()
        defaults = {"name": action.tool_name, "description": action.description}
        super().__init__(func=function, input_model=schema, **{**defaults, **options})
        self.action = action
        self._cached_parameters = schema  # Left to itself, it sorts the parameters by name.
        self._context_parameter_name = _CONTEXT

    @property
    def approval_mode(self) -> Any:
        """The framework asks before any validation, so under the guard the action asks instead."""
        run = active_run()
        always = self.action.requires_approval is True and self.action.approver is None
        return "always_require" if always and not (run and run.reports_tools) else self._approval_mode

    @approval_mode.setter
    def approval_mode(self, mode: Any) -> None:
        self._approval_mode = mode

    async def invoke(self, **request: Any) -> Any:
        if (context := request.get("context")) is not None:
            context.metadata[_CALL_ID] = request.get("tool_call_id")
        return await super().invoke(**request)

    def _prepare_arguments(self, arguments: Any) -> dict[str, Any]:
        return self._arguments_as_mapping(arguments) or {}

    async def _invoke_function(self, call_kwargs: Mapping[str, Any]) -> Any:
        context = call_kwargs[_CONTEXT]
        token = calling.set(context)
        try:
            return await self(self._payload(context.arguments), _LoopOrigin(context))
        finally:
            calling.reset(token)

    def _payload(self, arguments: dict[str, Any]) -> Any:
        """What is no JSON object comes as `{"raw": ...}`, and an action may have a parameter of that name."""
        if list(arguments) != ["raw"]:
            return arguments
        raw, names = arguments["raw"], self.action._parameters.names
        if "raw" not in names:
            return "" if raw is None else raw
        first = _FIRST_KEY.match(raw) if isinstance(raw, str) else None
        return raw if first and first[1] in names else arguments


class _LoopOrigin(Origin):
    def __init__(self, context: FunctionInvocationContext) -> None:
        super().__init__(context.kwargs.get("deps"), context.metadata.get(_CALL_ID))
        self._context = context

    @property
    def can_ask(self) -> bool:
        """Only with function middleware in place does the framework tell a tool that it was approved."""
        return self._is_approved() or "call_id" in self._context.metadata

    def ask(self, request: ApprovalRequest) -> bool:
        if self._is_approved():
            return True
        context = self._context
        occurrence = context.metadata.get("function_call_occurrence_id", request.call_id)
        asked = Content.from_function_call(
            request.call_id, context.function.name, arguments=dict(context.arguments), id=occurrence
        )
        raise UserInputRequiredException([Content.from_function_approval_request(occurrence, asked)])

    def _is_approved(self) -> bool:
        """The loop runs a call that it asked about only if the answer was yes."""
        asked_first = self.call_id is not None and self._context.function.approval_mode == "always_require"
        return asked_first or "approval_response" in self._context.metadata
