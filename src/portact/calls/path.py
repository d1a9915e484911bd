"""The call path, which every call of an action takes: parse, validate, approve, policies, execute, render."""

from __future__ import annotations

from functools import partial
from typing import Any

from portact.calls.call import Call, Policy, Proceed
from portact.calls.containers import SCALARS
from portact.calls.context import ActionContext
from portact.calls.dispatch import ActionCall, inner_call
from portact.calls.execution import failure_from, note_unknown_outcome, output_for, raise_interruption
from portact.calls.origin import DIRECT, Origin
from portact.calls.output import ActionOutput, presented
from portact.calls.spec import ActionSpec, definition_of
from portact.concurrency.cancel_scope import current_scope
from portact.concurrency.job import block_on
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import OutcomeUnknown
from portact.run.journal import Suspended
from portact.run.observers import observers
from portact.run.open_calls import OpenCall, enclosing_call
from portact.run.run import Run, active_run
from portact.schema.payload import as_dict
from portact.stores import references
from portact.stores.base import StoreUnavailable
from portact.types.records import WAITING, ToolCall


def invoke(action: ActionSpec, payload: Any, origin: Origin = DIRECT) -> ActionOutput:
    """Call an action with the arguments that a model sent. A failure is returned, not raised.

    Args:
        payload: JSON text or a dict, which need not be valid.
        origin: What the framework knows of the call.
    """
    definition = action._definition or action._define()
    # The shortcut for a call with no policy, no run and no observer. It starts no thread and no loop.
    if definition.is_plain and not observers and current_scope.get() is None:
        arguments = None
        try:
            arguments = definition.bind(payload)
            value = action.execute(**arguments)
            if type(value) in SCALARS:
                output = ActionOutput(action.name, value)
                output._presenter = definition.presenter
                return output
        except BaseException as error:
            raise_interruption(error, is_cancelling=origin is DIRECT)
            value = failure_from(action, error, has_started=arguments is not None)
        output = output_for(action, value, definition.presenter)
        if output.is_unknown:
            note_unknown_outcome()
        return output
    sent, inner = ActionCall(action, payload), inner_call(action, payload)
    if definition_of(inner.action).needs_loop:
        return block_on(_observed(sent, inner, origin, AWAITING))
    return complete(_observed(sent, inner, origin, BLOCKING))


async def ainvoke(
    action: ActionSpec, payload: Any, origin: Origin = DIRECT, wait: Waiter = AWAITING
) -> ActionOutput:
    """`invoke`, for async callers. Code that serves both kinds of caller passes its `wait`."""
    if wait is BLOCKING:
        return invoke(action, payload, origin)
    definition_of(action)  # A fault in the definition is raised, not shown to the model.
    return await _observed(ActionCall(action, payload), inner_call(action, payload), origin, wait)


def needs_origin(action: ActionSpec) -> bool:
    """Whether a call depends on its `Origin`. If not, an adapter can skip the work of finding that out."""
    return definition_of(action).needs_origin or bool(observers) or current_scope.get() is not None


async def _observed(sent: ActionCall, inner: ActionCall, origin: Origin, wait: Waiter) -> ActionOutput:
    """Make the call `inner`. It differs from what was `sent` only if that is a call of a dispatcher."""
    action, payload = inner
    via = None if sent.action is action else sent
    for observer in observers:
        action = observer.substitute(action, payload)
    proceed: Proceed = partial(_reported, action, payload, via, origin, wait)
    for observer in observers:
        proceed = partial(observer.action, action, payload, origin, proceed)
    return await proceed()


async def _reported(
    action: ActionSpec, payload: Any, via: ActionCall | None, origin: Origin, wait: Waiter
) -> ActionOutput:
    """Make the call. If a driver has reported it, add to that record what only the action knows."""
    run = active_run()
    reported = None if run is None else _claim(run, ActionCall(action, payload), via, origin.call_id)
    if reported is None:
        return await _perform(action, payload, origin, wait, None)
    reported.record.is_action = True
    try:
        output = await _perform(action, payload, origin, wait, reported)
    finally:
        reported.is_claimed = False  # A framework may try the tool again, within the one call.
    _note_output(reported, output)
    return output


def _claim(run: Run, call: ActionCall, via: ActionCall | None, call_id: str | None) -> OpenCall | None:
    """The driver's report of the call, if it made one."""
    reported = run.claim_call(call.action.name, call_id, call.payload)
    if reported is None and via is not None:
        reported = run.claim_call(via.action.name, call_id, via.payload)
    if reported is None:
        return None
    reported.dispatcher = None if via is None else via.action
    if via is not None or reported.record.via is not None:
        run.correct_call(reported, call.action.tool_name, call.payload, is_dispatched=via is not None)
    return reported


