"""`KeyNamespace`: the store that an action's policies use, and the prefix of their keys in it."""

from __future__ import annotations

import os
from typing import Any

from portact.calls.spec import ActionSpec
from portact.stores.keys import Scope, value_key, version_1_key
from portact.stores.memory import DEFAULT, store_of


class KeyNamespace:
    """The store and the key prefix of an action.

    In a store that the user gives, actions of the same name share their entries. In the default store each
    action has its own, which it shares only with its copies.
    """

    def __init__(self, action: ActionSpec) -> None:
        self.store = store_of(action)
        self.has_explicit_store = self.store is not DEFAULT
        # Kept on the action, so that a copy with other options spends the same limits.
        namespace_id = vars(action).setdefault("_namespace_id", os.urandom(16).hex())
        self._prefix = action.name if self.has_explicit_store else namespace_id

    def key(self, kind: str, scope: Scope | None, *parts: Any) -> str:
        """A key that is the same in every process. Raises `NotData` for a part that is not data."""
        scoped = parts if scope is None else {"scope": scope, "parts": parts}
        return f"{kind}:{self._prefix}:{value_key(scoped)}"

    def version_1_key(self, kind: str, *parts: Any) -> str:
        """The key under which a release with no scopes kept the same entry. Raises `NotData`."""
        return f"{kind}:{self._prefix}:{version_1_key(parts)}"
