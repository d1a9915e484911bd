"""The ledger: the side effects of a request, kept so that whoever takes over does not repeat them."""

from __future__ import annotations

import sys
import threading
from concurrent.futures import Future
from functools import partial

from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput
from portact.calls.spec import definition_of
from portact.concurrency.cancel_scope import time_left
from portact.guard.saved import effects
from portact.policies.idempotency import Idempotency
from portact.run.journal import Suspended
from portact.run.run import Run
from portact.stores.keys import call_key, canonical_text

_LONGEST_WAIT = 30.0


class _Entry:
    """One call in the ledger. `effect` is its plain data, which the run's state lists.

    Attributes:
        keys: Those of `effect`, for this caller alone.
        has_own_key: Whether it is entered under an idempotency key, and not under its arguments.
        resumes: How often the request had been resumed when the call was made.
        turns: The turn that the call's own run was in, and that of each framework's agent around it.
        ended: Is done once the call's function has really ended.
    """

    def __init__(self, call: Call, run: Run, resumes: int) -> None:
        self.call, self.run, self.resumes = call, run, resumes
        keys, self.has_own_key = _keys(call)
        self.effect = effects.new_effect(call, keys)
        self.turns = {each: each.turn for each in run.lineage() if each is run or each.reports_tools}
        self.ended: Future[None] = Future()

    @property
    def keys(self) -> list[str]:
        return [f"{self.call.caller.key}:{key}" for key in self.effect.keys]

    @property
    def must_not_repeat(self) -> bool:
        """Whether whoever made the call cannot know if it took effect, and so may ask for it again."""
        call = self.call
        if call.cancel_scope is not None and call.cancel_scope.cancelled:
            return True
        is_unknown = self.ended.done() and call.outcome == "unknown"
        return (call.timed_out or is_unknown) and not call.action.idempotent

    @property
    def is_safe_to_repeat(self) -> bool:
        """Whether the call has ended, was not refused, and can run again with no second side effect."""
        call = self.call
        if not self.ended.done() or call.refusal is not None:
            return False
        may_repeat = call.action.idempotent and call.outcome == "unknown"
        return call.action.read_only or call.outcome == "not_done" or may_repeat

    def is_keyed_otherwise(self, other: _Entry) -> bool:
        """Whether only one of two calls with equal arguments has a scope, or an idempotency key."""
        if self.call.scope == other.call.scope:
            return self.has_own_key != other.has_own_key
        return self.call.scope is None or other.call.scope is None

    def output_for(self, repeat: Call) -> ActionOutput:
        """What a repeat of this call is given in place of running."""
        name = repeat.action.name
        if not self.ended.done():
            return repeat.unknown(f"{name} is still running")
        if repeat.scope != self.call.scope or not repeat.caller.is_surely(self.call.caller):
            return repeat.unknown(f"{name} was called before, perhaps for this caller")
        return self.call.refusal or self.call.result or repeat.unknown(f"{name} was interrupted")

    def end(self) -> None:
        """Record how the call ended."""
        effects.note_end(self.effect, self.call)
        self.ended.set_result(None)