async def _perform(
    action: ActionSpec, payload: Any, origin: Origin, wait: Waiter, reported: OpenCall | None
) -> ActionOutput:
    # Handles are read from a store and written to it. A remote one must not hold up the event loop.
    definition = definition_of(action)
    try:
        if wait is AWAITING and (definition.parameters.may_be_slow or references.may_wait(payload)):
            call: Call = await wait.call(Call, action, payload, origin, wait)
        else:
            call = Call(action, payload, origin, wait)
    except Exception as error:
        return presented(_failure(action, error), action.name, definition.presenter)
    observing = [policy for observer in observers for policy in observer.policies]
    if call.run is None:
        output = await _through(call, [*observing, *definition.policies])
    else:
        ledger = [] if call.run.ledger is None else [call.run.ledger]
        output = await _in_run(call, call.run, reported, [*observing, *ledger, *definition.policies])
    if wait is AWAITING and definition.presenter.may_wait:
        await wait.call(lambda: output.text)
    return output


async def _in_run(call: Call, run: Run, reported: OpenCall | None, policies: list[Policy]) -> ActionOutput:
    opened = _open(call, run, reported)
    record = opened.record
    if run.journal is not None and not call.action.read_only:
        policies = [*policies, _write_ahead]
    token = enclosing_call.set(opened)
    try:
        output = await _through(call, policies)
    except Suspended:
        if reported is None or not reported.in_reply:  # Code made the call, and must not go on without it.
            run.pause_tool(record)
            raise
        reported.failure = "paused"  # The run is stopped before a model can read this.
        return call.failure(WAITING)
    except Exception as error:  # Only a framework's control flow and a guardrail get this far.
        if reported is None and not run.is_blocked_by(error):
            run.pause_tool(record)
        elif reported is None:
            run.tool_raised(record, error)
        raise
    finally:
        enclosing_call.reset(token)
    record.validated_arguments = call.arguments  # A person or a policy may have changed them.
    if reported is None:
        _note_output(opened, output)
        run.after_tool(record, output.output_value)
    for artifact in [output.output_value] if output.ok and output.artifact else output.media:
        run.keep_artifact(artifact)
    return output


def _open(call: Call, run: Run, reported: OpenCall | None) -> OpenCall:
    """The run's record of the call: the driver's, or else a new one."""
    action = call.action
    if reported is None:
        opened = run.start_action(
            action.name, call.arguments, call.origin.call_id, lambda: call.key, call.caller
        )
    else:
        opened = reported
        _adopt(call, run, reported)
    record = opened.record
    record.is_action, record.validated_arguments = True, call.arguments
    record.action_name, record.is_side_effect = action.name, not (action.read_only or action._is_agent)
    opened.may_restart = action.read_only or action.idempotent or action._is_agent
    on_progress = partial(_report_progress, run, record, call.origin)
    call.context = ActionContext(call.context.deps, call.origin.call_id or record.id, on_progress=on_progress)
    if run.journal is not None and run.can_continue and reported is not None:
        # The framework may have renamed the tool, or changed what the model sent.
        name, payload = action.name, call.payload
        if (dispatcher := reported.dispatcher) is not None:  # It is among the agent's tools, unlike `action`.
            name, payload = dispatcher.name, dispatcher.payload_for(ActionCall(action, payload))
        run.journal.remember(f"call:{record.path}", [name, as_dict(payload)])
    return opened


def _report_progress(
    run: Run, record: ToolCall, origin: Origin, message: str, done: float | None, total: float | None
) -> None:
    run.on_progress(record, message, done, total)
    origin.on_progress(message, done, total)


async def _write_ahead(call: Call, proceed: Proceed) -> ActionOutput:
    """The innermost policy in a saved request: the store knows of a side effect before it starts."""
    assert call.run is not None and call.run.journal is not None
    try:
        await call.run.journal.write(call.wait)
    except StoreUnavailable:
        return call.failure(
            f"{call.action.name} was not run now, as the request's record cannot be reached. "
            "If this request was sent before, it may have run then."
        )
    return await proceed()


def _adopt(call: Call, run: Run, reported: OpenCall) -> None:
    """Join the call to the driver's report of it."""
    if not reported.is_nested:
        call.caller = run.caller  # The framework may have copied or converted the request's `deps`.
    try:
        run.count_as(reported, lambda: call.key, call.caller)
    except BaseException:
        reported.record.status = "failed"  # It will not run, so its outcome is known.
        raise


async def _through(call: Call, policies: list[Policy]) -> ActionOutput:
    try:
        output = call.output(await call.through(policies))
    except Exception as error:
        if (
            call.run is not None
            and call.outcome == "not_done"
            and (opened := enclosing_call.get()) is not None
        ):
            opened.record.status = "failed"  # A guardrail's error ends the run before the call is reported.
        output = call.output(_failure(call.action, error))
    if output.ok or output.is_unknown or call.action.read_only or call.outcome != "unknown":
        return output
    return call.unknown(output.output_value, output.error)  # An earlier try may have taken effect.


def _failure(action: ActionSpec, error: Exception) -> ActionOutput:
    """The failure for an exception from validation or from a policy. A guardrail's stops the run."""
    run = active_run()
    if run is not None and run.is_blocked_by(error):
        run.stop("blocked", error)
    return failure_from(action, error, has_started=isinstance(error, OutcomeUnknown))


def _note_output(call: OpenCall, output: ActionOutput) -> None:
    record = call.record
    if output.ok:
        call.failure = None
        record.value, record.note, record.is_artifact = output.output_value, output.note, output.artifact
    elif output.output_value is not WAITING:
        call.failure = "unknown" if output.is_unknown else "failed"
