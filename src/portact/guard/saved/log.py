"""`ProgressLog`: a request's progress, written to the store before and after each side effect."""

from __future__ import annotations

import os
import threading
from itertools import count
from typing import Any

from portact.run.journal import Journal
from portact.run.run import Run
from portact.run.state import Effect, RunState, is_unfinished, record_data
from portact.stores.base import Store, StoreUnavailable
from portact.types.records import Step, ToolCall

_LISTS = ("steps", "tool_calls", "effects", "artifacts")


class TakenOver(StoreUnavailable):
    """Another worker has taken the request over, so this one may start no further side effect."""


class ProgressLog:
    """Numbered entries under one name. Each holds what has changed since the one before, so cost is linear.

    An entry is written only if its number is free. A worker that was wrongly taken for dead therefore finds
    its next number taken, and stops. Every method waits for the store.

    Attributes:
        is_taken_over: A write has found that another worker has the request now.
    """

    def __init__(self, store: Store, name: str, ttl: float) -> None:
        self._store, self._name, self._ttl = store, name, ttl
        self._writer = os.urandom(8).hex()
        self._lock = threading.Lock()
        self._number = 0
        self._unconfirmed: dict[str, Any] | None = None
        self.is_taken_over = False
        self._counts = dict.fromkeys(_LISTS, 0)
        self._open: dict[tuple[str, int], Any] = {}
        """What was last written of each record that may still change."""

    def start_from(self, state: RunState) -> None:
        """Note that the store has `state` already, as a paused request's."""
        self._counts = {name: len(getattr(state, name)) for name in _LISTS}

    def take_over(self, state: RunState) -> RunState:
        """`state` with all that earlier workers wrote. From now on they can write no more."""
        data = state.to_data()
        for self._number in count():
            key = self._key()
            entry = self._store.get(key)
            if entry is None and self._store.add(key, {"writer": self._writer}, self._ttl):
                break
            _apply(entry or self._store.get(key) or {}, data)
        self._number += 1
        state = RunState.from_data(data)
        self.start_from(state)
        return state

    def write(self, run: Run, journal: Journal) -> None:
        """Write what has changed. Of several threads that call this at once, the first writes for all."""
        with self._lock:
            if self.is_taken_over:
                raise TakenOver("another worker has taken the request over")
            if self._unconfirmed is not None:
                self._send(self._unconfirmed)
            if changes := self._changes(run, journal):
                self._send({"writer": self._writer, **changes})

    def confirm_ownership(self) -> None:
        """Write an empty entry. Raises `TakenOver` if another worker has the request now."""
        with self._lock:
            if self._unconfirmed is not None:
                self._send(self._unconfirmed)
            self._send({"writer": self._writer})

    def _send(self, entry: dict[str, Any]) -> None:
        # If the reply is lost, the same entry is sent again, and may then find itself.
        self._unconfirmed = entry
        is_new = self._store.add(self._key(), entry, self._ttl)
        if not is_new and (self._store.get(self._key()) or {}).get("writer") != self._writer:
            self.is_taken_over = True
            raise TakenOver("another worker has taken the request over")
        self._unconfirmed = None
        self._number += 1

    def _changes(self, run: Run, journal: Journal) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        for name, records in zip(
            _LISTS, (run.steps, run.tool_calls, run.effects, run.artifacts), strict=True
        ):
            known, self._counts[name] = self._counts[name], len(records)
            still_open = [index for kind, index in self._open if kind == name]
            for index in [*still_open, *range(known, self._counts[name])]:
                is_open = _may_change(records[index], run)  # Asked first, as the record may end meanwhile.
                data = record_data(records[index])
                if self._open.pop((name, index), None) != data:
                    changes.setdefault(name, []).append([index, data])
                if is_open:
                    self._open[name, index] = data
        if memos := journal.take_unwritten():
            changes["memos"] = record_data(memos)
        return changes

    def _key(self) -> str:
        return f"progress:{self._name}:{self._number}"


def _may_change(record: Any, run: Run) -> bool:
    if isinstance(record, Step):
        return run.awaits_reply(record)
    if isinstance(record, ToolCall):
        return record.status == "unknown" and is_unfinished(record)
    return isinstance(record, Effect) and not record.has_ended


def _apply(entry: dict[str, Any], data: dict[str, Any]) -> None:
    for name in _LISTS:
        for index, record in entry.get(name, ()):
            data[name][index : index + 1] = [record]
    data["memos"] |= entry.get("memos", {})
