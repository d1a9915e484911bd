"""The `cache_ttl` and `cache_scope` options: equal calls of a read-only action share one result.

Callers are kept apart by the cache key. Beside the arguments, it holds the caller's `scope` and `deps`,
compared by value. If `cache_scope` is a function, its value replaces `deps` in the key. Parts of `deps` that
cannot be compared, such as a connection, are left out if there is a `scope`. With none, nothing is cached.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput, with_stable_handle
from portact.calls.spec import ActionSpec
from portact.calls.truncation import size_of
from portact.errors import DefinitionError
from portact.log import logger
from portact.policies.namespace import KeyNamespace
from portact.policies.option_functions import option_value
from portact.policies.stored_outputs import StoredOutputs, new_seed
from portact.stores.base import StoreUnavailable
from portact.stores.keys import NotData, call_key, data_parts_text, object_token, value_key, version_1_key
from portact.stores.leases import Lease
from portact.stores.operations import finish_store_op


class _InFlightGroup:
    """Equal calls that are under way together. They share a failure, or each would wait for all before it."""

    failure: ActionOutput | None = None


class Cache:
    """Returns a stored result if there is one. Of equal calls that arrive together, only one runs."""

    def __init__(self, namespace: KeyNamespace, action: ActionSpec, ttl: float) -> None:
        self._store, self._ttl, self._outputs = namespace.store, ttl, StoredOutputs(action.execute)
        self._cache_scope = option_value(action, "cache_scope")
        self._in_flight: WeakValueDictionary[str, _InFlightGroup] = WeakValueDictionary()
        self._has_warned = False
        if not (isinstance(self._cache_scope, str | None) or callable(self._cache_scope)):
            raise DefinitionError(
                f"cache_scope is {self._cache_scope!r}. Give a label, or a function of deps."
            )

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        try:
            keys = self._keys(call)
        except NotData as error:
            self._warn_once(call, error)
            return await proceed()
        group = self._in_flight.setdefault(keys[0], _InFlightGroup())
        lease = Lease(self._store, f"{keys[0]}:filling")
        try:
            cached = await lease.acquire_or_get_result(
                partial(self._get, keys, group), call.wait, call.max_wait
            )
        except (StoreUnavailable, TypeError) as error:
            _log_skipped(call, error)
            return await proceed()
        if cached is not None:
            return cached
        try:
            return await self._fill(call, proceed, keys[0], group)
        finally:
            if lease.is_held:
                await finish_store_op(self._store, call.wait, lease.release)

    async def _fill(self, call: Call, proceed: Proceed, key: str, group: _InFlightGroup) -> ActionOutput:
        output = await proceed()
        was_cancelled = call.cancel_scope is not None and call.cancel_scope.cancelled
        if output.control is not None:  # A store cannot keep it, and the framework must act on each call.
            return output
        if output.ok:
            seed = new_seed()
            writing = await finish_store_op(
                self._store, call.wait, partial(self._put, call, key, output, seed)
            )
            writing.cancel()  # If it has not started by now, it could store what the caller has changed.
            return with_stable_handle(output, seed)
        if call.has_started and not was_cancelled:  # Any other failure concerns only this caller.
            self._in_flight.pop(key, None)
            group.failure = output
        return output

    def _keys(self, call: Call) -> list[str]:
        """The key to write under, and then that of store format 1 if it differs. Raises `NotData`."""
        name, audience = call.action.name, self._audience(call)
        value_key(audience)
        keys = [f"cache:{call_key(name, [audience, call.comparable_arguments()])}"]
        if self._store.remote and call.scope is None:
            with suppress(NotData):
                keys.append(f"cache:{name}:{version_1_key([audience, call.arguments])}")
        return list(dict.fromkeys(keys))

    def _audience(self, call: Call) -> list[Any]:
        """What callers must have in common to share a result."""
        deps = call.context.deps
        scope = [] if call.scope is None else [{"scope": call.scope}]
        if callable(self._cache_scope):
            return [self._cache_scope(deps), *scope]
        label = self._cache_scope or object_token(call.action)
        # The scope stands in for what cannot be compared. A user's id beside it still keeps users apart.
        return [label, data_parts_text(deps), *scope] if scope else [label, deps]

    def _get(self, keys: list[str], group: _InFlightGroup) -> ActionOutput | None:
        for key in keys:
            if (entry := self._store.get(key)) is not None:
                return self._outputs.read(self._store, key, entry)
        return group.failure

    def _put(self, call: Call, key: str, output: ActionOutput, seed: str) -> None:
        size = size_of(output.output_value)
        try:
            self._outputs.write(self._store, key, output, seed, self._ttl, size=size)
        except (StoreUnavailable, TypeError) as error:
            _log_skipped(call, error)

    def _warn_once(self, call: Call, error: NotData) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "%r is not cached for callers whose deps hold a %s, which cannot be compared by value. "
                "Give the action a scope, such as scope=lambda deps: deps.user_id.",
                call.action.name,
                error.kind,
            )


def _log_skipped(call: Call, error: Exception) -> None:
    logger.warning("The cache of %r is skipped: %s", call.action.name, error)
