"""What a model reads of the tables: a listing, and the names nearest to one that it got wrong."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from portact_actions.sql.engine import QueryError
from portact_actions.sql.schema import Table, quote
from portact_actions.words import words

_LISTING_CHARS = 8000
_MESSAGE_CHARS = 1000


def describe(dialect: str, tables: Sequence[Table]) -> str:
    """The action's description. Past its budget, tables are only named, and then only counted."""
    lines = [f"Run one read-only SQL query ({dialect} dialect) and get its rows."]
    lines.append("Tables:" if tables else "No table has been added yet.")
    room = _LISTING_CHARS
    for index, table in enumerate(tables):
        line = _listed(table)
        if len(line) > room - min(_LISTING_CHARS // 4, 30 * (len(tables) - index - 1)):
            line = f"- {table.sql_name}: select one row to see its columns"
        if (room := room - len(line)) < 0:
            lines.append(f"- and {len(tables) - index} more")
            break
        lines.append(line)
    return "\n".join(lines)


def _listed(table: Table) -> str:
    columns = [f"{quote(c.name)} {c.type}" + (f" /* {c.note} */" if c.note else "") for c in table.columns]
    if len(columns) > 100:
        columns[80:-10] = [f"... {len(columns) - 90} more ..."]
    return f"- {table.sql_name}({', '.join(columns)})" + (
        f": {table.description}" if table.description else ""
    )


def explain(error: QueryError, sql: str, tables: Sequence[Table]) -> str:
    """The error's text for a model, with the nearest names if a table or column was not found."""
    message = str(error)[:_MESSAGE_CHARS]
    if error.missing is None:
        return message
    message = message.rstrip(".!") + "."
    if not tables:
        return f"{message} There are no tables."
    if not re.search(r"\bcolumn\b", message, re.IGNORECASE):
        return f"{message} Nearest tables: {nearest(error.missing, {t.name: t.sql_name for t in tables})}."
    if owners := _owners(error.missing, tables):
        return (
            f"{message} {quote(error.missing)} is a column of {', '.join(owners[:5])}. "
            "Take it from there, and join that table if the query lacks it."
        )
    used = [table for table in tables if table.name.lower() in sql.lower()] or tables
    columns = {column.name: quote(column.name) for table in used for column in table.columns}
    hint = " A text value goes in single quotes." if quote(error.missing) in sql else ""
    return f"{message} Nearest columns: {nearest(error.missing, columns)}.{hint}"


def _owners(column: str, tables: Sequence[Table]) -> list[str]:
    return [table.sql_name for table in tables if any(c.name == column for c in table.columns)]


def nearest(wanted: str, names: dict[str, str]) -> str:
    """The spellings of the few names most like `wanted`, whatever their case, accents and separators."""
    target = _fold(wanted)

    def likeness(name: str) -> float:
        folded = _fold(name)
        return SequenceMatcher(None, target, folded).ratio() + (target in folded) / 2

    return ", ".join(names[name] for name in sorted(names, key=likeness, reverse=True)[:5])


def _fold(name: str) -> str:
    return "".join(words(name[:200]))
