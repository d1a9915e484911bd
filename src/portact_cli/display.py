"""Terminal output that several commands share."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from portact.text.printable import printable
from portact.text.rendering import render

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for another program to read.")]

_LONGEST_CELL = 200
_NARROWEST_COLUMN = 10
_GAP = 3
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+-]{5,21})?")


def plain(value: Any, style: str = "") -> Text:
    """Any value as Rich `Text`, with no markup or control codes. Use it for all untrusted text."""
    return Text(printable(render(value)), style)


def print_json(value: Any) -> None:
    """Print `value` as indented JSON."""
    print(json.dumps(value, indent=2))


def table() -> Table:
    """An empty table in the style of all commands."""
    return Table(box=box.SIMPLE_HEAD, header_style="bold", show_edge=False, border_style="dim")


def print_sql(console: Console, sql: str) -> None:
    """Print a query with syntax highlighting."""
    code = Syntax(printable(sql), "sql", theme="ansi_dark", background_color="default", word_wrap=True)
    console.print(Padding(code, (1, 1)))


def print_rows(console: Console, rows: list[dict[str, Any]], most: int) -> None:
    """Print up to `most` rows as a table, and say how many rows or columns are left out."""
    if not rows:
        console.print(" No rows.")
        return
    shown = rows[:most]
    widths = _fitting_columns(shown, console.width)
    names = list(widths)
    grid = table()
    for name, width in widths.items():
        numeric = all(row[name] is None or type(row[name]) in (int, float) for row in shown)
        grid.add_column(plain(name), justify="right" if numeric else "left", overflow="fold", width=width)
    for row in shown:
        grid.add_row(*(_cell(row[name]) for name in names))
    console.print(grid)
    for noun, part, whole in (("rows", shown, rows), ("columns", names, rows[0])):
        if len(part) < len(whole):
            console.print(plain(f" The first {len(part):,} of {len(whole):,} {noun}.", "dim"))


def _fitting_columns(rows: list[dict[str, Any]], room: int) -> dict[str, int]:
    """The width of each of the first columns that fit. Text may wrap, but no number or date is split."""
    least: dict[str, int] = {}
    wanted: dict[str, int] = {}
    spare = room + 1  # The last column has no rule after it.
    for name in list(rows[0])[: max(4, room // _NARROWEST_COLUMN)]:
        lengths = [plain(name).cell_len, *(_cell(row[name]).cell_len for row in rows)]
        unsplit = [_cell(row[name]).cell_len for row in rows if _stays_whole(row[name])]
        width = max([1, min(max(lengths), _NARROWEST_COLUMN), *unsplit])
        if least and width + _GAP > spare:
            break
        least[name], wanted[name] = width, max(lengths)
        spare -= width + _GAP
    widths = dict(least)
    for place, name in enumerate(sorted(least, key=lambda name: wanted[name] - least[name])):
        more = max(0, min(wanted[name] - least[name], spare // (len(least) - place)))
        widths[name] += more
        spare -= more
    return widths


def _stays_whole(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and bool(_DATE.fullmatch(value)))


def _cell(value: Any) -> Text:
    if value is None:
        return plain("null", "dim")
    if type(value) is float:  # Integers stay as they are, since they may be years or codes.
        return plain(f"{value:,.15g}")
    text = render(value)
    return plain(text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…")
