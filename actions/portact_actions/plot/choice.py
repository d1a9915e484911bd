"""Choosing the kind of chart and its columns, from the data and the words of the query."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from portact_actions.plot.columns import Column
from portact_actions.words import name_words, words

T = TypeVar("T")
Chart = Literal["line", "bar", "area", "scatter", "pie", "histogram"]
Combine = Literal["sum", "mean"]
Stack = Literal["amounts", "shares"]

# Measures that differ by more than this would flatten each other on one axis.
_COMPARABLE = 20
_MOST_PANELS = 4

_CHARTS: dict[Chart, str] = {
    "pie": "pie|donut|doughnut|camembert|circulaire",
    "scatter": "scatter(plot)?|correlation|nuage de points",
    "histogram": "histogram(me)?",
    "bar": "bars?|barchart|column (chart|graph)|barres?|batons",
    "line": "line (chart|graph|plot)|as (a line|lines)|curves?|courbes?",
    "area": "area (chart|graph|plot)|(en|a) aires",
}
_COMBINES: dict[Combine, str] = {"mean": "average|mean|moyen(ne)?", "sum": "totals?|sum|somme"}
_STACKED = r"stack(ed|ing)?|empile\w*|gestapelt\w*|apilad\w+|impilat\w"
_STACKS: dict[Stack, str] = {
    "shares": rf"^(?=.*\b({_STACKED})\b).*\b(100|percent(ages?)?|pourcentages?|shares?|normali[sz]ed)",
    "amounts": _STACKED,
}
_COMMON_WORDS = {"total", "average", "mean", "count", "number", "year", "month", "each", "with"}
_NOT_STACKED = re.compile(rf"\b(not|no|non|pas|without|t|instead of|rather than) ({_STACKED})\b")
_ALL_MEASURES = re.compile(r"\b(both|les deux|(two|dual|second(ary)?|deux) (y )?(ax[ei]s|scales|panels))\b")
# "Sales and margin by month" asks for two measures, and "sales by shop and month" does not.
_PAIR = re.compile(r"((?!\b(by|per|for|in|par|pour|en)\b).)* (and|vs|versus|against|et) ")


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The kind of chart to draw, and the columns to draw it from.

    Attributes:
        x: With none, each measure is a bar. With no `y`, its values are counted.
        combine: What becomes of rows that share an `x` and a series. By default each is a point.
        groups: The columns that the query names, which combining must keep apart.
        stack: Whether the series are stacked, as they are or as shares of their sum.
        asked: Whether the measures were asked for, and are not just those that the data has.
        panels: Whether each measure has a panel and a scale of its own.
        left_out: The measures for which the chart has no room.
        remarks: Why the chart is not of the kind that was asked for.
    """

    chart: Chart
    x: Column | None
    y: tuple[Column, ...]
    series: Column | None = None
    combine: Combine | None = None
    groups: Sequence[Column] = ()
    stack: Stack | None = None
    asked: bool = False
    panels: bool = False
    left_out: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    title: str = ""


def guess(query: str, columns: list[Column]) -> Choice:
    """Choose a chart from the columns' types and the query's words, with no model."""
    query_words = words(query)
    chart, combine = _named(_CHARTS, query_words), _named(_COMBINES, query_words)
    named = [column for column in columns if _is_named(column, query_words)]
    numbers = _named_first([column for column in columns if column.kind == "number"], named)
    x = _axis(columns, named, combine)
    if len(numbers) > 1 and len(numbers[0].values) > 1 and (chart == "scatter" or x is None):
        x, y = sorted(numbers[:2], key=columns.index)
        return Choice(chart=chart or "scatter", x=x, y=(y,), combine=combine)
    if x is None and not numbers:
        x = columns[0]
    measures = _named_measures(numbers, named, query_words)
    text = " ".join(query_words)
    stack = None if _NOT_STACKED.search(text) else _named(_STACKS, query_words)
    usual: Chart = "line" if x is not None and x.is_time and not stack else "bar"
    return Choice(
        chart=chart or usual,
        x=x,
        y=tuple(measures or numbers),
        combine=combine,
        groups=named,
        stack=stack,
        asked=bool(measures or _ALL_MEASURES.search(text) or (len(numbers) == 2 and _PAIR.match(text))),
    )


def _named_measures(numbers: list[Column], named: list[Column], query_words: list[str]) -> list[Column]:
    """The measures that the query names in full, or by one word: "margin" for `margin_pct`."""
    parts = {number: _singular(name_words(number.name)) for number in numbers}
    counts = Counter(word for number in numbers for word in parts[number])
    said = _singular(word for word in query_words if len(word) > 3)
    telling = {word for word in said if counts[word] == 1} - _COMMON_WORDS
    found = [number for number in numbers if number in named or telling & parts[number]]
    return found if len(found) > 1 else [number for number in found if number in named]


def _singular(given: Iterable[str]) -> set[str]:
    return {word.removesuffix("s") for word in given}


def reconcile(query: str, chosen: Choice, guessed: Choice) -> Choice:
    """Correct a model's usual mistakes: an axis with one value, a line for everything, a measure left out."""
    x = chosen.x
    y = chosen.y or guessed.y
    if guessed.asked and set(y) < set(guessed.y):
        y = tuple(dict.fromkeys((*y, *guessed.y)))
    guessed = replace(guessed, y=y, asked=guessed.asked or len(chosen.y) > 1, title=chosen.title)
    if x is None or len(x.distinct) == 1 or (x.kind == "number" and chosen.y == (x,)):
        return guessed
    unordered = chosen.chart in ("line", "area") and x.kind == "text" and not x.is_time
    chart = _named(_CHARTS, words(query)) or ("bar" if unordered else chosen.chart)
    if guessed.stack and chart not in ("bar", "area"):
        chart = guessed.chart
    return replace(guessed, chart=chart, x=x, series=chosen.series)


