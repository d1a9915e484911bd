"""Rows of any Python values, as typed columns of values that Vega can draw."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal

from portact.errors import ActionError
from portact.schema.payload import decode
from portact.stores.references import PREFIX, dereference
from portact.text.printable import printable
from portact.text.rendering import as_data, render
from portact_actions.words import name_words

Kind = Literal["number", "year", "step", "date", "text"]
"""A step is a whole number that orders rows and measures nothing, such as a month."""

MAX_CELLS = 2_000_000
MAX_COLUMNS = 500
_LONGEST_TEXT = 200
_HUGE = 1e100  # Far beyond this, the arithmetic of an axis overflows.

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)  # Not 01000, which is a code.
_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ].+)?)?", re.ASCII)
_YEARS = {"year", "yr", "fy", "annee", "an", "ano", "anno", "jahr", "exercice"}
_STEPS = {"quarter", "month", "week", "day", "hour", "trimestre", "mois", "semaine", "jour", "heure"}
_TIMES = _YEARS - {"an"} | _STEPS | {"date", "period", "periode"}
_CODES = {"id", "code", "zip", "postcode"}
_RATES = {"per", "par", "by", "last", "this"}


@dataclass(frozen=True, eq=False)
class Column:
    """One column of the data to draw.

    Missing values are `None`. Dates are ISO text with no zone, which every browser shows as written.
    """

    name: str
    kind: Kind
    values: list[Any]

    @cached_property
    def distinct(self) -> list[Any]:
        """The different values, in order of appearance and without `None`."""
        return [value for value in dict.fromkeys(self.values) if value is not None]

    @cached_property
    def magnitude(self) -> float:
        """The largest absolute value."""
        return float(max(map(abs, self.distinct), default=0))

    @cached_property
    def is_time(self) -> bool:
        """Whether the column is a time axis. Text counts if its name is one such as "quarter"."""
        if self.kind == "text":
            return bool(_TIMES.intersection(name_words(self.name)))
        return self.kind != "number"

    @cached_property
    def is_code(self) -> bool:
        """Whether the column's name says that it holds identifiers, and not quantities."""
        return bool(_CODES.intersection(name_words(self.name)[-1:]))

    def take(self, rows: Iterable[int]) -> Column:
        """A copy with only the rows at these positions."""
        return replace(self, values=[self.values[row] for row in rows])


def read_columns(dataset: Any) -> list[Column]:
    """The columns that hold anything. Raises `ActionError` if there is nothing to draw, or too much."""
    rows = _rows(dataset)
    names = list(dict.fromkeys(name for row in rows for name in row))
    if len(names) > MAX_COLUMNS or len(names) * len(rows) > MAX_CELLS:
        raise ActionError(
            f"The dataset has {len(rows):,} rows of {len(names):,} columns, and a chart takes at most "
            f"{MAX_COLUMNS} columns and {MAX_CELLS:,} cells. Aggregate, filter or select less."
        )
    columns = [_typed(tidy(str(name)), [_cell(row.get(name)) for row in rows]) for name in names]
    filled = [column for column in columns if column.distinct]
    if not filled:
        raise ActionError("The dataset has no values, so there is nothing to draw.")
    if len(filled) < len(columns) and not any(column.kind == "number" for column in filled):
        empty = next(column for column in columns if not column.distinct)
        raise ActionError(f"The column {empty.name!r} has no values, so there is nothing to draw.")
    return _with_unnamed_year(_years_as_rows(filled))


def tidy(text: str) -> str:
    """One line of bounded length, with nothing that XML refuses."""
    line = text if text.isprintable() else printable(re.sub(r"[\s\ufffe\uffff]+", " ", text))
    return line if len(line) <= _LONGEST_TEXT else line[: _LONGEST_TEXT - 1] + "…"


def _rows(dataset: Any) -> list[Mapping[Any, Any]]:
    if isinstance(dataset, str) and dataset.startswith(PREFIX):
        dataset = dereference(dataset)
    if isinstance(dataset, str):
        with suppress(ValueError):
            dataset = decode(dataset)
    elif hasattr(dataset, "columns"):
        dataset = as_data(dataset)
    if not isinstance(dataset, list | tuple) or not all(isinstance(row, Mapping) for row in dataset):
        raise ActionError(
            'dataset must be rows, such as [{"year": 2020, "value": 1.5}], or a handle for them.'
        )
    if not dataset:
        raise ActionError("The dataset has no rows, so there is nothing to draw.")
    return list(dataset)


def _cell(value: Any) -> float | str | None:
    if value is None or isinstance(value, str):
        return None if value is None or value in ("", "NaN", "Infinity", "-Infinity") else value
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return _number(value)
    return _cell(value.isoformat() if isinstance(value, date) else render(value).strip('"'))


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (OverflowError, ValueError):
        return None
    if not abs(number) < _HUGE:
        return None
    if abs(number) < 1 / _HUGE:
        return 0
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _typed(name: str, cells: list[Any]) -> Column:
    named = name_words(name)
    if not _CODES.intersection(named[-1:]) and (numbers := _all(_as_number, cells)):
        return Column(name, _kind_of_number(set(named), numbers), numbers)
    if dates := _all(_as_date, cells):
        return Column(name, "date", dates)
    return Column(name, "text", [None if cell is None else tidy(str(cell)) for cell in cells])


def _all(read: Callable[[Any], Any], cells: list[Any]) -> list[Any] | None:
    try:
        return [None if cell is None else read(cell) for cell in cells]
    except (ValueError, OverflowError):
        return None


def _as_number(cell: float | str) -> float | None:
    if isinstance(cell, str) and not _NUMBER.fullmatch(cell):
        raise ValueError(cell)
    return _number(cell)


def _as_date(cell: float | str) -> str:
    if not isinstance(cell, str) or not _DATE.fullmatch(cell):
        raise ValueError(cell)
    moment = datetime.fromisoformat(f"{cell}-01" if len(cell) == 7 else cell)
    return (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None).isoformat()


def _kind_of_number(named: set[str], numbers: list[Any]) -> Kind:
    if not named & _RATES:
        if named & _YEARS and _whole_within(numbers, 1000, 2500):
            return "year"
        if named & _STEPS and len(named) <= 3 and _whole_within(numbers, 0, 366):
            return "step"
    return "number"


def _years_as_rows(columns: list[Column]) -> list[Column]:
    """Statistics are often published with a column for each year."""
    years = [c for c in columns if c.kind == "number" and re.fullmatch("(1[89]|20)[0-9][0-9]", c.name)]
    if len(years) < 2:
        return columns
    return [
        *(replace(c, values=c.values * len(years)) for c in columns if c.kind == "text"),
        Column("year", "year", [int(year.name) for year in years for _ in year.values]),
        Column("value", "number", [value for year in years for value in year.values]),
    ]


def _with_unnamed_year(columns: list[Column]) -> list[Column]:
    """A column that is not called a year is one if it looks it, and another holds what is measured."""
    numbers = [column for column in columns if column.kind == "number"]
    if len(numbers) < 2 or any(column.is_time for column in columns):
        return columns
    year = next((column for column in numbers if _whole_within(column.values, 1800, 2100)), None)
    return [replace(column, kind="year") if column is year else column for column in columns]


def _whole_within(numbers: list[Any], least: int, most: int) -> bool:
    return all(n is None or (type(n) is int and least <= n <= most) for n in numbers)
