"""A figure, as a Vega-Lite specification."""

from __future__ import annotations

import re
import textwrap
from itertools import pairwise
from typing import Any

from portact_actions.plot.calendar import calendar_ranks
from portact_actions.plot.columns import Column
from portact_actions.plot.figure import Figure
from portact_actions.plot.labels import shorten
from portact_actions.words import fold

Spec = dict[str, Any]

JOINER = "\u2060"
"""Changes a text for a parser, and not for a reader."""

FONT = "Helvetica, Arial, Liberation Sans, sans-serif"

_WIDTH, _HEIGHT = 620, 340
_HOLE = 85
_SMALLEST_LABELLED = 0.045
_PANEL_RANK, _SERIES_RANK = "_panel_rank", "_series_rank"
_CHARACTER_WIDTH = 7
_LONGEST_LABEL, _LONGEST_UPRIGHT_LABEL = 60, 30
_INK, _GREY, _RULE = "#1f2937", "#6b7280", "#e5e7eb"
_COLOURS = [
    *("#2563eb", "#ea580c", "#059669", "#db2777", "#7c3aed"),
    *("#0891b2", "#ca8a04", "#991b1b", "#65a30d", "#64748b"),
]
_TEXT = {"labelColor": _GREY, "labelFontSize": 12, "titleColor": _GREY, "titleFontSize": 12}
_STYLE = {
    "font": FONT,
    "padding": 16,
    "view": {"stroke": None},
    "mark": {"color": _COLOURS[0]},
    "range": {"category": _COLOURS},
    "title": {"anchor": "start", "color": _INK, "fontSize": 17, "offset": 16, "limit": 720}
    | {"subtitleColor": _GREY, "subtitleFontSize": 12, "subtitlePadding": 6},
    "axis": _TEXT
    | {"titleFontWeight": "normal", "titlePadding": 10, "titleLimit": _HEIGHT, "labelPadding": 6}
    | {"gridColor": _RULE, "domain": False, "ticks": False, "labelLimit": 0},
    "legend": _TEXT | {"titleFontWeight": "normal", "labelColor": _INK, "labelLimit": 0},
}
_LARGE = "replace(format(datum.value, '.9~s'), 'G', 'B')"
_LARGE_OR_SMALL = f"abs(datum.value) >= 10000 ? {_LARGE} : datum.label"
# Vega reads a field's name as a path. It also looks names and values up in objects that have a prototype.
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_ ]*")
_INHERITED = re.compile(
    r"__\w+__|constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
)


def vega_lite(figure: Figure) -> Spec:
    """The Vega-Lite specification of `figure`, with its data inline."""
    if figure.chart == "pie":
        figure = figure.take(sorted(range(len(figure.y.values)), key=lambda row: -figure.y.values[row]))
    columns = {"x": figure.x, "y": figure.y, "series": figure.series, "label": figure.label}
    drawn = {role: column for role, column in (columns | {"panel": figure.panel}).items() if column}
    fields = _fields(drawn)
    cells = {fields[role]: column.values for role, column in drawn.items()}
    tooltips = dict(fields)
    for role, labels in _shortened(figure).items():
        tooltips[role] = f"_{role}_in_full"
        cells[tooltips[role]], cells[fields[role]] = cells[fields[role]], labels
    rows = [
        dict(zip(cells, map(_not_inherited, row), strict=True)) for row in zip(*cells.values(), strict=True)
    ]
    spec = _pie(figure, fields) if figure.chart == "pie" else _cartesian(figure, fields)
    if figure.chart == "histogram":
        rows = [row | {"_end": row[fields["x"]] + figure.bin_width} for row in rows]
    if figure.panel:
        ranks = {name: rank for rank, name in enumerate(figure.panel.distinct)}
        rows = [row | {_PANEL_RANK: ranks[name]} for row, name in zip(rows, figure.panel.values, strict=True)]
    if figure.series and (periods := _period_ranks(figure.series)):
        rows = [row | {_SERIES_RANK: rank} for row, rank in zip(rows, periods, strict=True)]
    spec["encoding"]["tooltip"] = [_tooltip(drawn[role], field) for role, field in tooltips.items()]
    lines = [figure.subtitle, *textwrap.wrap(" ".join(figure.remarks), 100)]
    subtitle = [_not_inherited(line) for line in lines if line]
    title = {"text": _not_inherited(figure.title)} | ({"subtitle": subtitle} if subtitle else {})
    return {"title": title, **spec, "config": _STYLE, "data": {"values": rows}}


