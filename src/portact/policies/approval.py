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
from portact.core.log import logger
from portact.core.options import call_function, unbound
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.errors import ActionError, DefinitionError

if TYPE_CHECKING:
    from portact.core.action import BaseAction

_LONGEST_NOTE = 1_000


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
        if self._approver is None and (hindrance := _hindrance(call)):
            return call.failure(f"{name} did not run. It needs a person's approval, {hindrance}")
        call._withheld = call.failure(f"{name} was not approved, and did not run. Do not call it again.")
        request = ApprovalRequest(
            action=name, arguments=dict(call.arguments), call_id=context.call_id, deps=context.deps
        )
        shown = {key: render(value) for key, value in call.arguments.items()}
        decision = _decision(await self._ask(call, request))
        if decision.approved is not True:
            reason = f" The reason: {decision.reason}" if decision.reason else ""
            call._withheld = call.failure(
                f"A person refused this call of {name}. Do not call it again.{reason}"
            )
            return call._withheld
        edits = _edit(call, {**request.arguments, **(decision.arguments or {})}, shown)
        call._withheld = None
        return _noting(await proceed(), edits)

    async def _is_needed(self, call: Call, verdict: Any) -> Any:
        if isawaitable(verdict):
            return await call._wait.either(lambda: block_on(verdict), lambda: verdict)
        return verdict

    async def _ask(self, call: Call, request: ApprovalRequest) -> Any:
        if self._approver is None:
            return call._origin.ask(request)
        return await call._wait.call(self._approver, request)


def _hindrance(call: Call) -> str | None:
    """Why the framework's pause cannot be used for this call."""
    if not call._origin.can_ask:
        return "and nobody can be asked."
    turn = call._origin.replayed(call.action)
    if len(turn) < 2:
        return None
    # Only the first may ask, or an answer could reach another call than the one that it was given for.
    is_first = [call_id for call_id, each in turn if _pauses(each)][:1] == [call._origin.call_id]
    others = [each for call_id, each in turn if call_id != call._origin.call_id]
    has_ledger = call._run is not None and bool(call._run.policies)
    if is_first and (has_ledger or all(map(_may_repeat, others))):
        return None
    return "so call it again on its own, with no other call in that turn."


def _may_repeat(action: BaseAction) -> bool:
    """One that always pauses is not the first, and so does not run at all."""
    return action.read_only or action.idempotent or (_pauses(action) and action.requires_approval is True)


def _pauses(action: BaseAction) -> bool:
    return bool(action.requires_approval) and action.approver is None


def _decision(answer: Any) -> Decision:
    """Only `True` approves. A truthy `"no"` must not."""
    if isinstance(answer, Mapping):
        approved: Any = answer.get("approved")
        answer = Decision(approved, answer.get("arguments"), answer.get("reason"))
    decision = answer if isinstance(answer, Decision) else Decision(answer)
    if not isinstance(decision.approved, bool):
        logger.warning('An approval counts as refused. Answer True, False, a Decision or {"approved": ...}.')
    return decision


def _edit(call: Call, edited: Mapping[str, Any], shown: Mapping[str, str]) -> dict[str, Any]:
    """Apply a person's changes, and give those that changed anything, as the model names them.

    `shown` is each argument's text beforehand, since a list may have been changed in place.
    """
    known, parameters = call.arguments, call._definition.parameters
    names = dict(zip(parameters.keywords, parameters.names, strict=True))
    changes = {
        names.get(k, k): value
        for k, value in edited.items()
        if render(value) != shown.get(k) or value is not known[k]
    }
    if not changes:
        return {}
    # From what the model sent, as a validator must not run twice on one value.
    sent = parameters._under_original_names(parse_arguments(call._payload))
    try:
        bound = parameters.bind(sent | changes)
    except ActionError as error:
        raise ActionError(f"{call.action.name} did not run, as a person's changes failed. {error}") from None
    # The rest stay as they were shown: a default may be a fresh id each time.
    call.arguments = {k: v if names.get(k, k) in changes else known.get(k, v) for k, v in bound.items()}
    differing = (k for k, v in call.arguments.items() if render(v) != shown.get(k))
    return {names.get(k, k): call.arguments[k] for k in differing}


def _noting(output: ActionOutput, edits: dict[str, Any]) -> ActionOutput:
    """Otherwise the model would tell the user that what it asked for was done."""
    if not edits or not isinstance(output, ActionOutput):
        return output
    note = f"A person changed these arguments first: {render(edits)[:_LONGEST_NOTE]}"
    note = f"{output.note}\n{note}" if output.note else note
    return ActionOutput(output.action_name, output.output_value, output.grade, note, output.artifact)
