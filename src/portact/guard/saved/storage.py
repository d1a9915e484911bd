"""`RequestStore`: where a guard keeps its saved requests, under which keys, and for how long.

Each entry is JSON data with a `version`. In the keys, NAME is a hash of a request's id or a pause's token:

    request:NAME       what was asked. It is written once, by whoever sends the request first
    worker:NAME        the lease of the worker that is running the request
    progress:LOG:N     what has happened so far. See `ProgressLog`
    result:NAME        the result, once there is one
    pause:NAME         a paused request, until it expires
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from portact.concurrency.waiting import Waiter
from portact.errors import DataError, DefinitionError
from portact.stores.base import Store
from portact.stores.keys import is_scope, short_hash
from portact.stores.operations import run_store_op
from portact.stores.references import register_store

T = TypeVar("T")

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class RequestStore:
    """A store, and a guard's settings for it.

    Attributes:
        name: Keeps the guard's ids and tokens apart from those of other guards.
        scope: Gives the caller's scope from `deps`.
        store_timeout: For how many seconds to wait for one answer of the store.
        worker_timeout: For how many seconds to wait for another worker that is running the same request.
    """

    store: Store
    name: str
    scope: Callable[[Any], Any] | None
    pause_ttl: float
    request_ttl: float
    store_timeout: float
    worker_timeout: float

    def __post_init__(self) -> None:
        register_store(self.store)  # It holds the values behind a paused request's handles.

    @property
    def head_ttl(self) -> float:
        """How long a `request` entry is kept. The progress and the result would be lost without it."""
        return max(self.request_ttl, self.pause_ttl) + self.worker_timeout

    def owner(self, deps: Any) -> str:
        """A hash of the guard's name and the caller's scope. Only the owner of an entry may use it."""
        try:
            scope = None if self.scope is None else self.scope(deps)
        except Exception as error:
            if deps is None:
                error.add_note("The guard's scope was given no deps. Pass deps= to run, and again to resume.")
            raise
        if self.scope is not None and not is_scope(scope):
            raise DefinitionError(f"scope gave a {type(scope).__name__}. Make it give text or a number.")
        return digest(self.name, scope)

    def read(self, kind: str, name: str) -> dict[str, Any] | None:
        """An entry, or `None`. Raises `DataError` if it is of another version."""
        entry = self.store.get(f"{kind}:{name}")
        if entry is None or (isinstance(entry, dict) and entry.get("version") == VERSION):
            return entry
        raise DataError(f"A saved {kind} is not of version {VERSION}. Use the portact that saved it.")

    def write(self, kind: str, name: str, entry: dict[str, Any], ttl: float) -> None:
        """Keep an entry for `ttl` seconds."""
        self.store.set(f"{kind}:{name}", {"version": VERSION, **entry}, ttl)

    def add(self, kind: str, name: str, entry: dict[str, Any], ttl: float) -> bool:
        """`write`, unless there is such an entry already. Returns whether it wrote."""
        return self.store.add(f"{kind}:{name}", {"version": VERSION, **entry}, ttl)

    async def call(self, wait: Waiter, operations: Callable[[], T], timeout: float | None = None) -> T:
        """Run `operations` on the store. Raises `StoreUnavailable` if it is down or too slow."""
        return await run_store_op(self.store, wait, operations, timeout=timeout or self.store_timeout)


def digest(*parts: Any) -> str:
    """A hash of texts and numbers, so that no id, token or query stands in a key."""
    return short_hash(parts, 32)
