"""`idempotency_key`. A key is marked before its call starts, so that a crash can never repeat it unseen."""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from portact.core.call import Call, Proceed
from portact.core.log import logger
from portact.core.options import CallFunction
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.core.run import Run
from portact.policies.keys import Home, as_entry
from portact.policies.places import Place, afterwards
from portact.stores.base import Store, StoreUnavailable, using
from portact.stores.memory import MemoryStore

_KEPT_SECONDS = 86_400.0
_STARTED = {"started": True}
_stores_of_runs: WeakKeyDictionary[Run, Store] = WeakKeyDictionary()


class Idempotency:
    def __init__(self, home: Home, key_of: CallFunction) -> None:
        self._home, self._key_of = home, key_of

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        if (given := self._key_of(call)) is None:
            return await proceed()
        name, store = call.action.name, self._store_for(call)
        claim = _Claim(call, store, self._home.key("once", given))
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
        *_, outermost = call._run.lineage()
        return _stores_of_runs.setdefault(outermost, MemoryStore())


class _Claim:
    def __init__(self, call: Call, store: Store, key: str) -> None:
        self._call, self._store, self._key = call, store, key
        self._place = Place(store, f"{key}:running")

    async def earlier(self) -> ActionOutput | None:
        """What became of an earlier call. If there was none, the key is now marked and held."""
        call, store = self._call, self._store
        entry = await using(store, call._wait, partial(store.get, self._key))
        if entry is not None and entry != _STARTED:
            return ActionOutput(**entry)
        if not await self._place.take(call):
            return call._unknown("is still running for this key")
        entry = _STARTED
        try:
            if (entry := await using(store, call._wait, self._mark)) is None:
                return None
        finally:
            if entry is not None:
                await using(store, call._wait, self._place.give_back)
        return call._unknown("was interrupted for this key") if entry == _STARTED else ActionOutput(**entry)

    def record(self) -> None:
        try:
            if (effect := self._call._effect()) is None:
                self._store.delete(self._key)
            elif effect.ok:
                self._keep(as_entry(effect))
        except StoreUnavailable as error:
            logger.warning("The outcome of %r could not be recorded: %s", self._call.action.name, error)
        finally:
            self._place.give_back()

    def _mark(self) -> dict[str, Any] | None:
        if self._store.add(self._key, _STARTED, _KEPT_SECONDS):
            return None
        entry = self._store.get(self._key) or _STARTED
        return None if entry == _STARTED and self._call.action.idempotent else entry

    def _keep(self, entry: dict[str, Any]) -> None:
        try:
            self._store.set(self._key, entry, _KEPT_SECONDS)
        except TypeError:  # The store cannot hold such a value, but a model needs only its text.
            self._store.set(
                self._key, {**entry, "output_value": render(entry["output_value"])}, _KEPT_SECONDS
            )
