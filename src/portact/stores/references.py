"""References: a large result stays in the store, and the model passes its handle from action to action."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any
from weakref import ref

from portact.errors import ActionError
from portact.log import logger
from portact.stores.base import Store, StoreUnavailable
from portact.stores.keys import Scope, value_key
from portact.stores.memory import DEFAULT
from portact.text.rendering import as_data

PREFIX = "ref_"
HANDLE = re.compile(rf"{PREFIX}[0-9a-f]{{32}}")
_KEPT_SECONDS = 3600.0
_MISSING = "has expired, or was never given out"

# Not a WeakSet, which cannot be read while another thread adds to it.
_stores: dict[int, ref[Store]] = {}


class InlineRef:
    """A value that a plan hands from step to step. It is resolved as a handle is, but needs no store."""

    def __init__(self, value: Any) -> None:
        self.value = value


def register_store(store: Store) -> None:
    """Look for handles in `store` too. An action may take a handle that is in another's store."""
    key, forget = id(store), _stores.pop
    _stores[key] = ref(store, lambda _: forget(key, None))


def may_wait(payload: Any) -> bool:
    """Whether resolving the handles in `payload` could wait for a server."""
    return bool(_stores) and any(store.remote for store in _known()) and PREFIX in str(payload)


def save(store: Store, value: Any, size: int, scope: Scope | None = None) -> str:
    """Keep `value`, and return its handle. With a `scope`, only callers of that scope can use it.

    A handle is 128 random bits, so nobody can guess one.
    """
    handle = PREFIX + os.urandom(16).hex()
    owner = [] if scope is None else [value_key(scope)]

    def put(where: Store, kept: Any) -> None:
        where.set(handle, [kept, *owner], _KEPT_SECONDS, size=size)

    try:
        try:
            put(store, value)
        except TypeError:  # This process keeps the object itself. Others get its data, if it has any.
            if not isinstance(data := as_data(value), list | dict):
                raise
            put(store, data)
            put(DEFAULT, value)
    except (StoreUnavailable, TypeError) as error:
        logger.warning("A result is kept in this process only: %s", error)
        put(DEFAULT, value)
    return handle


def dereference(handle: str) -> Any:
    """The value behind a handle, for your own code, whatever its scope. Raises `ActionError` if stale."""
    return _entry(handle)[0]


def resolved(value: Any, scope: Scope | None = None, convert: Callable[[Any], Any] = lambda v: v) -> Any:
    """`value` with each handle in it replaced by what it stands for. If it holds none, the same object.

    Args:
        scope: That of the caller. Another scope's handle is treated as one that was never given out.
        convert: Is applied to each value that replaces a handle.
    """
    kind = type(value)
    if kind is str and value.startswith(PREFIX) and HANDLE.fullmatch(value):
        found, *owner = _entry(value)
        if owner and (scope is None or owner[0] != value_key(scope)):
            raise _stale(value, _MISSING)
        return convert(found)
    if kind is InlineRef:
        return convert(value.value)
    if kind is dict:
        fields = {key: resolved(item, scope, convert) for key, item in value.items()}
        return value if all(fields[key] is item for key, item in value.items()) else fields
    if kind is list:
        items = [resolved(item, scope, convert) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    return value


def unwrapped(value: Any) -> Any:
    """`value` with each `InlineRef` in it replaced by what it holds. Handles stay as they are."""
    if type(value) is InlineRef:
        return value.value
    if type(value) is dict:
        return {key: unwrapped(item) for key, item in value.items()}
    return [unwrapped(item) for item in value] if type(value) is list else value


def _entry(handle: str) -> list[Any]:
    """What is stored for a handle: the value and, if it has a scope, that scope's key."""
    cause = _MISSING
    stores = [DEFAULT, *_known()] if HANDLE.fullmatch(handle) else []
    for store in stores:
        try:
            entry: list[Any] | None = store.get(handle)
        except StoreUnavailable as error:
            logger.warning("A reference cannot be looked up: %s", error)
            cause = "cannot be looked up just now"
            continue
        if entry is not None:
            return entry
    raise _stale(handle, cause)


def _stale(handle: str, cause: str) -> ActionError:
    return ActionError(
        f"The reference {handle[:60]} {cause}. Call the tool that gave it again for a new one."
    )


def _known() -> list[Store]:
    """The registered stores, local ones first."""
    alive = [store for each in _stores.copy().values() if (store := each()) is not None]
    return sorted(alive, key=lambda store: store.remote)
