"""Computing the points of a chart: counted, reshaped, aggregated, and limited to what can be read."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from portact.errors import ActionError
from portact_actions.plot.calendar import calendar_ranks
from portact_actions.plot.choice import Chart, Choice, Stack
from portact_actions.plot.columns import Column
from portact_actions.words import fold

MAX_BARS = 40
MAX_COLOURS = 10
MAX_POINTS = 5_000
_MISSING = "(missing)"


@dataclass(frozen=True, kw_only=True)
class Figure:
    """The data of a chart: columns of one length, with a row for each mark.

    Attributes:
        label: Names a point of a scatter, in its tooltip.
        panel: The measure of each row, if each measure has a panel of its own.
        remarks: What is left out. Both the reader and the model are told.
        bin_width: For a histogram, whose `x` holds the start of each bin.
    """

    chart: Chart
    x: Column
    y: Column
    series: Column | None = None
    label: Column | None = None
    panel: Column | None = None
    stack: Stack | None = None
    title: str = ""
    subtitle: str = ""
    remarks: tuple[str, ...] = ()
    bin_width: float = 0

    @property
    def note(self) -> str:
        """The description of the chart that the model reads."""
        kind = {"histogram": "a histogram", "area": "an area chart"}.get(self.chart, f"a {self.chart} chart")
        if self.stack:
            kind = f"a stacked {self.chart} chart"
        series = f", in {len(self.series.distinct)} series" if self.series else ""
        if self.panel:
            series += f", in {len(self.panel.distinct)} panels with their own scales"
        points = sum(value is not None for value in self.y.values)
        drawn = f'Drew {kind} for the user: "{self.title}" ({points:,} point{"s" * (points != 1)}{series}).'
        return " ".join([drawn, *self.remarks])

    @property
    def keys(self) -> list[tuple[Any, Any]]:
        """Each row's place: its x, and its series and panel."""
        absent = [None] * len(self.x.values)
        series, panels = (column.values if column else absent for column in (self.series, self.panel))
        return list(zip(self.x.values, zip(series, panels, strict=True), strict=True))

    @property
    def side_by_side(self) -> int:
        """The most bars that stand next to each other at one x."""
        if self.series and self.chart == "bar" and not self.stack:
            return len(self.series.distinct)
        return 1

    def take(self, rows: Iterable[int], remark: str | None = None) -> Figure:
        """A copy with only the rows at these positions. `remark` says what was left out."""
        kept = list(rows)
        return replace(
            self,
            x=self.x.take(kept),
            y=self.y.take(kept),
            series=self.series and self.series.take(kept),
            label=self.label and self.label.take(kept),
            panel=self.panel and self.panel.take(kept),
            remarks=(*self.remarks, remark) if remark else self.remarks,
        )


def compose(choice: Choice, columns: list[Column]) -> Figure:
    """The figure for a choice. Raises `ActionError` if no row has all that a mark needs."""
    figure = _histogram(choice.x) if choice.x and choice.chart == "histogram" else _long(choice)
    if figure.chart == "scatter":
        texts = (c for c in columns if c.kind == "text" and c not in (choice.x, choice.series))
        figure = replace(figure, label=max(texts, key=lambda c: len(c.distinct), default=None))
    if figure.series and figure.chart in ("bar", "area"):
        figure = replace(figure, stack=choice.stack)
    figure = _complete(figure)
    if figure.chart not in ("histogram", "scatter") and len(set(figure.keys)) < len(figure.x.values):
        combine = choice.combine
        if not choice.y or (figure.stack and not combine):
            combine = "sum"
        figure = _combined(figure, combine) if combine else replace(figure, chart="scatter")
    if figure.series:
        figure = _largest(figure, figure.series, MAX_COLOURS)
    figure = _thinned(_in_calendar_order(_with_room(figure)))
    remarks = (*choice.remarks, *figure.remarks)
    if choice.left_out:
        remarks += (f"Not drawn: {_listed(choice.left_out)}.",)
    title = choice.title or _title(choice)
    return replace(figure, title=title, subtitle=_constants(choice, columns), remarks=remarks)


def _long(choice: Choice) -> Figure:
    """One row for each number, however many columns the numbers come from."""
    chart, x, y = choice.chart, choice.x, choice.y
    if x is None:
        names = Column("", "text", [column.name for column in y])
        return Figure(chart=chart, x=names, y=Column("value", "number", [column.values[0] for column in y]))
    if len(y) <= 1:
        measure = y[0] if y else Column("count", "number", [1] * len(x.values))
        return Figure(chart=chart, x=x, y=measure, series=choice.series)
    names = Column("", "text", [column.name for column in y for _ in column.values])
    figure = Figure(
        chart=chart,
        x=replace(x, values=x.values * len(y)),
        y=Column("value", "number", [value for column in y for value in column.values]),
    )
    if not choice.panels:
        return replace(figure, series=names)
    series = choice.series and replace(choice.series, values=choice.series.values * len(y))
    return replace(figure, series=series, panel=names)


def _histogram(column: Column) -> Figure:
    values = [value for value in column.values if value is not None]
    spread = (max(values) - min(values)) / min(30, 2 * math.sqrt(len(values)))
    rough = max(spread, column.magnitude / 1e9) if spread else column.magnitude / 10 or 1
    unit = 10 ** math.floor(math.log10(rough))
    width = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
    counts = Counter(math.floor(round(value / width, 9)) for value in values)
    starts = replace(column, values=[float(index * width) for index in counts])
    heights = Column("count", "number", list(counts.values()))
    return Figure(chart="histogram", x=starts, y=heights, bin_width=float(width))


