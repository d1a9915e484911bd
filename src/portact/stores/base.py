"""`Store`: the interface that storage backends implement."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from portact.errors import PortactError
from portact.stores import pools
from portact.stores.keys import object_token

_OPERATIONS = frozenset({"get", "set", "add", "delete", "lease", "release"})
_SHORTCUTS = ("_delete_if", "_extend", "_renew", "_identity")


class StoreUnavailable(PortactError):
    """The store cannot be reached, or an entry cannot be read."""


class LeaseTerms(NamedTuple):
    """The arguments of `Store.lease`."""

    key: str
    holder: str
    limit: int
    ttl: float


class Store(ABC):
    """Values and leases that expire. Each operation is atomic.

    A store that cannot be reached raises `StoreUnavailable`, and one that cannot hold a value `TypeError`.

    Attributes:
        remote: Operations wait for I/O. They are then made in threads, so that a caller can stop waiting.
    """

    remote = True

    @abstractmethod
    def get(self, key: str) -> Any | None:
        """The value under `key`, or `None`."""

    @abstractmethod
    def set(self, key: str, value: Any, ttl: float, *, size: int | None = None) -> None:
        """Keep `value` for `ttl` seconds. One that is given a `size` may be evicted sooner, to make room."""

    @abstractmethod
    def add(self, key: str, value: Any, ttl: float) -> bool:
        """`set`, only if `key` holds nothing. Says whether it did."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove the value, or all the leases, under `key`."""

    @abstractmethod
    def lease(self, key: str, holder: str, limit: int, ttl: float) -> float:
        """Take one of `limit` leases for `ttl` seconds, or renew the one that `holder` has.

        Returns 0 on success, and otherwise the seconds until a lease runs out. Unless `limit` is 1,
        every lease under one key has the same `ttl`.
        """

    @abstractmethod
    def release(self, key: str, holder: str) -> None:
        """End the lease of `holder` early."""

    # What follows is built on the six operations. A backend of ours replaces it by something quicker.

    def _delete_if(self, key: str, value: Any) -> bool:
        """Remove `key` if it holds `value`. Says whether it did."""
        if self.get(key) != value:
            return False
        self.delete(key)
        return True

    def _extend(self, key: str, ttl: float) -> bool:
        """Keep an evictable value for `ttl` seconds from now. If this says no, `set` it again."""
        return False

    def _renew(self, leases: Sequence[LeaseTerms]) -> None:
        """Renew many leases in about the time of one."""
        renewals = [pools.submit((id(self), "renewals"), partial(self.lease, *terms)) for terms in leases]
        errors = [error for renewal in renewals if (error := renewal.exception()) is not None]
        if errors:
            raise errors[0]

    def _identity(self) -> str:
        """A text that is equal for store objects which hold the same entries."""
        return object_token(self)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A subclass that changes an operation inherits no shortcut, which would go around that change."""
        super().__init_subclass__(**kwargs)
        for name in _SHORTCUTS:
            nearest = next(base for base in cls.__mro__ if vars(base).keys() & {name, *_OPERATIONS})
            if name not in vars(nearest):
                setattr(cls, name, vars(Store)[name])

    def __deepcopy__(self, memo: dict[int, Any]) -> Store:
        return self
