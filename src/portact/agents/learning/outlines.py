"""Outlines of results, by which a served plan notices that the agent might have taken another branch.

An agent that cancelled ten open orders has not shown what it does with one that has been shipped. So a plan
goes on only while its results are like those of the runs that it was learned from.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from pydantic import BaseModel

from portact.agents.learning.example import Example, short_hash
from portact.schema.names import snake_case

Outline = dict[str, str]
"""The kind of each value in one result, by its path."""

_RECENT_RUNS = 50
_MOST_VALUES = 100
_MOST_STATUSES = 8
_TEXT, _STATUS = "text", "status "
_STATUS_NAMES = frozenset({"status", "state", "stage", "type", "kind", "tier", "role", "outcome", "error"})
_FEW_WORDS = re.compile(r"[^\W\d]{1,20}(?:[ -][^\W\d]{1,20}){0,2}")


def kind_of(value: Any) -> str:
    """What a value is, as far as an agent's words or choices mostly depend on it: zero, true, text..."""
    if not value or value is True:
        return repr(value or False)
    if isinstance(value, int | float):
        return "positive" if value > 0 else "negative"
    return _TEXT


def may_be_status(path: str, value: Any) -> bool:
    """Whether a value is named as a status is, or is spelt as one, and not as a name or an id."""
    if snake_case(path.rpartition(".")[2]).split("_")[-1] in _STATUS_NAMES:
        return True
    return (
        isinstance(value, str) and (value.islower() or value.isupper()) and bool(_FEW_WORDS.fullmatch(value))
    )


def outline_of(result: Any, passed_on: Collection[str]) -> Outline:
    """The outline of a result as JSON data. A status is kept as a hash.

    Args:
        passed_on: The paths of the values that later steps take. They may be anything.
    """
    outline = {}
    for path, value in islice(_fields(result, ""), _MOST_VALUES):
        if path not in passed_on:
            outline[path] = _outline_of_value(path, value)
    return outline


def _outline_of_value(path: str, value: Any) -> str:
    if isinstance(value, str) and path in ("", "message"):  # Such as "Order 7 is open."
        return _STATUS + short_hash(re.sub(r"\b[0-9]+", "", value))
    return _STATUS + short_hash(value) if may_be_status(path, value) else kind_of(value)


class UsualResult(BaseModel):
    """What one step's result has been like.

    Attributes:
        kinds: For each path, the kinds that its value has had. `None` stands for a missing value.
        has_fixed_fields: False if the keys are data themselves, so that most results have other paths.
    """

    kinds: dict[str, set[str | None]]
    has_fixed_fields: bool

    def allows(self, outline: Outline) -> bool:
        """Whether a result has nothing that the earlier ones lacked."""
        known, given = self.kinds.keys(), outline.keys()
        for path in known | given if self.has_fixed_fields else known & given:
            kind, earlier = outline.get(path), self.kinds.get(path, set())
            if kind not in earlier and not (_is_status(kind) and _TEXT in earlier):
                return False
        return True


def usual_results(runs: Sequence[Example]) -> dict[str, UsualResult]:
    """By step, what a route's latest runs had. A question that is asked again counts once."""
    outlines: dict[str, dict[Any, Outline]] = {}
    for run in runs[-_RECENT_RUNS:]:
        for step, outline in run.outlines.items():
            outlines.setdefault(step, {})[*run.arguments.values(), *outline.values()] = outline
    return {step: _usual(list(different.values())) for step, different in outlines.items()}


def _usual(outlines: list[Outline]) -> UsualResult:
    kinds = {}
    for path in {path for outline in outlines for path in outline}:
        kinds[path] = seen = {outline.get(path) for outline in outlines}
        statuses = set(filter(_is_status, seen))
        if len(statuses) > _MOST_STATUSES or not are_few(len(statuses), len(outlines)):
            kinds[path] = seen - statuses | {_TEXT}
    return UsualResult(
        kinds=kinds, has_fixed_fields=are_few(len(set(map(frozenset, outlines))), len(outlines))
    )


def are_few(different: int, runs: int) -> bool:
    """Whether so many different values in so many runs are a fixed set, and not data such as names."""
    return 2 * different <= runs + 1


def _is_status(kind: str | None) -> bool:
    return kind is not None and kind.startswith(_STATUS)


def _fields(data: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each value with its path. A list's first item stands for all."""
    if not data or not isinstance(data, dict | list):
        yield path, data
        return
    for key, item in data.items() if isinstance(data, dict) else [(0, data[0])]:
        yield from _fields(item, f"{path}.{key}" if path else str(key))
