"""Parsing the text protocol: Thought, Action and Final Answer, in all the ways that models write them."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple, Self

from portact.calls.spec import parameters_of
from portact.models.provider import RequestedCall
from portact.schema.payload import decode
from portact.text.rendering import render
from portact.tools.toolkit import Toolkit

_LABEL = re.compile(
    r"^[ \t*#]{0,8}(thought|action input|action|observation|final answer)(?: \d{1,3})?\**:(?:\*\*)?",
    re.I | re.M,
)
_ANSWER = re.compile(r"\bFinal Answer\**:(?:\*\*)?")
_NO_ACTION = frozenset({"", "none", "n/a", "final"})
_FINISH = frozenset({"finish", "final answer"})
_LONGEST_LABEL = 32
_NAMED = re.compile(r"[`*\s]*+(final answer|[^\s`*(\[{]*+)[`*\s]*+(.*)", re.DOTALL | re.I)
_INPUT = re.compile(r"(?:action input|input|arguments|args)?\**:[*\s]*+", re.I)
_REMARK = re.compile(r"(?<=[}`])[ \t]*+\n\s*+[^\W\d][^{}`]*+\Z")
# An object, a fence, nothing, `key=value`, or several lines.
_NO_LONE_VALUE = re.compile(r"""["'`]?\{|```|(?:none|null|n/a)?\Z|["']?\w++["']?\s*+[=:](?!//)|.*\n""", re.I)


class ParsedAction(NamedTuple):
    """An Action and its Input, as the model wrote them.

    Attributes:
        given: What is marked as the input.
        rest: Otherwise, what follows the name. It may be only a remark, so it is never a lone value.
    """

    name: str
    given: str | None = None
    rest: str = ""

    @classmethod
    def read(cls, action: str) -> Self:
        """Parse the text after an `Action:` label.

        It may be `name`, `name {...}`, `name(...)`, `name[...]`, or both name and input in one JSON object.
        """
        with suppress(ValueError):
            match decode(_without_remark(action)):
                case {"action": str(name), "action_input": given} | {"name": str(name), "arguments": given}:
                    return cls(name, render(given))
        found = _NAMED.fullmatch(action)
        name, rest = found.groups() if found else ("", "")
        if rest[:1] + rest[-1:] in ("()", "[]"):
            return cls(name, rest[1:-1].strip())
        label = _INPUT.match(rest)
        if label:
            return cls(name, rest[label.end() :])
        return cls(name, rest=rest)

    @property
    def value(self) -> str:
        """The input as one text, without its quotes."""
        given = self.given or ""
        with suppress(ValueError):
            if isinstance(text := decode(given), str):
                return text
        return given[1:-1] if re.fullmatch(r"'[^']*'|`[^`]*`", given) else given

    def call(self, actions: Toolkit) -> RequestedCall:
        """The tool call. A bare value is taken as the argument if the action has one, required, parameter."""
        if self.name in actions and not _NO_LONE_VALUE.match(self.given or ""):
            parameters = parameters_of(actions[self.name])
            names = parameters.names
            if len(names) == 1 and parameters.schema.get("required"):
                return RequestedCall("", self.name, render({names[0]: self.value}))
        return RequestedCall("", self.name, _without_remark(self.rest if self.given is None else self.given))


def _without_remark(body: str) -> str:
    """`body` without any prose on the lines after its JSON. Cut-off JSON is left as it is."""
    found = _REMARK.search(body)
    return body[: found.start()] if found else body


class ParsedReply(NamedTuple):
    """A parsed reply: a thought, with tool calls, a final answer, or neither."""

    thought: str
    calls: list[RequestedCall]
    answer: str | None = None


def parse_reply(text: str, actions: Toolkit) -> ParsedReply:
    """Parse a reply. An Observation, or an answer after an Action, is ignored, as no tool has run yet."""
    before, answer = _split(text)
    thought, *parts = _LABEL.split(before)
    written: list[ParsedAction] = []
    for label, body in zip(map(str.lower, parts[::2]), map(str.strip, parts[1::2]), strict=True):
        if label == "observation":
            break
        if label == "action":
            written.append(ParsedAction.read(body))
        elif label == "action input" and written:
            written[-1] = written[-1]._replace(given=body)
        elif not written:
            thought += body
    calls = []
    for each in written:
        if each.name in actions or each.name.lower() not in _NO_ACTION | _FINISH:
            calls.append(each.call(actions))
        elif each.name.lower() in _FINISH and each.given:
            answer = answer or each.value
    if calls:
        return ParsedReply(thought.strip(), calls)
    if answer is None and not parts:
        answer = text
    return ParsedReply(thought.strip(), [], answer and answer.strip())


class AnswerFilter:
    """A filter for a streamed reply. Called with each piece, it returns the part that is final answer."""

    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions
        self._buffered: list[str] = []
        self._tail = ""
        self._saw_label = False
        self._is_answer: bool | None = None

    def __call__(self, piece: str) -> str:
        if self._is_answer is not None:
            return piece if self._is_answer else ""
        self._buffered.append(piece)
        self._tail = self._tail[-_LONGEST_LABEL:] + piece
        self._saw_label = self._saw_label or "final answer" in self._tail.lower()
        if not self._saw_label:
            return ""
        text = "".join(self._buffered)
        if (answer := _split(text)[1]) is None:
            self._saw_label = False
        elif answer.strip("* \t\n"):
            self._is_answer = not parse_reply(text, self._actions).calls
        return answer.lstrip() if answer and self._is_answer else ""


def _split(text: str) -> tuple[str, str | None]:
    """The text before the answer's label, and after it. A label in mid-line counts only with no Action."""
    labels = list(_LABEL.finditer(text))
    found = next((label for label in labels if label[1].lower() == "final answer"), None)
    if found is None and not any(label[1].lower() == "action" for label in labels):
        found = _ANSWER.search(text)
    return (text, None) if found is None else (text[: found.start()], text[found.end() :])
