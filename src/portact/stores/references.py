"""References: a large result stays in the store, and the model passes its handle from action to action."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any
from weakref import ref

from portact.concurrency.waiting import BLOCKING, complete
from portact.errors import ActionError
from portact.log import logger
from portact.stores.base import Store, StoreUnavailable
from portact.stores.codec import Codec, is_plain_data
from portact.stores.keys import Scope, value_key
from portact.stores.memory import DEFAULT
from portact.stores.operations import finish_store_op, run_store_op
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


def stable_handle(seed: str, scope: Scope | None, content: bytes) -> str:
    """A handle that is the same whenever `content` is shown again. Only who knows `seed` can work it out."""
    digest = sha256(value_key([seed, scope]).encode())
    digest.update(content)
    return PREFIX + digest.hexdigest()[:32]


def save(store: Store, value: Any, size: int, scope: Scope | None = None, handle: str | None = None) -> str:
    """Keep `value`, and return its handle. With a `scope`, only callers of that scope can use it.

    Args:
        handle: One from `stable_handle`. By default it is 128 random bits, so nobody can guess it.
    """
    may_exist = handle is not None
    handle = handle or PREFIX + os.urandom(16).hex()
    owner = [] if scope is None else [value_key(scope)]

    def put(where: Store, kept: Any) -> None:
        where.set(handle, [kept, *owner], _KEPT_SECONDS, size=size)

    def write() -> None:
        is_stored = may_exist and store._extend(handle, _KEPT_SECONDS)
        try:
            if is_stored:
                Codec().to_data(value)  # Only to learn whether the store has the value itself.
            else:
                put(store, value)
        except TypeError:  # This process keeps the object itself. Others get its data, if it has any.
            if not is_stored:
                put(store, _as_json(value))
            put(DEFAULT, value)

    try:
        if not (writing := complete(finish_store_op(store, BLOCKING, write))).done():
            writing.cancel()
            raise StoreUnavailable("The store did not answer in time.")
    except (StoreUnavailable, TypeError) as error:
        logger.warning("A result is kept in this process only: %s", error)
        put(DEFAULT, value)
    return handle


def share(store: Store, text: str, ttl: float) -> None:
    """Copy to `store` the values that this process keeps for the handles in `text`."""
    for handle in set(HANDLE.findall(text)):
        if (entry := DEFAULT.get(handle)) is None:
            continue
        value, *owner = entry
        try:
            store.set(handle, [value if is_plain_data(value) else _as_json(value), *owner], ttl)
        except (StoreUnavailable, TypeError) as error:
            logger.warning("A result is kept in this process only: %s", error)


def dereference(handle: str) -> Any:
    """The value behind a handle, for your own code, whatever its scope. Raises `ActionError` if stale."""
    return _entry(handle)[0]


def look_up(handle: str, scope: Scope | None) -> Any:
    """The value behind a handle, for a caller. Another scope's is treated as one that was never given out."""
    found, *owner = _entry(handle)
    if owner and (scope is None or owner[0] != value_key(scope)):
        raise _stale(handle, _MISSING)
    return found


def replaced(value: Any, replace: Callable[[str | InlineRef], Any]) -> Any:
    """`value` with each handle and `InlineRef` in it replaced. If it holds none, the same object."""
    kind = type(value)
    if (kind is str and value.startswith(PREFIX) and HANDLE.fullmatch(value)) or kind is InlineRef:
        return replace(value)
    if kind is dict:
        fields = {key: replaced(item, replace) for key, item in value.items()}
        return value if all(fields[key] is item for key, item in value.items()) else fields
    if kind is list:
        items = [replaced(item, replace) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    return value


def unwrapped(value: Any) -> Any:
    """`value` with each `InlineRef` in it replaced by what it holds. Handles stay as they are."""
    if type(value) is InlineRef:
        return value.value
    if type(value) is dict:
        return {key: unwrapped(item) for key, item in value.items()}
    return [unwrapped(item) for item in value] if type(value) is list else value


def _as_json(value: Any) -> list[Any] | dict[str, Any]:
    if not isinstance(data := as_data(value), list | dict):
        raise TypeError(f"a {type(value).__name__} is no plain data")
    return data


def _entry(handle: str) -> list[Any]:
    """What is stored for a handle: the value and, if it has a scope, that scope's key."""
    cause = _MISSING
    stores = [DEFAULT, *_known()] if HANDLE.fullmatch(handle) else []
    for store in stores:
        try:
            entry: list[Any] | None = complete(run_store_op(store, BLOCKING, partial(store.get, handle)))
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
