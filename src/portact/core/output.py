"""What an action returns, and the text that a model reads of it."""

from __future__ import annotations

from typing import Any

from portact.core.presenting import Presenter, is_binary
from portact.core.rendering import render

_WHOLE = Presenter()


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
        artifact: The value is for the user, as a chart is. The model reads only the note and a
            handle. The value goes to the framework's side channel, and to `RunResult.artifacts`.
    """

    __slots__ = ("_presenter", "_text", "action_name", "artifact", "grade", "note", "output_value")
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
        self._presenter = _WHOLE
        self._text: str | None = None

    @property
    def ok(self) -> bool:
        return self.grade > 0

    @property
    def text(self) -> str:
        """What the model reads: a string as it is, anything else as JSON, a failure after `Error:`."""
        text = self._text
        if text is None:
            value, presenter = self.output_value, self._presenter
            kind = type(value)
            if self.grade <= 0:
                text = FailureText(presenter.failure(self))
            elif self.note or self.artifact or (kind is not int and kind is not str and is_binary(value)):
                text = presenter.success(self)
            else:
                text = f"{value}" if kind is int and value.bit_length() < 64 else render(value)
                if len(text) > presenter.threshold:
                    text = presenter.success(self, text)
            self._text = text
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return ActionOutput, tuple(getattr(self, field) for field in self.__match_args__)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ActionOutput):
            return NotImplemented
        return all(getattr(self, field) == getattr(other, field) for field in self.__match_args__)

    def __repr__(self) -> str:
        return f"ActionOutput({self.action_name!r}, {self.output_value!r}, grade={self.grade})"
