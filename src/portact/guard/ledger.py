"""What has taken effect in a run, so that whoever takes over does not do it again."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from concurrent.futures import Future
from functools import partial

from portact.core.arguments.identity import canonical
from portact.core.call import Call, Proceed
from portact.core.output import ActionOutput
from portact.core.run import Run

_LONGEST_WAIT = 30.0


class _Entry:
    def __init__(self, call: Call, resumes: int) -> None:
        self.call = call
        self.resumes = resumes
        self.turn = call._run, call._run and len(call._run.steps)
        self.settled: Future[ActionOutput | None] = Future()
        """What to tell a second caller, or `None` if nothing took effect and the call may be made."""

    @property
    def stands(self) -> bool:
        """Whether its caller gave it up, and so may not know that it took effect."""
        call = self.call
        return (call._timed_out and not call.action.idempotent) or bool(call._run and call._run.abandoned)


class Ledger:
    """A policy for every action of a run.

    An agent may repeat its own call, which can be deliberate. Once it is given up, its calls stand.
    So do the calls of a turn that paused, which a graph plays again when it is resumed.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, list[_Entry]] = {}
        self._paused: set[Hashable] = set()
        self._resumes = 0
        self._lock = threading.Lock()

    @classmethod
    def keep(cls, run: Run) -> Ledger:
        """The ledger of `run`. It is a new one, unless a run above has one."""
        for policy in run.policies:
            if isinstance(policy, cls):
                return policy
        run.policies += (ledger := cls(),)
        return ledger

    def note_resume(self) -> None:
        self._resumes += 1

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        if call.action.read_only and not call.action.requires_approval:
            return await proceed()
        key, entry = _key(call), _Entry(call, self._resumes)
        while earlier := self._claim(key, entry):
            left = call._run and call._run.time_left
            # The other half of the time is for doing something about an unknown outcome.
            await call._wait.within(call._run, earlier.settled, timeout=left / 2 if left else _LONGEST_WAIT)
            if not earlier.settled.done():
                return call._unknown("is still running")
            if (output := earlier.settled.result()) is not None:
                return output
        try:
            return await proceed()
        except Exception:  # Only a framework's control flow gets this far.
            self._paused.add(key)
            raise
        finally:
            if (edited := _key(call)) != key:  # By an approver.
                with self._lock:
                    self._entries.setdefault(edited, []).append(entry)
            call._when_finished(partial(_settle, entry))

    def _claim(self, key: Hashable, entry: _Entry) -> _Entry | None:
        """The earlier call that stands for this one. If there is none, this one is entered."""
        with self._lock:
            entries = self._entries.setdefault(key, [])
            entries[:] = [e for e in entries if not e.settled.done() or e.settled.result() is not None]
            for earlier in reversed(entries):
                if earlier.stands or self._is_replay(key, earlier, entry):
                    return earlier
            entries[:] = [e for e in entries if e.call._withheld is None]
            entries.append(entry)
            return None

    def _is_replay(self, key: Hashable, earlier: _Entry, entry: _Entry) -> bool:
        """A call that itself paused must run again, or the next one would be handed its answer."""
        return earlier.resumes < entry.resumes and earlier.turn == entry.turn and key not in self._paused


def _key(call: Call) -> Hashable:
    explicit = call._definition.idempotency_key
    key = None if explicit is None else explicit(call)
    return call.action.name, canonical(call.arguments if key is None else [key])


def _settle(entry: _Entry) -> None:
    call = entry.call
    entry.settled.set_result(call._withheld or (None if call.action.read_only else call._effect()))
