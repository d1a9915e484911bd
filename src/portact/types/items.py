"""`Items`: the list that stands for an iterator which an action returned."""

from __future__ import annotations

from typing import Any


class Items(list[Any]):
    """The items of an iterator that has been read. `next` still gives them one by one, and removes none."""

    __slots__ = ("_position",)

    def __next__(self) -> Any:
        position = getattr(self, "_position", 0)
        if position >= len(self):
            raise StopIteration
        self._position = position + 1
        return self[position]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain list."""
        return list, (list(self),)
