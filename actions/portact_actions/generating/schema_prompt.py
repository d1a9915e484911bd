"""Describing the tables to a model, for one question."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from portact_actions.generating.values import WHOLE, Stored
from portact_actions.generating.words import words
from portact_actions.sql.schema import Column, Table, literal, quote

_SCHEMA_CHARS = 12_000
_MAX_COLUMNS = 60
_MAX_NAMED_TABLES = 200
_MAX_HINTS = 12
_LISTED_WHOLE = 8
_RESERVED = re.compile(
    "all|and|as|asc|case|check|column|default|desc|end|from|group|in|index|limit|offset|on|or|order|primary"
    "|references|select|table|to|union|unique|user|values|when|where|window",
    re.IGNORECASE,
)


def by_relevance(tables: Sequence[Table], question: str) -> list[Table]:
    """The tables, with those that share the most words with the question first."""
    asked = _stems(question)

    def relevance(table: Table) -> int:
        about = " ".join([table.description or "", *(column.name for column in table.columns)])
        return 3 * len(asked & _stems(table.name)) + len(asked & _stems(about))

    return sorted(tables, key=relevance, reverse=True)


@dataclass(frozen=True)
class SchemaPrompt:
    """The part of a prompt that describes the data. `tables` has the most relevant first."""

    question: str
    tables: list[Table]
    stored: Stored
    dialect: str | None

    def schema(self) -> str:
        """The tables, in an order that no question changes. Past the budget, they are only named."""
        shown, named, room = [], [], _SCHEMA_CHARS
        for table in self.tables:
            if room > 0:
                shown.append(self._table(table))
                room -= len(shown[-1])
            else:
                named.append(self._table_name(table))
        others = [f"-- Other tables: {', '.join(named[:_MAX_NAMED_TABLES])}"] if named else []
        return "\n".join([*sorted(shown), *others])

    def hints(self) -> Iterator[str]:
        """A line for the quoted names, and one for the stored values, that resemble words of the question."""
        asked = _stems(self.question)
        names = [self._name(c.name) for t in self.tables for c in t.columns if asked & _stems(c.name)]
        if quoted := list(dict.fromkeys(name for name in names if name.startswith('"'))):
            yield f"Quoted names: {', '.join(quoted[:_MAX_HINTS])}"
        if conditions := list(dict.fromkeys(text for _, text in sorted(self._conditions()))):
            yield f"Stored values: {', '.join(conditions[:_MAX_HINTS])}"

    def _conditions(self) -> Iterator[tuple[float, str]]:
        """Each as a query would write it, after its rank."""
        for (_, column), values in self.stored.items():
            name, matches = self._name(column), values.resembling(self.question)[:_MAX_HINTS]
            whole = [match for match in matches if match.likeness >= WHOLE]
            if len(whole) > 1:
                yield -whole[0].likeness, f"{name} IN ({', '.join(literal(m.value) for m in whole)})"
                matches = matches[len(whole) :]
            yield from ((-match.likeness, f"{name} = {literal(match.value)}") for match in matches)

    def _table(self, table: Table) -> str:
        columns = self._columns(table)
        lines = [f"CREATE TABLE {self._table_name(table)} ({_comment(table.description)}"]
        lines += [f"  {self._name(c.name)} {c.type},{_comment(self._facts(table, c))}" for c in columns]
        if left_out := len(table.columns) - len(columns):
            lines.append(f"  -- and {left_out} more columns")
        return "\n".join([*lines, ");"])

    def _columns(self, table: Table) -> list[Column]:
        """Of a very wide table: the first, the last, and those that the question names."""
        if len(table.columns) <= _MAX_COLUMNS:
            return list(table.columns)
        asked, ends = _stems(self.question), {*table.columns[: _MAX_COLUMNS // 2], *table.columns[-5:]}
        ranked = sorted(table.columns, key=lambda c: (c in ends, len(asked & _stems(c.name))), reverse=True)
        kept = set(ranked[:_MAX_COLUMNS])
        return [column for column in table.columns if column in kept]

    def _facts(self, table: Table, column: Column) -> str:
        facts, values = [column.note], self.stored.get((table.sql_name, column.name))
        if column.minimum is not None:
            facts.append(f"{_bound(column.minimum)} to {_bound(column.maximum)}")
        elif values is not None and values.complete and len(values.all) <= _LISTED_WHOLE:
            facts.append(f"one of {', '.join(map(literal, values.all))}")
        elif values is not None and values.all:
            facts.append(f"such as {', '.join(map(literal, values.all[:2]))}")
        return "; ".join(filter(None, facts))

    def _table_name(self, table: Table) -> str:
        return ".".join(self._name(part) for part in (table.schema, table.name) if part)

    def _name(self, name: str) -> str:
        """Quoted only where it has to be. PostgreSQL alone turns a bare name to lower case."""
        bare = re.fullmatch(r"[a-z_][a-z0-9_]*", name if self.dialect == "postgresql" else name.lower())
        return name if bare and not _RESERVED.fullmatch(name) else quote(name)


def _bound(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e18 else f"{value:.4g}"
    return literal(value[:40]) if isinstance(value, str) else str(value)


def _comment(text: str | None) -> str:
    return f" -- {' '.join(text.split())}" if text else ""


def _stems(text: str) -> set[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", text)
    return {word[:5].removesuffix("s") for word in words(spaced) if len(word) > 2}
