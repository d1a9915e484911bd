"""`cache_ttl` and `cache_scope`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from portact.core.call import Call, Proceed
from portact.core.log import logger
from portact.core.options import unbound
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.errors import DefinitionError
from portact.policies.entries import Entries
from portact.policies.keys import Home, digest, identity
from portact.policies.places import Place
from portact.stores.base import StoreUnavailable, using

if TYPE_CHECKING:
    from portact.core.action import BaseAction


class _Company:
    """Equal calls that are under way together. They share a failure, or each would wait for all before it."""

    failure: ActionOutput | None = None


class Cache:
    def __init__(self, home: Home, action: BaseAction, ttl: float) -> None:
        self._store, self._ttl, self._entries = home.store, ttl, Entries(action.execute)
        self._scope = unbound(action, "cache_scope")
        self._companies: WeakValueDictionary[str, _Company] = WeakValueDictionary()
        if not (isinstance(self._scope, str | None) or callable(self._scope)):
            raise DefinitionError(f"cache_scope is {self._scope!r}. Give a label, or a function of deps.")

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        key, store, wait = self._key(call), self._store, call._wait
        company = self._companies.setdefault(key, _Company())
        place = Place(store, f"{key}:filling")  # An equal call that is under way fills the cache.
        try:
            kept = await place.take_unless(call, partial(self._kept, key, company))
        except (StoreUnavailable, TypeError) as error:
            _skipped(call, error)
            return await proceed()
        if kept is not None:
            return kept
        try:
            if (output := await proceed()).ok:
                await using(store, wait, partial(self._keep, call, key, output))
            elif call._began and not (call._run and call._run.abandoned):  # Else it is this caller's alone.
                self._companies.pop(key, None)
                company.failure = output
            return output
        finally:
            if place.is_held:
                await using(store, wait, place.give_back)

    def _key(self, call: Call) -> str:
        action, deps = call.action, call.context.deps
        scope = [self._scope(deps)] if callable(self._scope) else [self._scope or identity(action), deps]
        return f"cache:{action.name}:{digest([scope, call.arguments])}"

    def _kept(self, key: str, company: _Company) -> ActionOutput | None:
        entry = self._store.get(key)
        return company.failure if entry is None else self._entries.output(self._store, entry)

    def _keep(self, call: Call, key: str, output: ActionOutput) -> None:
        try:
            self._entries.keep(self._store, key, output, self._ttl, size=len(render(output.output_value)))
        except (StoreUnavailable, TypeError) as error:
            _skipped(call, error)


def _skipped(call: Call, error: Exception) -> None:
    logger.warning("The cache of %r is skipped: %s", call.action.name, error)
