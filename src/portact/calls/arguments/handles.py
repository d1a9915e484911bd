"""Replacing the handles in a call's arguments by their values, within the limits on arguments."""

from __future__ import annotations

from typing import Any

from portact.calls.truncation import size_of
from portact.errors import ActionError
from portact.schema.size_limits import MAX_ARGUMENT_SIZE, MAX_DEPTH, size_violation
from portact.stores.keys import Scope
from portact.stores.references import InlineRef, look_up, replaced
from portact.text.rendering import as_data

_CONTAINERS = (dict, list, tuple)


class HandleExpander:
    """Replaces the handles in one call's arguments. Each is read once, however often it occurs.

    Handles exist to pass on what is too large to send, so the largest value does not count against the size
    limit. All else does, each time that it occurs. A few bytes could otherwise stand for gigabytes.
    """

    def __init__(self, arguments: dict[str, Any], scope: Scope | None) -> None:
        self._arguments, self._scope = arguments, scope
        self._values: dict[str | int, Any] = {}
        self._sizes: dict[str | int, int] = {}
        self._unmeasured: list[str] = []
        self._uses = self._total = self._largest = 0

    def with_values(self) -> dict[str, Any]:
        """The arguments with each handle's value. If they hold no handle, the same object.

        Raises `ActionError` for a stale handle, and past a limit.
        """
        whole: dict[str, Any] = replaced(self._arguments, self._value)
        if whole is self._arguments:
            return whole
        counted = self._total - self._largest
        if counted and size_violation(self._arguments, MAX_ARGUMENT_SIZE - counted):
            raise _too_large()
        if self._uses and _is_too_deep(whole):
            raise ActionError(
                f"With what their references stand for, the arguments are nested deeper than the limit of "
                f"{MAX_DEPTH} levels. Send a part of the value."
            )
        return whole

    def with_data(self) -> dict[str, Any]:
        """After `with_values`: the arguments with the JSON that a model would read of each value."""
        data = {name: as_data(value) for name, value in self._values.items()}
        whole: dict[str, Any] = replaced(self._arguments, lambda reference: data[_name(reference)])
        return whole

    def _value(self, reference: str | InlineRef) -> Any:
        name = _name(reference)
        is_repeat = name in self._values
        if isinstance(reference, InlineRef):
            self._values[name] = reference.value
            if is_repeat:  # A plan's own value is no handle, so only its repeats count.
                self._total += self._size(name)
        else:
            if not is_repeat:
                self._values[name] = look_up(reference, self._scope)
            self._count(reference)
        if self._total - self._largest > MAX_ARGUMENT_SIZE:
            raise _too_large()
        return self._values[name]

    def _count(self, handle: str) -> None:
        """Count one use of a handle. Measuring waits for a second, as most calls have only one."""
        self._uses += 1
        self._unmeasured.append(handle)
        while self._uses > 1 and self._unmeasured:
            size = self._size(self._unmeasured.pop())
            self._total += size
            self._largest = max(self._largest, size)

    def _size(self, name: str | int) -> int:
        if name not in self._sizes:
            self._sizes[name] = size_of(self._values[name])
        return self._sizes[name]


def _name(reference: str | InlineRef) -> str | int:
    return id(reference.value) if isinstance(reference, InlineRef) else reference


def _too_large() -> ActionError:
    return ActionError(
        f"With what their references stand for, the arguments are larger than the limit of "
        f"{MAX_ARGUMENT_SIZE:,} characters. Send fewer references at a time."
    )


def _is_too_deep(arguments: dict[str, Any]) -> bool:
    """Whether the arguments exceed `MAX_DEPTH`. It does not recurse, as a value may contain itself."""
    level: list[Any] = [arguments]
    for _ in range(MAX_DEPTH):
        below = {
            id(item): item
            for parent in level
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, _CONTAINERS) and item
        }
        if not below:
            return False
        level = list(below.values())
    return True
