"""Thought, Action and Final Answer, as models write them."""

from __future__ import annotations

import re
from typing import NamedTuple

from portact.agents.provider import RequestedCall
from portact.agents.react.calling import Written
from portact.core.toolkit import Toolkit

_LABEL = re.compile(
    r"^[ \t*#]{0,8}(thought|action input|action|observation|final answer)(?: \d{1,3})?\**:(?:\*\*)?",
    re.I | re.M,
)
_ANSWER = re.compile(r"\bFinal Answer\**:(?:\*\*)?")
_NO_ACTION = frozenset({"", "none", "n/a", "final"})
_FINISH = frozenset({"finish", "final answer"})
_LONGEST_LABEL = 32


class Reading(NamedTuple):
    """A reply holds calls, or an answer, or only a thought."""

    thought: str
    calls: list[RequestedCall]
    answer: str | None = None


def read(text: str, actions: Toolkit) -> Reading:
    """An Observation, or an answer after an Action, is made up: no tool has run yet."""
    before, answer = _split(text)
    thought, *parts = _LABEL.split(before)
    written: list[Written] = []
    for label, body in zip(map(str.lower, parts[::2]), map(str.strip, parts[1::2]), strict=True):
        if label == "observation":
            break
        if label == "action":
            written.append(Written.read(body))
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
        return Reading(thought.strip(), calls)
    if answer is None and not parts:
        answer = text
    return Reading(thought.strip(), [], answer and answer.strip())


class AnswerFilter:
    """Given a reply piece by piece, gives back only what belongs to its answer."""

    def __init__(self, actions: Toolkit) -> None:
        self._actions = actions
        self._held: list[str] = []
        self._tail = ""
        self._marked = False
        self._passes: bool | None = None

    def __call__(self, piece: str) -> str:
        if self._passes is not None:
            return piece if self._passes else ""
        self._held.append(piece)
        self._tail = self._tail[-_LONGEST_LABEL:] + piece
        self._marked = self._marked or "final answer" in self._tail.lower()
        if not self._marked:
            return ""
        text = "".join(self._held)
        if (answer := _split(text)[1]) is None:
            self._marked = False
        elif answer.strip("* \t\n"):
            self._passes = not read(text, self._actions).calls
        return answer.lstrip() if answer and self._passes else ""


def _split(text: str) -> tuple[str, str | None]:
    """What stands before the answer's label, and after it. In mid-line, it may be part of an argument."""
    labels = list(_LABEL.finditer(text))
    found = next((label for label in labels if label[1].lower() == "final answer"), None)
    if found is None and not any(label[1].lower() == "action" for label in labels):
        found = _ANSWER.search(text)
    return (text, None) if found is None else (text[: found.start()], text[found.end() :])