def settle(choice: Choice, columns: list[Column]) -> Choice:
    """Adjust a choice to the nearest one that does not misrepresent the data."""
    x, rows = choice.x, len(columns[0].values)
    y = tuple(dict.fromkeys(column for column in choice.y if column is not x))
    if x is not None and x.kind == "number" and not y:
        y = (x,)
        x = None
    if y and rows > 1 and (x is None or (choice.chart == "histogram" and _is_sample(x, rows))):
        return replace(choice, chart="histogram", x=y[0], y=(), series=None)
    if x is None:
        is_pie = choice.chart == "pie" and len(y) > 1 and all(column.distinct[0] >= 0 for column in y)
        return replace(choice, chart="pie" if is_pie else "bar", x=None, y=y, series=None)
    series = choice.series
    if series is not None and (series is x or len(series.distinct) == rows == len(x.distinct)):
        series = None
    if series is None and y:
        series = _splitter(x, choice.groups if choice.combine else columns, choice.chart)
    if series is None and choice.stack and len(y) <= 1:  # A stack needs series, named or not.
        series = _splitter(x, columns, choice.chart)
    y, panels = _fitting_measures(choice, y, series)
    left_out = tuple(column.name for column in choice.y if column not in (x, *y))
    settled = replace(choice, x=x, y=y, series=series, panels=panels, left_out=left_out)
    return _drawable(settled, x)


def _fitting_measures(
    choice: Choice, y: tuple[Column, ...], series: Column | None
) -> tuple[tuple[Column, ...], bool]:
    """The measures to draw, and whether each needs a panel of its own."""
    if choice.chart in ("pie", "scatter"):
        return y[:1], False
    if series is not None:
        sharing = y[:1]
    elif choice.stack:
        sharing = y  # The parts of a whole, however small.
    else:
        sharing = tuple(each for each in y if _comparable(each, y[0]))
    if choice.asked and len(sharing) < len(y):
        return y[:_MOST_PANELS], True
    return sharing, False


def _drawable(choice: Choice, x: Column) -> Choice:
    chart = choice.chart
    if chart == "pie" and choice.series:
        return replace(choice, chart="bar", remarks=("A pie shows one series, so bars are drawn.",))
    if chart == "pie" and any(value < 0 for y in choice.y for value in y.distinct):
        return replace(
            choice, chart="bar", remarks=("A pie cannot show negative values, so bars are drawn.",)
        )
    if chart == "histogram" or (chart in ("line", "area") and len(x.distinct) == 1):
        return replace(choice, chart="bar")
    return choice


def _axis(columns: list[Column], named: list[Column], combine: Combine | None) -> Column | None:
    labels = [column for column in columns if column.kind != "number"]
    varying = [column for column in labels if len(column.distinct) > 1]
    if not varying:  # Nothing tells the rows apart, which only matters if there are several.
        single = len(columns[0].values) == 1
        return min(labels, key=lambda column: column.is_time, default=None) if single else None
    if combine:  # "Total sales by city" is not about time.
        varying = [column for column in varying if column in named] or varying
    times = [column for column in varying if column.is_time]
    texts = _named_first([column for column in varying if not column.is_time], named)
    # The year in which each country peaked describes the countries, and is no time series.
    if times and not any(len(text.distinct) == len(text.values) > len(times[0].distinct) for text in texts):
        return max(times, key=lambda column: len(column.distinct))
    return max(texts, key=lambda column: (column in named, len(column.distinct), not column.is_code))


def _splitter(x: Column, columns: Sequence[Column], chart: Chart) -> Column | None:
    """The column that best tells apart rows with the same `x`, or that groups the points of a scatter."""
    others = [c for c in columns if c is not x and c.kind != "number" and len(c.distinct) > 1]
    others.sort(key=lambda column: len(column.distinct))
    if chart == "scatter" and x.kind == "number":
        return next((c for c in others if len(c.distinct) <= min(10, len(x.values) / 2)), None)
    if len(set(x.values)) == len(x.values):
        return None
    return max(others, key=lambda c: len(set(zip(x.values, c.values, strict=True))), default=None)


def _is_sample(x: Column, rows: int) -> bool:
    """People also say "histogram" for a few bars."""
    return len(x.distinct) < rows or rows > 30


def _comparable(one: Column, other: Column) -> bool:
    least, most = sorted((one.magnitude, other.magnitude))
    return most <= _COMPARABLE * least


def _named(vocabulary: Mapping[T, str], query_words: list[str]) -> T | None:
    text = " ".join(query_words)
    return next((key for key, pattern in vocabulary.items() if re.search(rf"\b({pattern})\b", text)), None)


def _is_named(column: Column, query_words: list[str]) -> bool:
    """`lifeExp` is named by "life expectancy", and by "lifeexp"."""
    parts = name_words(column.name)
    return "".join(parts) in query_words or (
        bool(parts)
        and all(any(w == p or (len(p) > 2 and w.startswith(p)) for w in query_words) for p in parts)
    )


def _named_first(columns: list[Column], named: list[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: column not in named)
