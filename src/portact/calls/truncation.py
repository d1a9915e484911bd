"""How much of a result the model reads. What is large, binary or an artifact is given as a handle."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, Sized
from typing import Any

from portact.stores import references
from portact.stores.base import Store
from portact.stores.keys import Scope
from portact.stores.memory import DEFAULT
from portact.text.rendering import render

_PREVIEW = 1_000


class Presenter:
    """Writes the text of an action's results, within its `max_output_chars`.

    Attributes:
        threshold: A plain text up to this length is shown as it is.
        may_wait: Writing a text may save a reference on a server.
        seed: If it is set, showing an equal result again gives the same handle, and stores no copy.
    """

    def __init__(
        self, limit: int | None = None, by_reference: bool | int = False, store: Store = DEFAULT
    ) -> None:
        self._limit = limit or sys.maxsize
        self._store = store
        self._scope: Scope | None = None
        self.threshold = -1 if by_reference is True else min(by_reference or self._limit, self._limit)
        self.may_wait = store.remote
        self.seed: str | None = None
        if store is not DEFAULT:
            references.register_store(store)

    def for_scope(self, scope: Scope | None) -> Presenter:
        """A presenter whose handles only callers of `scope` can use."""
        if scope is None:
            return self
        scoped = copy.copy(self)
        scoped._scope = scope
        return scoped

    def seeded(self, seed: str) -> Presenter:
        """A presenter for one stored result, which has one handle however often it is shown."""
        seeded = object.__new__(Presenter)  # Several times quicker than `copy`, and each cache hit does it.
        vars(seeded).update(vars(self), seed=seed)
        return seeded

    def failure(self, message: Any, note: str | None) -> str:
        """The text of a failed call."""
        text, note = render(message), _line(note)
        if not text.startswith("Error:"):
            text = f"Error: {text}"
        if len(text) + len(note) <= self._limit:
            return text + note
        return self._cut(
            text, f"\n[Output truncated: cut from {len(text):,} characters.]{note[: self._limit]}"
        )

    def artifact(self, action_name: str, value: Any, note: str | None) -> str:
        """The text of a result that is for the user: its note, and a handle."""
        text = render(note or f"{action_name} made an artifact for the user.")
        return self._cut(text, f"\n[{self._handle_hint(value)}]")

    def success(self, value: Any, note: str | None = None, text: str | None = None) -> str:
        """The text of any other result. `text` is the rendered value, if the caller has it already."""
        note = _line(note)
        if is_binary(value):
            return f"[Binary data, {size_of(value):,} bytes. {self._handle_hint(value)}]{note}"
        if text is None:
            text = render(value)
        if len(text) + len(note) > self._limit:
            return self._shortened(value, text, note)
        if len(text) > self.threshold:
            return f"{text}{note}\n[{self._handle_hint(value, text)}]"
        return text + note

    def preview(self, value: Any) -> str | None:
        """A shortened text and a handle for `value`, or `None` if it is small enough to read."""
        text = render(value)
        return self._shortened(value, text, "") if len(text) > self._limit else None

    def _shortened(self, value: Any, text: str, note: str) -> str:
        # A model would take the keys of {"rows": [...]} for a count of the rows.
        is_counted = isinstance(value, Sized) and not isinstance(value, str | Mapping)
        items = f"{len(value):,} items, " if is_counted else ""
        hint = self._handle_hint(value, text)
        notes = f"\n[Output truncated: cut from {items}{len(text):,} characters. {hint}]"
        # A long text is worth reading up to the limit. A long table would only tempt the model to retype it.
        shown = text if isinstance(value, str) else text[:_PREVIEW]
        return self._cut(shown, notes + note[: self._limit])

    def _handle_hint(self, value: Any, text: str | None = None) -> str:
        """Save `value`, and say how to use it. `text` is the rendered value, if the caller has it."""
        content = _content(value) if text is None else text
        handle = None
        if self.seed is not None:
            data = content.encode(errors="surrogatepass") if isinstance(content, str) else bytes(content)
            handle = references.stable_handle(self.seed, self._scope, data)
        handle = references.save(self._store, value, len(content), self._scope, handle)
        return f'To hand all of it to a tool, pass "{handle}" in place of the value.'

    def _cut(self, text: str, notes: str) -> str:
        """The notes count against the limit, unless that would leave little of the text."""
        room = self._limit - len(notes) if self._limit > 2 * len(notes) else self._limit
        return text[:room] + notes


def is_binary(value: Any) -> bool:
    """Whether `value` is bytes or an image, which a model cannot read as text."""
    return isinstance(value, bytes | bytearray | memoryview) or hasattr(type(value), "getpixel")


def size_of(value: Any) -> int:
    """The size of a value: its bytes, or the characters of its text."""
    return len(_content(value))


def _content(value: Any) -> str | bytes | bytearray | memoryview:
    if isinstance(value, str | bytes | bytearray | memoryview):
        return value
    return value.tobytes() if is_binary(value) else render(value)


def _line(note: str | None) -> str:
    return f"\n{render(note)}" if note else ""
