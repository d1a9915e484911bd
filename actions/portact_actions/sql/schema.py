"""Tables and columns as plain data, and names and text made safe for a query."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Column:
    """A column of a table.

    `minimum` and `maximum` are known for numbers and dates. `note` has a unit, or a caveat.
    `references` is a declared foreign key: the `sql_name` of a table, and the name of its column.
    """

    name: str
    type: str
    minimum: Any = None
    maximum: Any = None
    note: str | None = None
    references: tuple[str, str] | None = None


@dataclass(frozen=True)
class Table:
    """A table that can be queried.

    `rows` is `None` if a server could not count them in time. `schema` is set if queries must name it.
    """

    name: str
    description: str | None
    columns: tuple[Column, ...]
    rows: int | None = None
    schema: str | None = None
    is_view: bool = False

    @property
    def sql_name(self) -> str:
        """The name as a query writes it."""
        return ".".join(quote(part) for part in (self.schema, self.name) if part)


def with_references(tables: Sequence[Table], keys: Iterable[Sequence[Any]]) -> list[Table]:
    """The tables with their foreign keys. A key is a schema, table and column, then those it refers to."""
    places = {
        (table.schema, table.name.lower(), column.name.lower()): (table.sql_name, column.name)
        for table in tables
        for column in table.columns
    }
    targets = {}
    for schema, name, column, to_schema, to_name, to_column in keys:
        source = places.get((schema, name.lower(), column.lower()))
        targets[source] = places.get((to_schema, to_name.lower(), (to_column or "").lower()))
    linked = []
    for table in tables:
        columns = [replace(c, references=targets.get((table.sql_name, c.name))) for c in table.columns]
        linked.append(replace(table, columns=tuple(columns)))
    return linked


def by_sql_name(rows: Iterable[Sequence[Any]]) -> dict[str, str]:
    """Rows of a schema, a table and a text, as each text by the `sql_name` of its table."""
    return {Table(name, None, (), schema=schema).sql_name: text for schema, name, text in rows}


def backquoted(token: re.Match[str]) -> str:
    """A token in backquotes, if its first group is the inside of a name in double quotes."""
    return token[0] if token[1] is None else "`" + token[1].replace('""', '"').replace("`", "``") + "`"


def quote(name: str) -> str:
    """`name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """`text` as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def distinct_names(names: Iterable[str]) -> list[str]:
    """Number the repeats, whatever their case, without taking a name that another column has."""
    wanted = list(names)
    reserved, taken, result = {name.lower() for name in wanted}, set(), []
    for name in wanted:
        unique, number = name, 1
        while unique.lower() in taken or (number > 1 and unique.lower() in reserved):
            number += 1
            unique = f"{name}_{number}"
        taken.add(unique.lower())
        result.append(unique)
    return result
