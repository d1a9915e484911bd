"""The `requires_approval` and `approver` options: a person decides whether a call runs.

The action's approver is asked if it has one. Otherwise a guard with a store pauses the run, or else the
framework does. With none of these, the call is refused. An answer holds for one call, with the
arguments that were shown.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from portact.calls.arguments.parameters import Parameters
from portact.calls.call import Call, Proceed
from portact.calls.dispatch import actions_behind, inner_call
from portact.calls.origin import ApprovalRequest, Origin, SavedAnswer
from portact.calls.output import ActionOutput, with_note
from portact.calls.spec import ActionSpec, parameters_of
from portact.concurrency.job import block_on
from portact.concurrency.waiting import AWAITING
from portact.errors import ActionError, DefinitionError
from portact.frameworks import is_pause
from portact.log import logger
from portact.policies.option_functions import call_function, option_value
from portact.policies.shown import (
    ShownCall,
    note_pause,
    restore_from_json,
    shown_calls,
    take_question,
    waiting_question,
)
from portact.run.journal import SavedApproval, Suspended
from portact.run.open_calls import enclosing_call
from portact.run.run import active_run
from portact.text.rendering import render

_LONGEST_NOTE = 1_000


@dataclass(frozen=True)
class Decision:
    """A person's answer that says more than `True` or `False`. A dict of these fields does as well.

    Attributes:
        arguments: Arguments to change. They are validated again.
        reason: Why the call is refused. The model reads it.
    """

    approved: bool
    arguments: Mapping[str, Any] | None = None
    reason: str | None = None


class Approval:
    """Asks about each call that needs approval, and runs it only if the answer is yes."""

    def __init__(self, action: ActionSpec, parameters: Parameters) -> None:
        self._predicate = None
        if action.requires_approval is not True:
            self._predicate = call_function(action, "requires_approval", parameters)
        self._approver = option_value(action, "approver")
        if self._approver is not None and not callable(self._approver):
            raise DefinitionError(f"approver is {self._approver!r}. Give a function of an ApprovalRequest.")

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        name = call.action.name
        opened = enclosing_call.get() if call.run is not None and self._approver is None else None
        if opened is not None and opened.may_pause:
            return await self._ask_through_store(call, proceed, opened.record.path)
        waiting = waiting_question(call) if self._approver is None else None
        if waiting is not None:  # The person's answer counts, whatever the predicate would say by now.
            call.restore(waiting.arguments)
        elif not await self.is_needed(call):
            return await proceed()
        if self._approver is None and (reason := _why_cannot_pause(call)):
            return call.failure(f"{name} did not run. It needs a person's approval, {reason}")
        call.refusal = _not_approved(call)
        if self._approver is None:
            return await _ask_through_pause(call, proceed, is_shown=waiting is not None)
        request, shown = request_for(call), _as_text(call)
        answer = await call.wait.call(self._approver, request)
        return await _follow(call, proceed, _as_decision(answer), request, shown)

    async def _ask_through_store(self, call: Call, proceed: Proceed, path: str) -> ActionOutput:
        """Follow the decision that the run was resumed with. With none, ask, and suspend the call."""
        assert call.run is not None and call.run.journal is not None
        journal, name = call.run.journal, call.action.name
        caller = f"{journal.label_of(call.caller)}:{call.scope!r}"
        answered = journal.take_answer(path, caller, call.key)
        if answered is not None:
            question = {"action": answered.tool, "arguments": answered.arguments}
            if not restore_from_json(call, SavedAnswer(question, answered.decision)):
                answered = None
        if answered is None and not await self.is_needed(call):
            return await proceed()
        call.refusal = _not_approved(call)
        request = request_for(call)
        if answered is not None:
            return await _follow(call, proceed, _as_decision(answered.decision), request, _as_text(call))
        shown = request.as_json()["arguments"]
        journal.ask(SavedApproval(request.call_id, name, shown, path=path, caller=caller, key=call.key))
        raise Suspended

    async def is_needed(self, call: Call) -> bool:
        """Whether this call needs approval. The predicate may be async."""
        if self._predicate is None:
            return True
        verdict = self._predicate(call)
        if isawaitable(verdict):
            return bool(await call.wait.either(lambda: block_on(verdict), lambda: verdict))
        return bool(verdict)


async def _ask_through_pause(call: Call, proceed: Proceed, *, is_shown: bool) -> ActionOutput:
    """Take the answer from the framework, and follow it only if it was given for this call."""
    await call.origin.before_asking()
    try:
        answer = call.origin.ask(request_for(call))
        while isinstance(answer, SavedAnswer) and not restore_from_json(call, answer):
            answer = call.origin.ask(request_for(call))
    except BaseException:
        if not is_shown:
            note_pause(call)
        raise
    question, is_first = take_question(call)
    if isinstance(answer, SavedAnswer):
        if answer.result is not None:
            return _without_running(call, answer.result)
        decision = _as_decision(answer.answer)
    else:
        decision = _as_decision(answer)
        if question is not None and is_first:
            call.restore(question.arguments)
        elif decision.approved is True and shown_calls(call):  # With none, the framework itself asked.
            return _without_running(call, _answer_misplaced(call, question))
    try:
        output = await _follow(call, proceed, decision, request_for(call), _as_text(call))
    except Exception as error:
        if question is not None and is_pause(error):  # The action paused, and will need the answer again.
            question.is_used = False
        raise
    output = call.output(output)
    if question is not None and output.ok:
        question.result = output.output_value
    return output


def _answer_misplaced(call: Call, question: ShownCall | None) -> ActionOutput:
    """The output for a yes that was given for other arguments, or that an equal call has already taken."""
    name = call.action.name
    if question is not None and question.result is not None:
        note = f"This is the result of the call that a person approved. {name} did not run again."
        return with_note(call.output(question.result), note)
    return call.failure(f"{name} did not run, as the approval was for another call. Call it again to ask.")


def _not_approved(call: Call) -> ActionOutput:
    return call.failure(f"{call.action.name} was not approved, and did not run. Do not call it again.")


def _without_running(call: Call, output: ActionOutput) -> ActionOutput:
    """`output`, which a fallback that makes the same call is given as well."""
    call.refusal = call.output(output)
    return call.refusal


async def _follow(
    call: Call, proceed: Proceed, decision: Decision, request: ApprovalRequest, shown: Mapping[str, str]
) -> ActionOutput:
    """Refuse the call, or run it with the person's changes."""
    if decision.approved is not True:
        reason = f" The reason: {decision.reason}" if decision.reason else ""
        message = f"A person refused this call of {call.action.name}. Do not call it again.{reason}"
        return _without_running(call, call.failure(message))
    edits = _apply_edits(call, {**request.arguments, **(decision.arguments or {})}, shown)
    call.refusal = None
    output = await proceed()
    if not edits:
        return output
    # Otherwise the model would tell the user that what it asked for was done.
    note = f"A person changed these arguments first: {render(edits)[:_LONGEST_NOTE]}"
    return with_note(call.output(output), note)


