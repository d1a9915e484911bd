"""What an action returns, and the text that a model reads of it."""

from __future__ import annotations

import json
import reprlib
from enum import Enum
from typing import Any

from pydantic_core import to_json


class FailureText(str):
    """The text of a failed call. The type lets a guard tell it from a result in any framework."""

    __slots__ = ()


class ActionOutput:
    """The result of one call.

    Args:
        action_name: The action that produced it.
        output_value: The real value or, for a failure, its message.
        grade: 0 is a failure. Higher grades are the author's own, for routing.
        note: A remark for the model, which it reads after the value.
        artifact: The value is for the user, as a chart is. The model reads only the note, and the
            value is listed in `RunResult.artifacts`.
    """

    __slots__ = ("_limit", "_text", "action_name", "artifact", "grade", "note", "output_value")
    __match_args__ = ("action_name", "output_value", "grade", "note", "artifact")

    def __init__(
        self,
        action_name: str,
        output_value: Any,
        grade: int = 1,
        note: str | None = None,
        artifact: bool = False,
    ) -> None:
        self.action_name = action_name
        self.output_value = output_value
        self.grade = grade
        self.note = note
        self.artifact = artifact
        self._limit: int | None = None
        self._text: str | None = None

    @property
    def ok(self) -> bool:
        return self.grade > 0

    @property
    def text(self) -> str:
        """What the model reads: a string as it is, anything else as JSON, a failure after `Error:`."""
        text = self._text
        if text is None:
            if self.grade <= 0 or self.note or self.artifact:
                text = self._compose()
            else:
                value = self.output_value
                text = f"{value}" if type(value) is int and value.bit_length() < 64 else render(value)
                if self._limit is not None and len(text) > self._limit:
                    text = _cut(text, "", self._limit)
            self._text = text
        return text

    def _compose(self) -> str:
        if self.artifact:
            text, note = render(self.note or f"{self.action_name} made an artifact for the user."), ""
        else:
            text, note = render(self.output_value), f"\n{render(self.note)}" if self.note else ""
        failed = self.grade <= 0
        if failed and not text.startswith("Error:"):
            text = f"Error: {text}"
        if self._limit is not None and len(text) + len(note) > self._limit:
            text = _cut(text, note, self._limit)
        else:
            text += note
        return FailureText(text) if failed else text

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ActionOutput):
            return NotImplemented
        return all(getattr(self, field) == getattr(other, field) for field in self.__match_args__)

    def __repr__(self) -> str:
        return f"ActionOutput({self.action_name!r}, {self.output_value!r}, grade={self.grade})"


def render(value: Any) -> str:
    """Any value as text. Never raises: the call has succeeded, and a reported failure invites a repeat."""
    if isinstance(value, str) and not isinstance(value, Enum):
        # A lone surrogate, as found in file names, would crash the model client's encoder.
        return value if value.isascii() else value.encode(errors="replace").decode()
    try:
        return to_json(value, bytes_mode="base64", inf_nan_mode="strings", fallback=_plain).decode()
    except Exception:
        return _awkward(value)


def _awkward(value: Any) -> str:
    """What Pydantic cannot write: a lone surrogate inside, a cycle, a failing method."""
    try:
        return render(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_plain))
    except Exception:
        return render(_LAST_RESORT.repr(value))


def _plain(value: Any) -> Any:
    """Frames and arrays as JSON data: their own `str` leaves rows out without saying which."""
    if hasattr(value, "to_dicts"):
        return value.to_dicts()
    if hasattr(value, "to_dict") and hasattr(value, "index"):
        if hasattr(value, "notna"):  # pandas has three kinds of missing value, and none is JSON.
            value = value.astype(object).where(value.notna(), None)
        if not hasattr(value, "columns"):
            return value.to_dict()
        return (value.reset_index() if any(value.index.names) else value).to_dict("records")
    listed = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return listed() if listed else str(value)


def _cut(text: str, note: str, limit: int) -> str:
    notes = f"\n[Output truncated: cut from {len(text):,} characters. Ask for less to see the rest.]"
    notes += note[:limit]
    # The notes count against the limit, unless that would leave little of the text.
    return text[: limit - len(notes) if limit > 2 * len(notes) else limit] + notes


_LAST_RESORT = reprlib.Repr()
_LAST_RESORT.maxstring = _LAST_RESORT.maxother = _LAST_RESORT.maxlist = _LAST_RESORT.maxdict = 10_000
