"""How much of a result the model reads. What is large, binary or an artifact is given as a handle."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, Any

from portact.core import references
from portact.core.rendering import render

if TYPE_CHECKING:
    from portact.core.output import ActionOutput
    from portact.stores import Store

_PREVIEW = 1_000


class Presenter:
    """
    Attributes:
        threshold: Plain text up to this length needs no presenting.
        may_wait: Presenting may write to a server.
    """

    def __init__(
        self, limit: int | None = None, by_reference: bool | int = False, store: Store | None = None
    ) -> None:
        self._limit = limit or sys.maxsize
        self._store = store
        self.threshold = -1 if by_reference is True else min(by_reference or self._limit, self._limit)
        self.may_wait = store is not None and store.remote
        if store is not None:
            references.look_in(store)

    def failure(self, output: ActionOutput) -> str:
        text = render(output.output_value)
        text, note = text if text.startswith("Error:") else f"Error: {text}", _line(output.note)
        if len(text) + len(note) <= self._limit:
            return text + note
        return self._cut(
            text, f"\n[Output truncated: cut from {len(text):,} characters.]{note[: self._limit]}"
        )

    def success(self, output: ActionOutput, text: str | None = None) -> str:
        value, note = output.output_value, _line(output.note)
        if output.artifact:
            said = render(output.note or f"{output.action_name} made an artifact for the user.")
            return self._cut(said, f"\n[{self._offer(value, _size(value))}]")
        if is_binary(value):
            return f"[Binary data, {_size(value):,} bytes. {self._offer(value, _size(value))}]{note}"
        text = render(value) if text is None else text
        if len(text) + len(note) <= self._limit:
            offer = f"\n[{self._offer(value, len(text))}]" if len(text) > self.threshold else ""
            return text + note + offer
        return self._shortened(value, text, note)

    def preview(self, value: Any) -> str | None:
        """What stands for `value` if it is too large to read."""
        return self._shortened(value, text, "") if len(text := render(value)) > self._limit else None

    def _shortened(self, value: Any, text: str, note: str) -> str:
        # A model would take the keys of {"rows": [...]} for a count of the rows.
        is_counted = isinstance(value, Sized) and not isinstance(value, str | Mapping)
        items = f"{len(value):,} items, " if is_counted else ""
        notes = (
            f"\n[Output truncated: cut from {items}{len(text):,} characters. {self._offer(value, len(text))}]"
        )
        # More of a text is more to read. More of a table is only more to retype.
        return self._cut(text if isinstance(value, str) else text[:_PREVIEW], notes + note[: self._limit])

    def _offer(self, value: Any, size: int) -> str:
        from portact.stores.memory import DEFAULT

        handle = references.keep(self._store or DEFAULT, value, size)
        return f'To hand all of it to a tool, pass "{handle}" in place of the value.'

    def _cut(self, text: str, notes: str) -> str:
        """The notes count against the limit, unless that would leave little of the text."""
        limit = self._limit
        return text[: limit - len(notes) if limit > 2 * len(notes) else limit] + notes


def is_binary(value: Any) -> bool:
    return isinstance(value, bytes | bytearray | memoryview) or hasattr(type(value), "getpixel")


def _size(value: Any) -> int:
    if isinstance(value, str | bytes | bytearray | memoryview):
        return len(value)
    return len(value.tobytes()) if is_binary(value) else len(render(value))


def _line(note: str | None) -> str:
    return f"\n{render(note)}" if note else ""
