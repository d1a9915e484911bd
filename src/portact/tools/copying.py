"""Deep copies and pickles of actions, which frameworks and task queues make without being asked."""

from __future__ import annotations

import copy
import inspect
import sys
from contextlib import suppress
from typing import Any, TypeVar

from portact.calls.arguments.callables import underlying

T = TypeVar("T")


def deep_copy(action: T, memo: dict[int, Any]) -> T:
    """A deep copy of `action` that shares each attribute which cannot be copied, such as a client."""
    twin = memo[id(action)] = copy.copy(action)
    state: Any = object.__getstate__(twin)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    for name, value in {**(attributes or {}), **slots}.items():
        known = len(memo)
        try:
            object.__setattr__(twin, name, copy.deepcopy(value, memo))
        except Exception:
            for key in list(memo)[known:]:  # Half-made copies must not stand in for their originals.
                del memo[key]
    return twin


def resolve_annotations(function: Any) -> None:
    """Replace the postponed annotations of a script's function by the types that they name.

    cloudpickle sends such a function by value, with only those globals that its body uses.
    """
    function = underlying(function)
    if getattr(function, "__module__", None) == "__main__":
        names = vars(sys.modules["__main__"])
        with suppress(Exception):  # It names a local class. That is reported where it is unpickled.
            function.__annotations__.update(inspect.get_annotations(function, globals=names, eval_str=True))
