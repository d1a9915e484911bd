"""`idempotency_key`. A key is marked before its call starts, so that a crash can never repeat it unseen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from portact.core.call import Call, Proceed
from portact.core.log import logger
from portact.core.options import CallFunction
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.core.run import Run
from portact.policies.entries import Entries, Entry, as_entry, as_output
from portact.policies.keys import Home
from portact.policies.places import Place, afterwards
from portact.policies.timeout import Try
from portact.stores.base import Store, StoreUnavailable, using
from portact.stores.memory import MemoryStore

_KEPT_SECONDS = 86_400.0
_STARTED = {"started": True}
_stores_of_runs: WeakKeyDictionary[Run, Store] = WeakKeyDictionary()


class Idempotency:
    def __init__(self, home: Home, key_of: CallFunction, execute: Callable[..., Any]) -> None:
        self._home, self._key_of, self._entries = home, key_of, Entries(execute)

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        if (given := self._key_of(call)) is None:
            return await proceed()
        name, store = call.action.name, self._store_for(call)
        claim = _Claim(call, store, self._home.key("once", given), self._entries)
        try:
            earlier = await claim.earlier()
        except StoreUnavailable as error:
            logger.warning("%r did not run, as its key cannot be checked: %s", name, error)
            return call.failure(f"{name} did not run, as its key cannot be checked. Try again later.")
        if earlier is not None:
            return earlier
        try:
            return await proceed()
        finally:
            await afterwards(call, store, claim.record)

    def _store_for(self, call: Call) -> Store:
        """With no store of the author's choice, each run starts clean."""
        if self._home.is_chosen or call._run is None:
            return self._home.store
        runs = [run for run in call._run.lineage() if not isinstance(run, Try)]
        return _stores_of_runs.setdefault(runs[-1], MemoryStore()) if runs else self._home.store


class _Claim:
    def __init__(self, call: Call, store: Store, key: str, entries: Entries) -> None:
        self._call, self._store, self._key, self._entries = call, store, key, entries
        self._place = Place(store, f"{key}:running")

    async def earlier(self) -> ActionOutput | None:
        """What became of an earlier call. If there was none, the key is now marked and held."""
        call, store = self._call, self._store
        if (result := await self._place.take_unless(call, self._result)) is not None:
            return result
        if not self._place.is_held:
            return call._unknown("is still running for this key")
        entry: Entry | None = _STARTED
        try:
            entry = await using(store, call._wait, self._mark, undo=self._unmark)
        finally:
            if entry is not None:
                await using(store, call._wait, self._place.give_back)
        return None if entry is None else self._replayed(entry)

    def record(self) -> None:
        try:
            if (effect := self._call._effect()) is None:
                self._store.delete(self._key)
            elif effect.ok:
                self._keep(effect)
        except StoreUnavailable as error:
            logger.warning("The outcome of %r could not be recorded: %s", self._call.action.name, error)
        finally:
            self._place.give_back()

    def _result(self) -> ActionOutput | None:
        entry = self._store.get(self._key)
        return None if entry is None or entry == _STARTED else self._replayed(entry)

    def _mark(self) -> Entry | None:
        if self._store.add(self._key, _STARTED, _KEPT_SECONDS):
            return None
        entry = self._store.get(self._key) or _STARTED
        return None if entry == _STARTED and self._call.action.idempotent else entry

    def _unmark(self, earlier: Entry | None) -> None:
        if earlier is None:
            self._store.delete(self._key)

    def _keep(self, effect: ActionOutput) -> None:
        try:
            self._entries.keep(self._store, self._key, effect, _KEPT_SECONDS)
        except TypeError:  # The effect must be recorded all the same, and a model needs only its text.
            text = {"output_value": render(effect.output_value)} if self._store.remote else {}
            self._store.set(self._key, as_entry(effect) | text, _KEPT_SECONDS)

    def _replayed(self, entry: Entry) -> ActionOutput:
        if entry == _STARTED:
            logger.warning(
                "An earlier call of %r left no outcome. If it took no effect, free it with store.delete(%r).",
                self._call.action.name,
                self._key,
            )
            return self._call._unknown("was interrupted for this key")
        try:
            return self._entries.output(self._store, entry)
        except TypeError:
            return as_output(entry)
