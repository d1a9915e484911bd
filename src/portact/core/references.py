"""Results that stay in the store, while the model passes a handle from one action to the next."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any
from weakref import ref

from portact.core.log import logger
from portact.core.rendering import as_data
from portact.errors import ActionError

if TYPE_CHECKING:
    from portact.stores import Store

PREFIX = "ref_"
HANDLE = re.compile(rf"{PREFIX}[0-9a-f]{{32}}")
_KEPT_SECONDS = 3600.0

# Not a WeakSet, which cannot be read while another thread adds to it.
_stores: dict[int, ref[Store]] = {}


class Held:
    """A value that a plan hands from step to step. It is resolved as a handle is, but needs no store."""

    def __init__(self, value: Any) -> None:
        self.value = value


def look_in(store: Store) -> None:
    """A handle is looked for in every store that an action uses, as its taker need not be its giver."""
    key, forget = id(store), _stores.pop
    _stores[key] = ref(store, lambda _: forget(key, None))


def may_wait(payload: Any) -> bool:
    """Whether resolving the handles in `payload` could wait for a server."""
    return bool(_stores) and any(store.remote for store in _known()) and PREFIX in str(payload)


def keep(store: Store, value: Any, size: int) -> str:
    """A handle for `value`. It is 128 random bits, so only those who were told it can use it."""
    from portact.stores.base import StoreUnavailable
    from portact.stores.memory import DEFAULT

    handle = PREFIX + os.urandom(16).hex()
    try:
        try:
            store.set(handle, [value], _KEPT_SECONDS, size=size)
        except TypeError:  # This process keeps the object itself. Others get its data, if it has any.
            if not isinstance(data := as_data(value), list | dict):
                raise
            store.set(handle, [data], _KEPT_SECONDS, size=size)
            DEFAULT.set(handle, [value], _KEPT_SECONDS, size=size)
    except (StoreUnavailable, TypeError) as error:
        logger.warning("A result is kept in this process only: %s", error)
        DEFAULT.set(handle, [value], _KEPT_SECONDS, size=size)
    return handle


def dereference(handle: str) -> Any:
    """The value behind a handle that a model was given. Raises `ActionError` if it is stale."""
    from portact.stores.base import StoreUnavailable
    from portact.stores.memory import DEFAULT

    cause = "has expired, or was never given out"
    for store in [DEFAULT, *_known()] if HANDLE.fullmatch(handle) else []:
        try:
            if (found := store.get(handle)) is not None:
                return found[0]
        except StoreUnavailable as error:
            logger.warning("A reference cannot be looked up: %s", error)
            cause = "cannot be looked up just now"
    raise ActionError(f"The reference {handle[:60]} {cause}. Call the tool that gave it again for a new one.")


def resolved(value: Any, form: Any = lambda found: found) -> Any:
    """`value` with each handle in it replaced. If it holds none, the very same object."""
    kind = type(value)
    if kind is str:
        return form(dereference(value)) if value.startswith(PREFIX) and HANDLE.fullmatch(value) else value
    if kind is dict:
        changed = {key: new for key, item in value.items() if (new := resolved(item, form)) is not item}
        return value | changed if changed else value
    if kind is list:
        items = [resolved(item, form) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    return form(value.value) if isinstance(value, Held) else value


def _known() -> list[Store]:
    """The nearest first."""
    alive = [store for each in _stores.copy().values() if (store := each()) is not None]
    return sorted(alive, key=lambda store: store.remote)
