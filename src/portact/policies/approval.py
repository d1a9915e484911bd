"""`requires_approval`: ask the approver, or else the framework's own pause. With neither, refuse."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from portact.core.arguments.parameters import Parameters
from portact.core.arguments.parse import parse_arguments
from portact.core.call import Call, Proceed
from portact.core.job import block_on
from portact.core.options import call_function, unbound
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.errors import DefinitionError

if TYPE_CHECKING:
    from portact.core.action import BaseAction


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A call that waits for a person. Its arguments are valid, and are what the action will get."""

    action: str
    arguments: dict[str, Any]
    call_id: str
    deps: Any = field(default=None, repr=False)

    def as_json(self) -> dict[str, Any]:
        """The request as plain data, without `deps`."""
        arguments = json.loads(render(self.arguments))
        return {"action": self.action, "arguments": arguments, "call_id": self.call_id}


@dataclass(frozen=True)
class Decision:
    """An answer that says more than `True` or `False`. A dict of these fields does as well.

    Attributes:
        arguments: Arguments to change. They are validated again.
        reason: Why the call is refused. The model reads it.
    """

    approved: bool
    arguments: Mapping[str, Any] | None = None
    reason: str | None = None


class Approval:
    def __init__(self, action: BaseAction, parameters: Parameters) -> None:
        self._needed = None
        if action.requires_approval is not True:
            self._needed = call_function(
                action, "requires_approval", parameters.keywords, parameters.contexts
            )
        self._approver = unbound(action, "approver")
        if self._approver is not None and not callable(self._approver):
            raise DefinitionError(f"approver is {self._approver!r}. Give a function of an ApprovalRequest.")

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        name, context = call.action.name, call.context
        if self._needed is not None and not await self._is_needed(call, self._needed(call)):
            return await proceed()
        if self._approver is None and not call._origin.can_ask:
            return call.failure(f"{name} needs a person's approval, and nobody can be asked. It did not run.")
        call._withheld = call.failure(f"{name} was not approved, and did not run. Do not call it again.")
        request = ApprovalRequest(
            action=name, arguments=dict(call.arguments), call_id=context.call_id, deps=context.deps
        )
        decision = _decision(await self._ask(call, request))
        if decision.approved is not True:
            reason = f" The reason: {decision.reason}" if decision.reason else ""
            call._withheld = call.failure(
                f"A person refused this call of {name}. Do not call it again.{reason}"
            )
            return call._withheld
        _edit(call, {**request.arguments, **(decision.arguments or {})})
        call._withheld = None
        return await proceed()

    async def _is_needed(self, call: Call, verdict: Any) -> Any:
        if isawaitable(verdict):
            return await call._wait.either(lambda: block_on(verdict), lambda: verdict)
        return verdict

    async def _ask(self, call: Call, request: ApprovalRequest) -> Any:
        if self._approver is None:
            return call._origin.ask(request)
        return await call._wait.call(self._approver, request)


def _decision(answer: Any) -> Decision:
    """Only `True` approves. A truthy `"no"` must not."""
    if isinstance(answer, Mapping):
        return Decision(answer.get("approved", False), answer.get("arguments"), answer.get("reason"))
    return answer if isinstance(answer, Decision) else Decision(answer)


def _edit(call: Call, edited: Mapping[str, Any]) -> None:
    """Start again from what the model sent, as a validator must not run twice on one value."""
    known = call.arguments
    if changes := {
        key: value for key, value in edited.items() if key not in known or value is not known[key]
    }:
        call.arguments = call._definition.bind({**parse_arguments(call._payload), **changes})