def _as_text(call: Call) -> dict[str, str]:
    return {key: render(value) for key, value in call.arguments.items()}


def request_for(call: Call) -> ApprovalRequest:
    """What a person is shown of `call`."""
    context = call.context
    return ApprovalRequest(
        action=call.action.name, arguments=dict(call.arguments), call_id=context.call_id, deps=context.deps
    )


async def needs_approval(action: ActionSpec, payload: Any, origin: Origin) -> bool:
    """Whether a call would need approval, for a framework that can pause only before a tool starts.

    The action does not run. Nobody is asked about a call whose arguments or predicate fail: the real call
    reports that failure. Under a guard with a store the answer is no, as the call itself then pauses.
    """
    if (run := active_run()) is not None and run.may_pause:
        return False
    action, payload = inner_call(action, payload)
    if not _pauses(action):
        return False
    with suppress(Exception):
        call = Call(action, payload, origin, AWAITING)
        return await Approval(action, parameters_of(action)).is_needed(call)
    return False


def may_pause(action: ActionSpec) -> bool:
    """Whether any call of the action, or of one behind `call_tool`, may need the framework's pause."""
    return any(map(_pauses, actions_behind(action)))


def _why_cannot_pause(call: Call) -> str | None:
    """The end of a sentence that tells the model why the framework's pause cannot be used for this call."""
    if not call.origin.can_ask:
        return "and nobody can be asked."
    turn = call.origin.replayed(call.action)
    if len(turn) < 2:
        return None
    # Only the first may ask, or an answer could reach another call than the one that it was given for.
    asking = [call_id for call_id, action in turn if _pauses(action)]
    others = [action for call_id, action in turn if call_id != call.origin.call_id]
    has_ledger = call.run is not None and call.run.ledger is not None
    if asking[:1] == [call.origin.call_id] and (has_ledger or all(map(_may_repeat, others))):
        return None
    return "so call it again on its own, with no other call in that turn."


def _may_repeat(action: ActionSpec) -> bool:
    """Whether starting the turn again does no harm. An action that always pauses has not run at all."""
    return action.read_only or action.idempotent or (_pauses(action) and action.requires_approval is True)


def _pauses(action: ActionSpec) -> bool:
    return bool(action.requires_approval) and action.approver is None


def _as_decision(answer: Any) -> Decision:
    """Only `True` approves. A truthy `"no"` must not."""
    if isinstance(answer, Mapping):
        approved: Any = answer.get("approved")
        answer = Decision(approved, answer.get("arguments"), answer.get("reason"))
    decision = answer if isinstance(answer, Decision) else Decision(answer)
    if not isinstance(decision.approved, bool):
        logger.warning('An approval counts as refused. Answer True, False, a Decision or {"approved": ...}.')
    return decision


def _apply_edits(call: Call, answered: Mapping[str, Any], shown: Mapping[str, str]) -> dict[str, Any]:
    """Apply a person's changes, and return those that changed anything, as the model names them.

    Args:
        shown: Each argument's text beforehand, since the person may have changed a list in place.
    """
    changes = {
        key: value
        for key, value in answered.items()
        if render(value) != shown.get(key) or value is not call.arguments[key]
    }
    if not changes:
        return {}
    try:
        call.edit(changes)
    except ActionError as error:
        raise ActionError(f"{call.action.name} did not run, as a person's changes failed. {error}") from None
    parameters = parameters_of(call.action)
    names = parameters.name_by_keyword
    return {
        names.get(key, key): value for key, value in call.arguments.items() if render(value) != shown.get(key)
    }
