"""`Caller`: whom a request or a call is for. It defines "the same caller" inside a run."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from portact.stores.keys import NotData, canonical_text, object_token, value_key


class Caller:
    """Whom a request or a call is for, told by its `deps`.

    A request has one caller throughout, even if its agent changes `deps` meanwhile.

    Args:
        request: Any object that stands for the request in which these `deps` were given.
    """

    def __init__(self, deps: Any, request: object) -> None:
        self.deps = deps
        self._request = request

    @property
    def key(self) -> str:
        """Equal for equal `deps`. An object in them that is not data equals only itself."""
        return self._identity[0]

    @property
    def is_by_value(self) -> bool:
        """Whether `deps` are data throughout, so that `key` is the same in every process."""
        return self._identity[1]

    def acting_for(self, deps: Any) -> Caller:
        """The caller of a single call in this request that is given `deps` of its own."""
        return Caller(deps, self._request)

    def is_surely(self, other: Caller) -> bool:
        """Whether `other`, whose key is equal, is certainly the same caller.

        An object that cannot be compared by value may stand for another user in each request, as a web
        framework's `current_user` does.
        """
        return self.is_by_value or self._request is other._request

    @cached_property
    def _identity(self) -> tuple[str, bool]:
        try:
            return value_key(self.deps), True
        except NotData:
            return value_key(canonical_text(self.deps)), False
        except Exception:  # A mapping of the user's may raise anything when it is read.
            return object_token(self.deps), False
