"""`cache_ttl` and `cache_scope`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING
from uuid import uuid4

from portact.core.call import Call, Proceed
from portact.core.log import logger
from portact.core.options import unbound
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.errors import DefinitionError
from portact.policies.entries import Entries
from portact.policies.keys import Home, digest
from portact.policies.places import Place
from portact.stores.base import StoreUnavailable, using

if TYPE_CHECKING:
    from portact.core.action import BaseAction


class Cache:
    def __init__(self, home: Home, action: BaseAction, ttl: float) -> None:
        self._store, self._ttl, self._entries = home.store, ttl, Entries(action.execute)
        self._scope = unbound(action, "cache_scope")
        if self._scope is None:
            self._scope = uuid4().hex
        elif not (isinstance(self._scope, str) or callable(self._scope)):
            raise DefinitionError(f"cache_scope is {self._scope!r}. Give a label, or a function of deps.")

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        deps, store, wait = call.context.deps, self._store, call._wait
        scope = [self._scope(deps)] if callable(self._scope) else [self._scope, deps]
        key = f"cache:{call.action.name}:{digest([scope, call.arguments])}"
        place = Place(store, f"{key}:filling")  # An equal call that is under way fills the cache.
        try:
            kept = await place.take_unless(call, partial(self._kept, key))
        except (StoreUnavailable, TypeError) as error:
            _skipped(call, error)
            return await proceed()
        if kept is not None:
            return kept
        try:
            if (output := await proceed()).ok:
                await using(store, wait, partial(self._keep, call, key, output))
            return output
        finally:
            if place.is_held:
                await using(store, wait, place.give_back)

    def _kept(self, key: str) -> ActionOutput | None:
        return None if (entry := self._store.get(key)) is None else self._entries.output(self._store, entry)

    def _keep(self, call: Call, key: str, output: ActionOutput) -> None:
        try:
            self._entries.keep(self._store, key, output, self._ttl, size=len(render(output.output_value)))
        except (StoreUnavailable, TypeError) as error:
            _skipped(call, error)


def _skipped(call: Call, error: Exception) -> None:
    logger.warning("The cache of %r is skipped: %s", call.action.name, error)
