"""Terminal output that several commands share."""

from __future__ import annotations

import json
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
    max_columns = max(4, console.width // _NARROWEST_COLUMN)
    names = list(rows[0])[:max_columns]
    grid = table()
    for name in names:
        numeric = all(row[name] is None or type(row[name]) in (int, float) for row in shown)
        grid.add_column(plain(name), justify="right" if numeric else "left", overflow="fold")
    for row in shown:
        grid.add_row(*(_cell(row[name]) for name in names))
    console.print(grid)
    for noun, part, whole in (("rows", shown, rows), ("columns", names, rows[0])):
        if len(part) < len(whole):
            console.print(plain(f" The first {len(part):,} of {len(whole):,} {noun}.", "dim"))


def _cell(value: Any) -> Text:
    if value is None:
        return plain("null", "dim")
    if type(value) is float:  # Integers stay as they are, since they may be years or codes.
        return plain(f"{value:,.15g}")
    text = render(value)
    return plain(text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…")
