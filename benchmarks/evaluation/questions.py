"""The questions, and what counts as the right rows."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Row = dict[str, Any]


@dataclass(frozen=True)
class Question:
    part: str
    database: str
    ask: str
    sql: str
    ordered: bool = False
    chart: bool = False


def load() -> list[Question]:
    parts = _read("questions.yaml") | _read("joins.yaml")
    return [
        Question(part, database, **question)
        for part, databases in parts.items()
        for database, questions in databases.items()
        for question in questions
    ]


def load_examples() -> dict[str, list[dict[str, str]]]:
    """The verified pairs of question and SQL, for each database that has some."""
    return _read("examples.yaml")


def _read(name: str) -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name(name).read_text(encoding="utf-8")))


def same_rows(found: list[Row], expected: list[Row], ordered: bool) -> bool:
    """The same number of rows, each holding its expected values. Names and further columns are free."""
    if len(found) != len(expected):
        return False
    if ordered:
        return all(map(_holds, found, expected))
    left = list(found)
    for wanted in expected:
        if (row := next((row for row in left if _holds(row, wanted)), None)) is None:
            return False
        left.remove(row)
    return True


def _holds(row: Row, wanted: Row) -> bool:
    return all(any(_equal(cell, value) for cell in row.values()) for value in wanted.values())


def _equal(cell: Any, value: Any) -> bool:
    if isinstance(value, float) and isinstance(cell, int | float):
        return math.isclose(cell, value, abs_tol=0.005)  # The model may round to two decimals.
    return bool(cell == value)
