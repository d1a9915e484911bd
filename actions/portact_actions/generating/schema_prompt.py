"""Describing the tables to a model, for one question."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from portact_actions.generating.named_values import named_values
from portact_actions.generating.quoting import needs_quotes
from portact_actions.generating.secrets import is_secret_column
from portact_actions.generating.values import WHOLE, Stored
from portact_actions.sql.schema import Column, Table, literal, quote
from portact_actions.words import stems

_SCHEMA_CHARS = 12_000
_MAX_COLUMNS = 60
_MAX_NAMED_TABLES = 200
_MAX_HINTS = 12
_MAX_CHOICES = 5
_LISTED_WHOLE = 8
_DATED = re.compile("date|time|year|ann[ée]e|month|_at\\b", re.IGNORECASE)


@dataclass(frozen=True)
class SchemaPrompt:
    """The part of a prompt that describes the data.

    Attributes:
        tables: The most relevant first.
        concerned: The tables that the question is about. Only their values are given as samples.
    """

    question: str
    tables: list[Table]
    stored: Stored
    dialect: str | None
    concerned: list[Table]
    today: date

    def schema(self) -> str:
        """The tables, in an order that no question changes. Past the budget, they are only named."""
        shown = [self._table(table) for table in self.shown()]
        named = [self._table_name(table) for table in self.tables[len(shown) :]]
        others = [f"-- Other tables: {', '.join(named[:_MAX_NAMED_TABLES])}"] if named else []
        # Next to the question, a small model takes the date for a condition.
        is_dated = any(_DATED.search(f"{c.name} {c.type}") for table in self.shown() for c in table.columns)
        today = [f"-- Today: {self.today}"] if is_dated else []
        return "\n".join([*today, *sorted(shown), *others])

    def shown(self) -> list[Table]:
        """The tables that fit the budget, and are shown with their columns."""
        shown, room = [], _SCHEMA_CHARS
        for table in self.tables:
            if room <= 0:
                break
            shown.append(table)
            room -= len(self._table(table))
        return shown

    def context(self) -> Iterator[str]:
        """Lines for the samples of the tables that the question concerns."""
        shown, concerned = self.shown(), {table.sql_name for table in self.concerned}
        for table in shown:
            if len(self.tables) > 1 and table.sql_name in concerned:  # An only table has them by its columns.
                for column in self._columns(table):
                    if samples := self._samples(table, column):
                        yield f"-- {self._table_name(table)}.{self._name(column.name)}: {samples}"

    def hints(self) -> Iterator[str]:
        """A line for the quoted names, and one for the stored values, that resemble words of the question."""
        asked = stems(self.question)
        names = [self._name(c.name) for t in self.shown() for c in t.columns if asked & stems(c.name)]
        if quoted := list(dict.fromkeys(name for name in names if name.startswith('"'))):
            yield f"Quoted names: {', '.join(quoted[:_MAX_HINTS])}"
        if conditions := list(dict.fromkeys(self._conditions())):
            yield f"Stored values: {', '.join(conditions[:_MAX_HINTS])}"

    def _conditions(self) -> Iterator[str]:
        """Each named value as a query would compare it, the best first.

        Columns that hold the same value are joined by "or", or a small model would require it of each.
        """
        shown = self.shown()
        named = named_values(self.question, self.stored, shown, self.concerned)
        choices: dict[frozenset[str], list[str]] = {}
        for table, column, match in named:
            of_column = [each for each in named if each.column == column]
            name = self._name(column)
            owners = {t.sql_name: t for t in shown if any(c.name == column for c in t.columns)}
            holders = {each.table for each in of_column if each.match.value == match.value}
            if len(owners) > 1 and len(holders) == 1:
                name = f"{self._table_name(owners[table])}.{name}"
            whole = [m for t, _, m in of_column if t == table and m.likeness >= WHOLE]
            together = whole if match in whole else [match]
            values = ", ".join(literal(each.value) for each in together)
            condition = f"{name} IN ({values})" if len(together) > 1 else f"{name} = {values}"
            choices.setdefault(frozenset().union(*(each.words for each in together)), []).append(condition)
        for conditions in choices.values():
            yield " or ".join(list(dict.fromkeys(conditions))[:_MAX_CHOICES])

    def _table(self, table: Table) -> str:
        columns = self._columns(table)
        lines = [f"CREATE TABLE {self._table_name(table)} ({_comment(table.description)}"]
        lines += [
            f"  {self._name(c.name)} {c.type}{self._reference(c)},{_comment(self._facts(table, c))}"
            for c in columns
        ]
        if left_out := len(table.columns) - len(columns):
            lines.append(f"  -- and {left_out} more columns")
        return "\n".join([*lines, ");"])

    def _columns(self, table: Table) -> list[Column]:
        """Of a very wide table: the first, the last, and those that the question names."""
        if len(table.columns) <= _MAX_COLUMNS:
            return list(table.columns)
        asked, ends = stems(self.question), {*table.columns[: _MAX_COLUMNS // 2], *table.columns[-5:]}
        ranked = sorted(table.columns, key=lambda c: (c in ends, len(asked & stems(c.name))), reverse=True)
        kept = set(ranked[:_MAX_COLUMNS])
        return [column for column in table.columns if column in kept]

    def _reference(self, column: Column) -> str:
        if column.references is None:
            return ""
        target, name = column.references
        table = next(table for table in self.tables if table.sql_name == target)
        return f" REFERENCES {self._table_name(table)}({self._name(name)})"

    def _facts(self, table: Table, column: Column) -> str:
        facts = [column.note]
        if column.minimum is not None and not is_secret_column(table, column):
            facts.append(f"{_bound(column.minimum)} to {_bound(column.maximum)}")
        elif len(self.tables) == 1:
            facts.append(self._samples(table, column))
        return "; ".join(filter(None, facts))

    def _samples(self, table: Table, column: Column) -> str:
        values = self.stored.get((table.sql_name, column.name))
        if values is None:
            return ""
        if values.keys:
            return f"JSON with the keys {', '.join(values.keys)}"
        if values.complete and len(values.all) <= _LISTED_WHOLE:
            return f"one of {', '.join(map(literal, values.all))}"
        return f"such as {', '.join(map(literal, values.all[:2]))}" if values.all else ""

    def _table_name(self, table: Table) -> str:
        return ".".join(self._name(part) for part in (table.schema, table.name) if part)

    def _name(self, name: str) -> str:
        return quote(name) if needs_quotes(name, self.dialect) else name


def _bound(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e18 else f"{value:.4g}"
    return literal(value[:40]) if isinstance(value, str) else str(value)


def _comment(text: str | None) -> str:
    return f" -- {' '.join(text.split())}" if text else ""
