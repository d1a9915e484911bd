"""Tables and columns as plain data, and names and text made safe for a query."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Column:
    """A column of a table.

    `minimum` and `maximum` are known for numbers and dates. `note` has a unit, or a caveat.
    """

    name: str
    type: str
    minimum: Any = None
    maximum: Any = None
    note: str | None = None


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

    @property
    def sql_name(self) -> str:
        """The name as a query writes it."""
        return ".".join(quote(part) for part in (self.schema, self.name) if part)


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