def with_slice_labels(spec: Spec) -> Spec:
    """A pie with each share written on its slice, where there is room. Any other chart is unchanged."""
    if spec["mark"]["type"] != "arc":
        return spec
    encoding, rows = spec["encoding"], spec["data"]["values"]
    sizes = [row[encoding["theta"]["field"]] for row in rows]
    total = sum(sizes)
    labels = [_share(size, total) if size > _SMALLEST_LABELLED * total else "" for size in sizes]
    # Both layers are stacked in the order of the rows, which also settles slices of one size.
    placed = {
        "theta": encoding["theta"] | {"stack": True},
        "order": {"field": "_rank", "type": "quantitative"},
    }
    text = {"type": "text", "radius": (_HEIGHT / 2 + _HOLE) / 2, "color": "white", "fontWeight": "bold"}
    layers = [
        {"mark": spec["mark"], "encoding": encoding | placed},
        {
            "mark": text | {"fontSize": 13},
            "encoding": placed | {"text": {"field": "_share"}, "tooltip": encoding["tooltip"]},
        },
    ]
    labelled = [row | {"_rank": rank, "_share": labels[rank]} for rank, row in enumerate(rows)]
    shared = {key: value for key, value in spec.items() if key not in ("mark", "encoding")}
    return shared | {"layer": layers, "data": {"values": labelled}}


def _period_ranks(series: Column) -> list[int] | None:
    """Each row's place among named periods, such as months. `None` if the series are anything else."""
    if series.kind != "text" or not series.is_time:
        return None
    places = calendar_ranks([fold(name) for name in series.distinct])
    if places is None and all(re.fullmatch(r"[QT][1-4]", name) for name in series.distinct):
        places = [int(name[1]) for name in series.distinct]
    ranks = dict(zip(series.distinct, places or range(len(series.distinct)), strict=True))
    return [ranks[name] for name in series.values]


def _shortened(figure: Figure) -> dict[str, list[str]]:
    """The labels to show for each role whose own are too long. Vega would cut them all at the same place."""
    is_upright = figure.chart in ("line", "area")
    limits = [
        ("x", figure.x, _LONGEST_UPRIGHT_LABEL if is_upright else _LONGEST_LABEL),
        ("series", figure.series, _LONGEST_LABEL),
    ]
    shortened = {}
    for role, column, most in limits:
        if column and column.kind == "text" and any(len(label) > most for label in column.distinct):
            short = shorten(column.distinct, most)
            shortened[role] = [short[label] for label in column.values]
    return shortened


