"""Slips in a query that have one reading are mended here, which spares a model call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from portact_actions.generating.values import Stored, Values
from portact_actions.generating.words import fold
from portact_actions.sql.schema import Table, literal

_TEXT = r"'(?:[^']|'')*+'"
_NAME = r'"(?:[^"]|"")*+"|\w++'
_COMPARISON = re.compile(
    rf"(?P<column>{_NAME})\s*+(?:=|<>|!=|(?:\bNOT\s+)?\bIN\s*\()\s*+(?P<texts>{_TEXT}(?:\s*,\s*{_TEXT})*+)"
    rf"|{_TEXT}|{_NAME}|--[^\n]*+",
    re.IGNORECASE,
)


def respell(sql: str, tables: Sequence[Table], stored: Stored) -> tuple[str, list[str]]:
    """The query with `'FRANCE'` as `'France'`, and a remark on each value that its column does not hold."""
    pieces, remarks, done = [], [], 0
    for column, found in _compared(sql):
        text, columns = found[0][1:-1].replace("''", "'"), _values_of(column, sql, tables, stored)
        spellings = {value for values in columns for value in values.spellings(text)}
        if len(spellings) == 1:
            pieces += [sql[done : found.start()], literal(spellings.pop())]
            done = found.end()
        elif columns and all(values.complete and text not in values.all for values in columns):
            remarks.append(_absent(column, text, columns))
    return "".join([*pieces, sql[done:]]), remarks


def _compared(sql: str) -> Iterator[tuple[str, re.Match[str]]]:
    for comparison in _COMPARISON.finditer(sql):
        if comparison["column"]:
            for text in re.compile(_TEXT).finditer(sql, *comparison.span("texts")):
                yield comparison["column"], text


def _values_of(column: str, sql: str, tables: Sequence[Table], stored: Stored) -> list[Values]:
    used = {table.sql_name for table in tables if f" {fold(table.name)} " in f" {fold(sql)} "}
    return [
        values for (table, name), values in stored.items() if table in used and fold(name) == fold(column)
    ]


def _absent(column: str, text: str, columns: list[Values]) -> str:
    near = [literal(match.value) for values in columns for match in values.resembling(text)[:3]]
    if near:
        return f"{column} never holds {literal(text)}. It holds {', '.join(near)}."
    return (
        f"{column} never holds {literal(text)}. It may be stored under another name, or in another language."
    )
