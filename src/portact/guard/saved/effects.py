"""The ledger's entries as plain data, and answering a call from what an earlier worker recorded."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from typing import Any

from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput, FailedOutput, fields_of, with_note
from portact.policies.stored_outputs import StoredOutputs
from portact.run.journal import UNCERTAIN_CALLER
from portact.run.open_calls import enclosing_call
from portact.run.run import Run
from portact.run.state import Effect
from portact.stores.base import StoreUnavailable
from portact.stores.codec import LenientCodec, is_plain_data
from portact.stores.keys import short_hash


def new_effect(call: Call, keys: list[str]) -> Effect:
    """The ledger's entry for a call that is about to start."""
    effect = Effect(action=call.action.name, keys=keys, is_read=call.action.read_only)
    opened = enclosing_call.get()
    if opened is not None and keys:  # The ledger's key may spell out a scope, which a record must not show.
        opened.record.effect_key = short_hash(keys[0], 32)
    if call.run is not None and call.run.journal is not None and opened is not None:
        effect.path, effect.caller = opened.record.path, call.run.journal.label_of(call.caller)
    return effect


def note_end(effect: Effect, call: Call) -> None:
    """Fill in how the call ended. Another thread may be saving the entry, so `has_ended` is set last."""
    if (result := call.result) is not None:
        effect.output = _copied_fields(result) if effect.path else fields_of(result)
        effect.is_exact = not effect.path or is_plain_data(result.output_value)
    effect.outcome = "not_done" if call.action.read_only and result is None else call.outcome
    effect.has_ended = True


async def write_outcome(call: Call) -> None:
    """Save how a side effect ended. If that fails, the store goes on saying that its outcome is unknown."""
    if call.run is not None and call.run.journal is not None and call.has_started:
        with suppress(StoreUnavailable):
            await call.run.journal.write(call.wait)


def recorded_output(call: Call, effect: Effect) -> ActionOutput | None:
    """What `call` gets in place of running, if an earlier worker has made it."""
    if call.run is None or call.run.journal is None:
        return None
    earlier = call.run.journal.earlier_effect(effect, by_code=not call.run.reports_tools)
    if earlier is None:
        return None
    action, name = call.action, call.action.name
    if earlier.is_read and (earlier.output is None or not earlier.is_exact or effect.caller):
        return None
    if earlier.output is None and (action.idempotent or action._is_agent):
        return None
    mark_as_repeat()
    if earlier.output is None:
        return call.unknown(f"{name} was interrupted")
    if effect.caller == UNCERTAIN_CALLER:
        return call.unknown(f"{name} was called before, perhaps for this caller")
    output = call.output(ActionOutput(**earlier.output | {"output_value": _value(call, earlier)}))
    if earlier.path == effect.path:
        return output
    return with_note(output, f"{name} had run earlier in this request, and did not run again.")


async def with_same_failure(call: Call, proceed: Proceed) -> ActionOutput:
    """Make a call for code that may start again. If it failed for an earlier worker, it fails as it did then.

    The code may have done something else instead, such as paying another way, and must not now do both.
    """
    assert call.run is not None and call.run.journal is not None
    journal, opened = call.run.journal, enclosing_call.get()
    assert opened is not None
    memo = f"failed:{opened.record.path}"
    if (failure := journal.recall(memo)) is not None:
        mark_as_repeat()
        return call.output(FailedOutput(call.action.name, deepcopy(failure["output_value"]), failure["note"]))
    output = call.output(await proceed())
    had_no_effect = call.action.read_only or call.outcome == "not_done"
    if not output.ok and not output.is_unknown and had_no_effect and call.refusal is None:
        journal.remember(memo, _copied_fields(output))
    return output


def keeps_reads(run: Run) -> bool:
    """Whether reads are saved. Code that starts again must read the same, to ask for the same effects."""
    opened = enclosing_call.get()
    is_continued = run.can_continue and opened is not None and opened.record.depth == run.depth
    return run.journal is not None and not is_continued


async def saved_read(call: Call, proceed: Proceed) -> ActionOutput:
    """Make a read-only call and keep its result, or give the result that an earlier worker kept."""
    assert call.run is not None
    effect = new_effect(call, [])
    if (recorded := recorded_output(call, effect)) is not None:
        return recorded
    output = call.output(await proceed())
    if output.ok and is_plain_data(output.output_value):
        effect.outcome, effect.output, effect.has_ended = "done", _copied_fields(output), True
        call.run.keep_effect(effect)
    return output


def mark_as_repeat() -> None:
    """Note on the record of the call in progress that its action did not run again."""
    if (opened := enclosing_call.get()) is not None:
        opened.record.is_repeat = True


def _copied_fields(output: ActionOutput) -> dict[str, Any]:
    """The output's fields as they are now. Its caller may change the value before it is saved."""
    value, codec = output.output_value, LenientCodec()
    with suppress(RecursionError):
        value = deepcopy(value) if is_plain_data(value) else codec.from_data(codec.to_data(value))
    return fields_of(output) | {"output_value": value}


def _value(call: Call, earlier: Effect) -> Any:
    """The recorded value. One that was saved as JSON is rebuilt, if the return annotation says how."""
    assert earlier.output is not None
    value = deepcopy(earlier.output["output_value"])
    return value if earlier.is_exact else StoredOutputs(call.action.execute).rebuilt(value)
