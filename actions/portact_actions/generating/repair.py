"""Repairing unambiguous mistakes in a query, which saves a model call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from portact_actions.generating.values import Stored, Values
from portact_actions.sql.schema import Table, literal, quote
from portact_actions.words import fold, words

_TEXT = r"'(?:[^']|'')*+'"
_NAME = r'"(?:[^"]|"")*+"|\w++'
_COMPARISON = re.compile(
    rf"(?P<column>{_NAME})\s*+(?:=|<>|!=|(?:\bNOT\s+)?\bIN\s*\()\s*+(?P<texts>{_TEXT}(?:\s*,\s*{_TEXT})*+)"
    rf"|{_TEXT}|{_NAME}|--[^\n]*+",
    re.IGNORECASE,
)


def requote(sql: str, tables: Sequence[Table], stored: Stored, dialect: str | None) -> str:
    """The query with the quotes that its names and values need: `Unit_price` becomes `"Unit price"`."""
    for value in (v for values in stored.values() for v in values.all if "'" in v):
        sql = sql.replace(f"'{value}'", literal(value))
    names = {name for table in tables for name in (table.name, *(column.name for column in table.columns))}
    known = {name.casefold() for name in names}
    # PostgreSQL reads a bare name in lower case, and a quoted one only as it is stored.
    stored_as = {name.casefold(): name for name in sorted(names)} if dialect == "postgresql" else {}
    awkward = sorted((name for name in names if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)), key=len)
    by_key: dict[str, list[str]] = {}
    for name in awkward:
        by_key.setdefault(_key(name), []).append(name)

    def repair(token: re.Match[str]) -> str:
        bare = token[0].strip('`"')
        if token[0].startswith("'") or bare.isdigit():
            return token[0]
        if bare.casefold() in stored_as and not sql.startswith("(", token.end()):
            exact = bare if bare in names else stored_as[bare.casefold()]
            if token[0] != bare or exact != bare.lower():
                return quote(exact)
        if bare.casefold() in known:
            return token[0] if bare.isidentifier() and token[0] == bare else quote(bare)
        fitting = by_key.get(_key(bare), [])
        return quote(fitting[0]) if len(fitting) == 1 and _key(bare) else token[0]

    unquoted = "".join(rf"{re.escape(name)}(?!\w)|" for name in reversed(awkward) if name[:1].isalpha())
    return re.sub(rf"{_TEXT}|`[^`]*+`|{unquoted}{_NAME}", repair, sql, flags=re.IGNORECASE)


def _key(name: str) -> str:
    """Models drop the "d'" of "Date d'achat"."""
    return "".join(word for word in words(name) if word not in ("d", "l", "de", "du", "of"))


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
            remarks.append(_absent(column, text, columns, _holders(text, tables, stored)))
    return "".join([*pieces, sql[done:]]), remarks


def _compared(sql: str) -> Iterator[tuple[str, re.Match[str]]]:
    for comparison in _COMPARISON.finditer(sql):
        if comparison["column"]:
            for text in re.compile(_TEXT).finditer(sql, *comparison.span("texts")):
                yield comparison["column"].strip('"'), text


def _values_of(column: str, sql: str, tables: Sequence[Table], stored: Stored) -> list[Values]:
    if re.search(rf'\bAS\s+"?{re.escape(column)}(?!\w)', sql, re.IGNORECASE):
        return []  # The query makes a column of this name, whose values are not the stored ones.
    used = {table.sql_name for table in tables if f" {fold(table.name)} " in f" {fold(sql)} "}
    return [
        values for (table, name), values in stored.items() if table in used and fold(name) == fold(column)
    ]


def _holders(text: str, tables: Sequence[Table], stored: Stored) -> list[str]:
    """The columns that hold the text."""
    names = {table.sql_name: table.name for table in tables}
    return [
        f"{names[table]}.{column}" for (table, column), values in stored.items() if text in values.distinct
    ]


def _absent(column: str, text: str, columns: list[Values], holders: list[str]) -> str:
    if holders:
        return f"{quote(column)} never holds {literal(text)}. That is a value of {' and '.join(holders[:3])}."
    near = [literal(match.value) for values in columns for match in values.resembling(text)[:3]]
    hint = f"It holds {', '.join(near)}" if near else "It may be stored in another language, such as English"
    return f"{quote(column)} never holds {literal(text)}. {hint}."