def _complete(figure: Figure) -> Figure:
    """A line keeps its missing values, so as to break at them."""
    figure = replace(figure, x=_labelled(figure.x), series=figure.series and _labelled(figure.series))
    placed = [row for row, x in enumerate(figure.x.values) if x is not None]
    whole = [row for row in placed if figure.y.values[row] is not None]
    if not whole:
        raise ActionError(f"No row has both {figure.x.name!r} and {figure.y.name!r}. Nothing can be drawn.")
    missing = len(figure.x.values) - len(whole)
    remark = f"{missing:,} missing {'value is' if missing == 1 else 'values are'} not drawn."
    if not missing:
        return figure
    return figure.take(placed if figure.chart == "line" else whole, remark)


def _labelled(column: Column) -> Column:
    if column.kind != "text":
        return column
    return replace(column, values=[_MISSING if value is None else value for value in column.values])


def _combined(figure: Figure, combine: str) -> Figure:
    groups: dict[tuple[Any, Any], list[int]] = defaultdict(list)
    for row, key in enumerate(figure.keys):
        groups[key].append(row)
    numbers = ([n for row in rows if (n := figure.y.values[row]) is not None] for rows in groups.values())
    aggregate = math.fsum if combine == "sum" else fmean
    values = [aggregate(each) if each else None for each in numbers]
    name = figure.y.name if figure.y.name == "count" else f"{figure.y.name} ({combine})"
    return replace(figure.take(rows[0] for rows in groups.values()), y=Column(name, "number", values))


def _with_room(figure: Figure) -> Figure:
    if figure.chart == "pie" and len(figure.x.distinct) > MAX_COLOURS:
        remark = f"A pie has room for {MAX_COLOURS} slices, so bars are drawn."
        figure = replace(figure, chart="bar", remarks=(*figure.remarks, remark))
    if figure.x.kind == "text" and figure.chart not in ("line", "area"):
        return _largest(figure, figure.x, min(MAX_BARS, 3 * MAX_BARS // figure.side_by_side))
    if figure.chart == "bar" and figure.stack:
        return replace(figure, chart="area") if len(figure.x.distinct) > 3 * MAX_BARS else figure
    panels = len(figure.panel.distinct) if figure.panel else 1
    if figure.chart == "bar" and len(figure.x.values) > 3 * MAX_BARS * panels:
        return replace(figure, chart="line")
    return figure


def _in_calendar_order(figure: Figure) -> Figure:
    """SQL sorts the names of months by the alphabet, and a line through those would show a false trend."""
    if figure.x.kind != "text" or figure.chart not in ("line", "area", "bar"):
        return figure
    if figure.chart == "bar" and (not figure.x.is_time or _is_ranking(figure)):
        return figure
    names = [name for name in figure.x.distinct if name != _MISSING]
    if (ranks := calendar_ranks([fold(name) for name in names])) is None:
        return figure
    places = dict(zip(names, ranks, strict=True))
    return figure.take(
        sorted(range(len(figure.x.values)), key=lambda row: places.get(figure.x.values[row], 12))
    )


def _is_ranking(figure: Figure) -> bool:
    """Whether the bars of a single series, or of the first, come in order of size."""
    first = figure.keys[0][1]
    rows = zip(figure.keys, figure.y.values, strict=True)
    sizes = [size for (_, series), size in rows if series == first]
    return sizes in (sorted(sizes), sorted(sizes, reverse=True))


def _largest(figure: Figure, groups: Column, most: int) -> Figure:
    if len(groups.distinct) <= most:
        return figure
    sizes: dict[Any, float] = defaultdict(float)
    for group, value in zip(groups.values, figure.y.values, strict=True):
        sizes[group] += abs(value or 0)
    # Rows that come in rising order answer a question about the lowest.
    rising = groups is figure.x and figure.y.distinct == sorted(figure.y.distinct)
    ranked = groups.distinct if rising else sorted(sizes, key=sizes.__getitem__, reverse=True)
    ranks = {group: rank for rank, group in enumerate(ranked[:most])}
    rows = [row for row, group in enumerate(groups.values) if group in ranks]
    remark = f"Only the {most} {'lowest' if rising else 'largest'} of {len(sizes):,} are shown."
    return figure.take(sorted(rows, key=lambda row: ranks[groups.values[row]]), remark)


def _thinned(figure: Figure) -> Figure:
    """A scatter keeps evenly spaced rows. A line keeps the peak and the trough of each stretch."""
    count = len(figure.x.values)
    if count <= MAX_POINTS:
        return figure
    if figure.chart == "scatter":
        kept = [row * count // MAX_POINTS for row in range(MAX_POINTS)]
    else:
        keys, y = figure.keys, figure.y.values
        rows = [row for row in range(count) if y[row] is not None]
        rows.sort(key=lambda row: (str(keys[row][1]), row if figure.x.kind == "text" else keys[row][0]))
        step = math.ceil(2 * count / MAX_POINTS)
        stretches = (rows[start : start + step] for start in range(0, len(rows), step))
        kept = sorted({pick(stretch, key=y.__getitem__) for stretch in stretches for pick in (min, max)})
    return figure.take(kept, f"Thinned from {count:,} points.")


def _title(choice: Choice) -> str:
    measures = _listed([column.name for column in choice.y]) or "count"
    if choice.x and choice.chart == "histogram":
        return f"Distribution of {choice.x.name}"
    return f"{measures} by {choice.x.name}" if choice.x else measures


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def _constants(choice: Choice, columns: list[Column]) -> str:
    """What all rows share, such as their country, says what the chart is about."""
    shared = [c for c in columns if c.kind in ("text", "year") and c is not choice.x and len(c.distinct) == 1]
    return " · ".join(str(column.distinct[0]) for column in shared[:3])
