"""`ActionOutput`: what an action returns, and the text that a model reads of it."""

from __future__ import annotations

from typing import Any

from portact.calls.media import media_in, split_media
from portact.calls.truncation import Presenter
from portact.text.rendering import render
from portact.types.media import Media
from portact.types.records import FailureText, UnknownOutcomeText
from portact.types.tool_results import never_blank

_WHOLE = Presenter()


class ActionOutput:
    """The result of one call.

    Args:
        action_name: The action that produced it.
        output_value: The real value or, for a failure, its message.
        grade: 0 is a failure. Higher grades are the author's own, for routing.
        note: A remark for the model, which it reads after the value.
        artifact: The value is for the user, as a chart is. The model reads only the note and a
            handle. The value goes to the framework's side channel, and to `RunResult.artifacts`.

    Attributes:
        error: The exception behind a failure, if there is one.
        is_unknown: The call failed in a way that leaves open whether it took effect.
        control: What the function returned to steer its framework, such as a LangGraph `Command`.
    """

    __slots__ = ("_presenter", "_text", "action_name", "artifact", "grade", "note", "output_value")
    __match_args__ = ("action_name", "output_value", "grade", "note", "artifact")

    error: BaseException | None = None
    is_unknown: bool = False
    control: Any = None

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
        """Whether the call succeeded."""
        return self.grade > 0

    @property
    def media(self) -> list[Media]:
        """The files in the value, which the model is shown next to `text`. An artifact shows it none."""
        return media_in(self.output_value) if self.ok and not self.artifact else []

    @property
    def text(self) -> str:
        """What the model reads: a string as it is, anything else as JSON, a failure after `Error:`.

        A blank string is `(no output)`, since providers refuse an empty result.
        """
        if self._text is None:
            self._text = never_blank(self._write_text())
        return self._text

    def _write_text(self) -> str:
        value, presenter = self.output_value, self._presenter
        if not self.ok:
            marked = UnknownOutcomeText if self.is_unknown else FailureText
            return marked(presenter.failure(value, self.note))
        if self.artifact:
            return presenter.artifact(self.action_name, value, self.note)
        if type(value) is not str and type(value) is not int:
            value, _ = split_media(value)
            return presenter.success(value, self.note)
        text = f"{value}" if type(value) is int and value.bit_length() < 64 else render(value)
        if self.note or len(text) > presenter.threshold:
            return presenter.success(value, self.note, text)
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return ActionOutput, tuple(fields_of(self).values())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ActionOutput):
            return NotImplemented
        return all(getattr(self, field) == getattr(other, field) for field in self.__match_args__)

    def __repr__(self) -> str:
        return f"ActionOutput({self.action_name!r}, {self.output_value!r}, grade={self.grade})"


class FailedOutput(ActionOutput):
    """A failure that keeps its exception, and whether the call may have taken effect."""

    __slots__ = ("error", "is_unknown")

    def __init__(
        self,
        action_name: str,
        message: Any,
        note: str | None = None,
        error: BaseException | None = None,
        is_unknown: bool = False,
    ) -> None:
        super().__init__(action_name, message, 0, note)
        self.error, self.is_unknown = error, is_unknown

    def __reduce__(self) -> tuple[Any, ...]:
        """The exception is left out, as many cannot be pickled."""
        return FailedOutput, (self.action_name, self.output_value, self.note, None, self.is_unknown)


class RenderedOutput(ActionOutput):
    """An output whose text is given. Writing the text again would give the model another handle."""

    __slots__ = ()

    def __init__(self, text: str | None, **fields: Any) -> None:
        super().__init__(**fields)
        self._text = text


class ControlOutput(ActionOutput):
    """An output that also holds a framework's control value. Only that framework's tool passes it on."""

    __slots__ = ("control",)

    def __init__(self, control: Any, output: ActionOutput) -> None:
        super().__init__(**fields_of(output))
        self.control = control
        if isinstance(output, RenderedOutput | ControlOutput):
            self._text = output._text


def fields_of(output: ActionOutput) -> dict[str, Any]:
    """The keywords that build an equal `ActionOutput`."""
    return {name: getattr(output, name) for name in output.__match_args__}


def with_note(output: ActionOutput, note: str) -> ActionOutput:
    """A copy of `output`, with one more line in its note."""
    noted = presented(output, output.action_name, output._presenter)
    noted.note, noted._text = f"{output.note}\n{note}" if output.note else note, None
    return noted


def presented(value: Any, action_name: str, presenter: Presenter) -> ActionOutput:
    """A new output for what a function or a policy returned, whose text `presenter` will write."""
    output: ActionOutput
    if isinstance(value, FailedOutput) and not value.ok:
        output = FailedOutput(
            value.action_name, value.output_value, value.note, value.error, value.is_unknown
        )
    elif isinstance(value, RenderedOutput):
        output = RenderedOutput(value._text, **fields_of(value))
    elif isinstance(value, ControlOutput):
        output = ControlOutput(value.control, value)
    elif isinstance(value, ActionOutput):
        output = ActionOutput(value.action_name, value.output_value, value.grade, value.note, value.artifact)
    else:
        output = ActionOutput(action_name, value)
    if isinstance(value, ActionOutput) and (seed := value._presenter.seed) is not None:
        presenter = presenter.seeded(seed)
    output._presenter = presenter
    return output


def with_stable_handle(output: ActionOutput, seed: str) -> ActionOutput:
    """Give `output` the same handle as every equal output with this secret `seed`, and return it."""
    output._presenter = output._presenter.seeded(seed)
    return output


def preview(output: ActionOutput, value: Any) -> str | None:
    """A shortened text and a handle for `value`, if it is too large to read within the limits of `output`."""
    return output._presenter.preview(value)