def _fields(drawn: dict[str, Column]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for role, column in drawn.items():
        name = _not_inherited(column.name)
        fields[role] = name if _PLAIN_NAME.fullmatch(name) and name not in fields.values() else f"_{role}"
    return fields


def _not_inherited(value: Any) -> Any:
    return value + JOINER if isinstance(value, str) and _INHERITED.fullmatch(value) else value


def _pie(figure: Figure, fields: dict[str, str]) -> Spec:
    size = {"field": fields["y"], "type": "quantitative"}
    colour = _colour(figure.x, fields["x"], fields["y"])
    colour["sort"] = None
    # The rows come largest first, and so does the legend. No text of the data goes into the expression.
    shares = [_share(value, sum(figure.y.values)) for value in figure.y.values]
    label = colour["legend"].get("labelExpr", "datum.label")
    colour["legend"]["labelExpr"] = f"{label} + ': ' + {shares}[indexof(domain('color'), datum.value)]"
    return {
        "width": _HEIGHT,
        "height": _HEIGHT,
        "mark": {"type": "arc", "innerRadius": _HOLE, "stroke": "white"},
        "encoding": {
            "theta": size,
            "order": size | {"sort": "descending"},
            "color": colour,
        },
    }


def _share(value: float, total: float) -> str:
    if not value:
        return "0%"
    if value / total < 0.001:
        return "under 0.1%"
    return f"{100 * value / total:.1f}".removesuffix(".0") + "%"


def _cartesian(figure: Figure, fields: dict[str, str]) -> Spec:
    x = _channel(figure.x, fields["x"], "axis", _position(figure))
    y = _channel(figure.y, fields["y"], "axis", _amount(figure.y, figure.chart))
    if figure.stack == "shares":
        title = f"share of {figure.y.name}".removesuffix(" of value")
        y |= {"stack": "normalize", "axis": {"format": ".0%", "title": title}}
    if figure.panel:
        # The panels share this axis's settings, so large numbers are told from small ones by each label.
        y["axis"] = {"title": None, "tickCount": 4, "labelExpr": _LARGE_OR_SMALL}
    lying = figure.x.kind == "text" and figure.chart in ("bar", "scatter")
    encoding: Spec = {"y": x | {"axis": {"title": None}}, "x": y} if lying else {"x": x, "y": y}
    spec: Spec = {"width": _WIDTH, "height": _HEIGHT, "mark": _mark(figure), "encoding": encoding}
    side_by_side = 1
    if figure.series:
        encoding["color"] = _colour(figure.series, fields["series"], fields["y"])
        places = len(figure.x.distinct) * (len(figure.panel.distinct) if figure.panel else 1)
        if _period_ranks(figure.series):
            encoding["color"]["sort"] = {"field": _SERIES_RANK, "op": "min"}
            if figure.stack:
                encoding["order"] = {"field": _SERIES_RANK, "type": "quantitative"}
        elif figure.stack:
            encoding["color"]["sort"] = "ascending"  # Vega stacks in this order, and the legend must match.
        if not figure.stack and figure.chart == "bar" and places < len(figure.x.values):
            side_by_side = figure.side_by_side
            offset = {key: encoding["color"][key] for key in ("field", "type", "sort")}
            encoding["yOffset" if lying else "xOffset"] = offset
    if figure.chart == "histogram":
        encoding["x2"] = {"field": "_end"}
    elif lying:
        spec["height"] = len(figure.x.distinct) * max(12 * side_by_side + 6, 34 - len(figure.x.distinct) // 2)
    elif figure.chart == "bar":
        spec["width"] = min(_WIDTH, 90 * (len(figure.x.distinct) * side_by_side + 1))
    if figure.panel:
        _split(spec, figure.panel, fields["panel"], lying=lying)
    return spec


def _split(spec: Spec, panel: Column, field: str, *, lying: bool) -> None:
    """Give each measure a panel. Two scales on one plot would show crossings that mean nothing."""
    header = {"title": None, "labelOrient": "top", "labelAnchor": "start", "labelAngle": 0}
    header |= {"labelFontSize": 13, "labelFontWeight": "bold", "labelColor": _INK, "labelPadding": 6}
    facet = {"field": field, "type": "nominal", "sort": {"field": _PANEL_RANK, "op": "min"}, "header": header}
    if lying:
        spec["encoding"]["column"] = facet
        spec["width"] = max(200, _WIDTH // len(panel.distinct))
    else:
        spec["encoding"]["row"] = facet
        spec["height"] = max(130, _HEIGHT // len(panel.distinct))
    spec["resolve"] = {"scale": {"x" if lying else "y": "independent"}}


def _channel(column: Column, field: str, guide: str, settings: Spec) -> Spec:
    titled = settings.get(guide, {}) | {"title": _not_inherited(column.name) or None}
    return {"field": field, "title": _quotable(column), **settings, guide: titled}


def _quotable(column: Column) -> str:
    """A channel's own title is pasted into expressions. Those of its axis and its legend are not."""
    return str(_not_inherited(re.sub(r"[\\\"]", "", column.name) or "name"))


def _mark(figure: Figure) -> Spec:
    few = len(figure.x.values) <= 100
    match figure.chart:
        case "line":
            # A value with none beside it would otherwise be invisible.
            dotted = few or (None in figure.y.values and len(figure.x.values) <= 1000)
            return {"type": "line", "strokeWidth": 2.5 if few else 1.5, "point": dotted and {"size": 45}}
        case "area":
            return {"type": "area", "opacity": 0.85}
        case "scatter":
            return {"type": "circle", "size": 70 if few else 25, "opacity": 0.75 if few else 0.5}
    return {"type": "bar"}


def _position(figure: Figure) -> Spec:
    x, flat = figure.x, {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 8, "grid": False}
    if figure.chart == "histogram":
        return _amount(x, "scatter") | {"bin": {"binned": True, "step": figure.bin_width}}
    if x.kind == "text":
        longest = min(_LONGEST_UPRIGHT_LABEL, max(map(len, x.distinct)))
        if len(x.distinct) <= 30 and longest * _CHARACTER_WIDTH * len(x.distinct) > _WIDTH:
            flat |= {"labelAngle": -40, "labelOverlap": False}
        return {"type": "nominal", "sort": None, "axis": flat}
    if x.kind == "date":
        if figure.chart != "bar" and len(x.distinct) > 8:
            return {"type": "temporal", "axis": flat | {"tickCount": 8}}
        dated = flat | {"format": _date_format(x), "formatType": "time"}
        if figure.chart == "bar":
            return {"type": "ordinal", "timeUnit": "yearmonthdatehoursminutesseconds", "axis": dated}
        return {"type": "temporal", "axis": dated | {"values": sorted(x.distinct)}, "scale": {"padding": 20}}
    if figure.chart == "bar" or (x.is_time and _is_short_and_even(x)):
        return {"type": "ordinal", "axis": flat}
    if x.is_time:
        axis = flat | {"format": "d", "tickMinStep": 1}
        return {"type": "quantitative", "scale": {"zero": False, "nice": False}, "axis": axis}
    return _amount(x, "scatter")


def _amount(column: Column, chart: str) -> Spec:
    axis: Spec = {"tickCount": 6}
    if column.magnitude >= 100_000:
        axis["labelExpr"] = _LARGE
    elif all(value == int(value) for value in column.distinct):
        axis["tickMinStep"] = 1
    from_zero = chart not in ("line", "scatter") or len(column.distinct) == 1
    return {"type": "quantitative", "scale": {"zero": from_zero}, "axis": axis}


def _colour(column: Column, field: str, measure: str) -> Spec:
    by_size = {"field": measure, "op": "mean", "order": "descending"}
    colour: Spec = {"type": "nominal", "sort": by_size if column.kind == "text" else "ascending"}
    if column.kind == "date":
        colour["legend"] = {"labelExpr": "replace(datum.label, 'T00:00:00', '')"}
    return _channel(column, field, "legend", colour)


def _tooltip(column: Column, field: str) -> Spec:
    # Without the space, a column called "image" would make the tooltip fetch its value.
    tip = {"field": field, "title": _quotable(column) + " "}
    if column.kind == "date":
        return tip | {"type": "temporal", "format": _date_format(column)}
    if column.kind == "number":
        return tip | {"type": "quantitative", "format": ",.2~f" if column.magnitude >= 100 else ".4~g"}
    return tip | {"type": "nominal"}


def _date_format(column: Column) -> str:
    for ending, pattern in (("01-01T00:00:00", "%Y"), ("01T00:00:00", "%b %Y"), ("T00:00:00", "%Y-%m-%d")):
        if all(value.endswith(ending) for value in column.distinct):
            return pattern
    return "%Y-%m-%d %H:%M"


def _is_short_and_even(column: Column) -> bool:
    return len(column.distinct) <= 16 and len({b - a for a, b in pairwise(sorted(column.distinct))}) <= 1
