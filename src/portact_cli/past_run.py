"""One past run of an agent, as `portact learn` reads it from a log or a recording."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple

from portact import Toolkit
from portact.agents.learning.made_calls import MadeCall, logged_calls
from portact.stores.keys import Scope


class Reason(Enum):
    """Why nothing is learned from a run. Each value completes "Left out as ..."."""

    BAD_LINE = "the line cannot be read"
    HISTORY = "the question has history or files"
    FAILED_CALL = "a call failed"
    NO_ANSWER = "the agent itself gave no answer"
    OVERLAP = "it overlaps another run in time"
    LENGTH = "the question is empty or too long"
    OLD = "its scope is full of later runs"


class LeftOut(NamedTuple):
    """A run that nothing is learned from. `place` says where it was read."""

    place: str
    reason: Reason


class PastRun(NamedTuple):
    """A run to learn from. `place` says where it was read."""

    place: str
    query: str
    calls: list[MadeCall]
    answer: Any = None
    scope: Scope | None = None


def calls_of_turns(turns: Iterable[list[dict[str, Any]]], actions: Toolkit) -> list[MadeCall]:
    """The calls of a model's turns, in the order in which a guard would teach them.

    A model lists parallel reads in any order, and its runs should agree all the same.
    """
    ordered = []
    for turn in turns:
        calls = logged_calls(turn, actions)
        if all(call.name in actions and actions[call.name].read_only for call in calls):
            calls.sort(key=lambda call: actions[call.name].tool_name)
        ordered += calls
    return ordered
