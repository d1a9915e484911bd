"""What the model reads. The question comes last, so that a server can cache all that is before it."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from portact_actions.generating.values import Stored, Values
from portact_actions.generating.words import words
from portact_actions.sql.schema import Column, Table, literal, quote

_SCHEMA_CHARS = 12_000
_MAX_COLUMNS = 60
_MAX_MATCHES = 12
_LISTED_WHOLE = 8
_DIALECTS = {"duckdb": "DuckDB", "sqlite": "SQLite", "postgresql": "PostgreSQL"}

_INSTRUCTIONS = """You translate questions into SQL{dialect}. Reply with {{"sql": "<one SELECT statement>"}}.
Use only the given tables and columns, and spell values as they are stored. Do not draw: select the data.
If no query is needed, or the tables cannot answer, reply with {{"sql": "", "answer": "<a short text>"}}."""

_EXAMPLE_TABLES = """CREATE TABLE films (
  title VARCHAR, -- such as 'Alba', 'North Wind'
  genre VARCHAR, -- one of 'Drama', 'Comedy'
  year BIGINT, -- 1950 to 2020
  tickets BIGINT -- 10 to 90000
);"""
_EXAMPLES = [
    (
        "Stored values: genre = 'Drama'\nQuestion: Chart the tickets for drama since 2010",
        "SELECT year, SUM(tickets) AS tickets FROM films WHERE genre = 'Drama' AND year >= 2010 "
        "GROUP BY year ORDER BY year",
    ),
    (
        "Question: Quels sont les deux films les plus vus en 1999 ?",
        "SELECT title, tickets FROM films WHERE year = 1999 ORDER BY tickets DESC LIMIT 2",
    ),
]


def messages(dialect: str | None, schema: str, hints: str, question: str) -> list[dict[str, str]]:
    named = f" for {_DIALECTS[dialect]}" if dialect else ""
    turns = [{"role": "system", "content": _INSTRUCTIONS.format(dialect=named)}]
    for number, (asked, sql) in enumerate(_EXAMPLES):
        turns.append({"role": "user", "content": asked if number else f"{_EXAMPLE_TABLES}\n\n{asked}"})
        turns.append({"role": "assistant", "content": json.dumps({"sql": sql})})
    return [*turns, {"role": "user", "content": f"{schema}\n\n{hints}Question: {question}"}]


def again(asked: list[dict[str, str]], said: str, fault: str) -> list[dict[str, str]]:
    return [
        *asked,
        {"role": "assistant", "content": said or "(nothing)"},
        {"role": "user", "content": f"{fault}\nWrite the corrected query."},
    ]


def by_relevance(tables: Sequence[Table], question: str) -> list[Table]:
    asked = _stems(question)

    def relevance(table: Table) -> int:
        about = " ".join([table.description or "", *(column.name for column in table.columns)])
        return 3 * len(asked & _stems(table.name)) + len(asked & _stems(about))

    return sorted(tables, key=relevance, reverse=True)


def schema(tables: Sequence[Table], stored: Stored, question: str) -> str:
    """The tables, in a stable order. Past the budget, the last of `tables` are only named."""
    shown, named, room = [], [], _SCHEMA_CHARS
    for table in tables:
        if room > 0:
            shown.append(_table(table, stored, question))
            room -= len(shown[-1])
        else:
            named.append(table_name(table))
    others = [f"-- Other tables: {', '.join(named[:200])}"] if named else []
    return "\n".join([*sorted(shown), *others])


def hints(tables: Sequence[Table], stored: Stored, question: str) -> str:
    found = [
        (match.likeness, f"{name(column.name)} = {literal(match.value)}")
        for table in tables
        for column in table.columns
        if (values := stored.get((table.sql_name, column.name)))
        for match in values.resembling(question)[:_MAX_MATCHES]
    ]
    best = dict.fromkeys(text for _, text in sorted(found, key=lambda pair: -pair[0]))
    return f"Stored values: {', '.join(list(best)[:_MAX_MATCHES])}\n" if best else ""


def name(text: str) -> str:
    return text if re.fullmatch("[a-z_][a-z0-9_]*", text) else quote(text)


def table_name(table: Table) -> str:
    return ".".join(name(part) for part in (table.schema, table.name) if part)


def _table(table: Table, stored: Stored, question: str) -> str:
    columns = _columns(table, question)
    lines = [_column(column, stored.get((table.sql_name, column.name))) for column in columns]
    if left_out := len(table.columns) - len(columns):
        lines.append(f"  -- and {left_out} more columns")
    return "\n".join([f"CREATE TABLE {table_name(table)} ({_comment(table.description)}", *lines, ");"])


def _columns(table: Table, question: str) -> list[Column]:
    """Of a very wide table: the first, the last, and those that the question names."""
    if len(table.columns) <= _MAX_COLUMNS:
        return list(table.columns)
    asked, ends = _stems(question), {*table.columns[: _MAX_COLUMNS // 2], *table.columns[-5:]}
    ranked = sorted(table.columns, key=lambda c: (c in ends, len(asked & _stems(c.name))), reverse=True)
    return list(filter(set(ranked[:_MAX_COLUMNS]).__contains__, table.columns))


def _column(column: Column, values: Values | None) -> str:
    facts = [column.note]
    if column.minimum is not None:
        facts.append(f"{_bound(column.minimum)} to {_bound(column.maximum)}")
    elif values is not None and values.complete and len(values.all) <= _LISTED_WHOLE:
        facts.append(f"one of {', '.join(map(literal, values.all))}")
    elif values is not None and values.all:
        facts.append(f"such as {', '.join(map(literal, values.all[:2]))}")
    return f"  {name(column.name)} {column.type},{_comment('; '.join(filter(None, facts)))}"


def _bound(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e18 else f"{value:.4g}"
    return literal(value[:40]) if isinstance(value, str) else str(value)


def _comment(text: str | None) -> str:
    return f" -- {' '.join(text.split())}" if text else ""


def _stems(text: str) -> set[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", text)
    return {word[:5].removesuffix("s") for word in words(spaced) if len(word) > 2}