class Ledger:
    """A policy around every action of a request. A repeat of a side effect gets the recorded result.

    An agent may repeat its own call on purpose, so an earlier call keeps a repeat from running only if:

    - its agent was stopped, and a fallback asks for the same;
    - its outcome is unknown, and the action is not `idempotent`; or
    - its turn paused, and the framework plays that turn again on resuming.
    """

    def __init__(self) -> None:
        self._entries: dict[str, list[_Entry]] = {}
        self._paused_keys: set[str] = set()
        self._resumes = 0
        self._lock = threading.Lock()

    def note_resume(self) -> None:
        """Note that the request goes on after a pause."""
        self._resumes += 1

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        if call.run is None:
            return await proceed()
        if call.run.journal is not None and not call.run.reports_tools:
            # A pause unwinds the code, which is no reason to clean up. It all runs again on resuming.
            if isinstance(sys.exception(), Suspended) and not call.action.read_only:
                raise Suspended
            return await effects.with_same_failure(call, partial(self._once, call, proceed))
        return await self._once(call, proceed)

    async def _once(self, call: Call, proceed: Proceed) -> ActionOutput:
        """Make the call, unless an earlier one stands for it."""
        assert call.run is not None
        if call.action.read_only and not call.action.requires_approval:
            return await (effects.saved_read(call, proceed) if effects.keeps_reads(call.run) else proceed())
        entry = _Entry(call, call.run, self._resumes)
        if (recorded := effects.recorded_output(call, entry.effect)) is not None:
            return recorded
        while (earlier := self._find_or_add(entry)) is not None:
            left = time_left()
            # The other half of the time is for doing something about an unknown outcome.
            await call.wait.within(
                call.cancel_scope, earlier.ended, timeout=left / 2 if left else _LONGEST_WAIT
            )
            if not earlier.is_safe_to_repeat:
                effects.mark_as_repeat()
                return earlier.output_for(call)
        call.run.keep_effect(entry.effect)
        arguments = dict(call.arguments)
        try:
            output = await proceed()
        except Exception:  # Only a framework's control flow gets this far.
            self._paused_keys.update(entry.keys)
            raise
        finally:
            if any(value is not arguments.get(name) for name, value in call.arguments.items()):
                keys, _ = _keys(call)  # An approver or a policy has changed the arguments.
                self._add_keys(entry, keys)
            call.on_finished(entry.end)
        await effects.write_outcome(call)
        return output

    def _find_or_add(self, entry: _Entry) -> _Entry | None:
        """Find an earlier call that may keep this one from running. With none, add this one to the ledger."""
        with self._lock:
            for key in entry.keys:
                self._entries[key] = _still_needed(self._entries.get(key, []))
                for earlier in reversed(self._entries[key]):
                    if earlier.must_not_repeat or self._is_replay(key, earlier, entry):
                        return earlier
            # An agent and its fallback may hold copies of one action that have different options.
            by_arguments = f"{entry.call.caller.key}:arguments:{entry.call.key}"
            self._entries[by_arguments] = _still_needed(self._entries.get(by_arguments, []))
            for earlier in reversed(self._entries[by_arguments]):
                if earlier.is_keyed_otherwise(entry) and earlier.must_not_repeat:
                    return earlier
            for key in [*entry.keys, by_arguments]:  # Asked again, an earlier refusal gives way.
                self._entries[key] = [
                    *(each for each in self._entries[key] if each.call.refusal is None),
                    entry,
                ]
        return None

    def _add_keys(self, entry: _Entry, keys: list[str]) -> None:
        with self._lock:
            for key in set(keys) - set(entry.effect.keys):
                entry.effect.keys = [*entry.effect.keys, key]
                self._entries.setdefault(f"{entry.call.caller.key}:{key}", []).append(entry)

    def _is_replay(self, key: str, earlier: _Entry, entry: _Entry) -> bool:
        """Whether a framework is playing the turn of `earlier` again, after a pause in that turn."""
        if earlier.resumes == entry.resumes:
            return False
        if key in self._paused_keys:  # It must run again, or the next call would be handed its answer.
            return False
        # An agent inside a tool starts afresh, so only the run around that tool is the same.
        shared = next((run for run in entry.turns if run in earlier.turns), None)
        return shared is not None and earlier.turns[shared] == entry.turns[shared]


def _still_needed(entries: list[_Entry]) -> list[_Entry]:
    """`entries` less those that can never answer a repeat, so that many equal calls cost linear time.

    Of the calls that one agent completed, a repeat can only get the latest.
    """
    latest: dict[object, _Entry] = {}
    for entry in entries:
        if entry.is_safe_to_repeat:
            continue
        scope = entry.call.cancel_scope
        is_ordinary = entry.ended.done() and entry.call.outcome == "done" and not entry.must_not_repeat
        owner = (scope and scope.nearest_active(), entry.resumes) if is_ordinary else entry
        latest.pop(owner, None)
        latest[owner] = entry
    return list(latest.values())


def _keys(call: Call) -> tuple[list[str], bool]:
    """The keys under which the call is entered, and whether they come from an idempotency key.

    Another call that shares any of the keys is a repeat.
    """
    scope = canonical_text(call.scope)
    for policy in definition_of(call.action).policies:
        if isinstance(policy, Idempotency) and (given := policy.key_of(call)) is not None:
            return [f"{scope}:key:{call_key(call.action.name, given)}"], True
    # A second call may also repeat a made-up id that it was shown, or pass a validator that adds one.
    keys = [call.key, call_key(call.action.tool_name, call.arguments), f"sent:{call.sent_key()}"]
    return [f"{scope}:{key}" for key in dict.fromkeys(keys)], False
