"""`Selection`: the tables and columns that exist for the model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from portact.errors import DefinitionError
from portact_actions.sql.describe import nearest
from portact_actions.sql.schema import Table

Tables = Sequence[str] | Mapping[str, Sequence[str]]
"""Names of tables, or for each name the table's columns."""


class Selection:
    """The options `tables`, `exclude_tables` and `exclude_columns` of `SQLExecutor`. False if none is set."""

    def __init__(
        self, tables: Tables | None, exclude_tables: Sequence[str], exclude_columns: Sequence[str]
    ) -> None:
        self._tables: dict[str, list[str]] | None = None
        if isinstance(tables, Mapping):
            self._tables = {name: _names("tables", tables[name]) for name in _names("tables", tables)}
        elif tables is not None:
            self._tables = {name: ["*"] for name in _names("tables", tables)}
        self._exclude_tables = _names("exclude_tables", exclude_tables)
        self._exclude_columns = _names("exclude_columns", exclude_columns)
        self._added: dict[str, Table] = {}

    def __bool__(self) -> bool:
        return self._tables is not None or bool(self._exclude_tables or self._exclude_columns)

    def apply(self, tables: Iterable[Table]) -> list[Table]:
        """The chosen tables with their chosen columns, and with no foreign key to anything else."""
        narrowed = [self._narrowed(table) for table in tables]
        kept = [table for table in narrowed if table.columns]
        targets = {(table.sql_name, column.name) for table in kept for column in table.columns}
        for index, table in enumerate(kept):
            columns = [c if c.references in targets else replace(c, references=None) for c in table.columns]
            kept[index] = replace(table, columns=tuple(columns))
        return kept

    def limits_columns(self, table: Table) -> bool:
        """Whether a column of the table is hidden, or could be if it were added later."""
        return "*" not in self._included(table) or bool(self._excluded(table))

    def hidden_columns(self, table: Table) -> set[str]:
        """The columns that an option hides. A table that `tables` only fails to list may feed a view."""
        is_unlisted = not self._included(table) and not self._is_excluded(table)
        if is_unlisted:
            excluded = self._excluded(table)
            return {c.name for c in table.columns if any(_fits(name, c.name) for name in excluded)}
        return {c.name for c in table.columns} - {c.name for c in self._narrowed(table).columns}

    def listed_columns(self, table: Table) -> set[str]:
        """The columns that `tables` names one by one."""
        listed = {name.casefold() for name in self._included(table)}
        return {column.name for column in table.columns if column.name.casefold() in listed}

    def check_database(self, tables: Sequence[Table]) -> None:
        """Raise `DefinitionError` for a name that fits none of these, since a misspelt name hides nothing."""
        self._check_tables([*(self._tables or ()), *self._exclude_tables], tables)
        self._check_columns(tables, complete=True)

    def record_added(self, key: str, table: Table) -> None:
        """Remember a table with all its columns. Raises `DefinitionError` for a misspelt `table.column`."""
        self._check_columns([table], complete=False)
        self._added = {**self._added, key: table}

    def check_added(self) -> None:
        """Raise `DefinitionError` for an excluded name that fits none of the tables added so far, if any."""
        if tables := list(self._added.values()):
            try:
                self._check_tables(self._exclude_tables, tables)
                self._check_columns(tables, complete=True)
            except DefinitionError as error:
                raise DefinitionError(
                    f"{error} A misspelt name hides nothing. Correct it, or add its table first, or end it "
                    "in * if it may be absent."
                ) from None

    def _check_tables(self, names: Sequence[str], tables: Sequence[Table]) -> None:
        for name in names:
            if "*" not in name and not any(_names_table(name, table) for table in tables):
                known = {table.name: table.name for table in tables if not self._is_excluded(table)}
                raise DefinitionError(f"There is no table {name!r}. Nearest tables: {nearest(name, known)}.")

    def _check_columns(self, tables: Sequence[Table], *, complete: bool) -> None:
        """Unless these are all the tables, only names in `table.column` form are checked."""
        for name in self._exclude_columns:
            owner = name.rpartition(".")[0]
            if "*" in name or not (complete or any(_names_table(owner, table) for table in tables)):
                continue
            wanted = ((part, table) for table in tables for part in _column_parts(name, table))
            if not any(_fits(part, column.name) for part, table in wanted for column in table.columns):
                # A model may read the error, so it suggests nothing that is hidden.
                known = {
                    f"{t.name}.{c.name}": f"{t.name}.{c.name}" for t in self.apply(tables) for c in t.columns
                }
                raise DefinitionError(
                    f"exclude_columns names {name!r}, which is no column. Nearest: {nearest(name, known)}."
                )

    def _narrowed(self, table: Table) -> Table:
        included, excluded = self._included(table), self._excluded(table)
        columns = [
            column
            for column in table.columns
            if any(_fits(name, column.name) for name in included)
            and not any(_fits(name, column.name) for name in excluded)
        ]
        return replace(table, columns=tuple(columns))

    def _is_excluded(self, table: Table) -> bool:
        return any(_names_table(name, table) for name in self._exclude_tables)

    def _included(self, table: Table) -> list[str]:
        if self._is_excluded(table):
            return []
        chosen = {"*": ["*"]} if self._tables is None else self._tables
        fitting = [name for name in chosen if _names_table(name, table)]
        in_full = [name for name in fitting if "*" not in name]
        # A view can show a hidden column under any name, so a pattern is not enough to choose one.
        if in_full or table.is_view:
            fitting = in_full
        return [column for name in fitting for column in chosen[name]]

    def _excluded(self, table: Table) -> list[str]:
        names = [part for name in self._exclude_columns for part in _column_parts(name, table)]
        if table.is_view:
            last_parts = [name.rpartition(".")[2] for name in self._exclude_columns]
            names += [part for part in last_parts if part != "*"]
        return names


def _names(option: str, given: object) -> list[str]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        names = list(given)
        if all(isinstance(name, str) and name for name in names):
            return names
    raise DefinitionError(f"{option} has {given!r}. Give a list of names, such as ['email'].")


def _fits(pattern: str, name: str) -> bool:
    if "*" not in pattern:
        return pattern.casefold() == name.casefold()
    expression = ".*".join(map(re.escape, pattern.casefold().split("*")))
    return re.fullmatch(expression, name.casefold(), re.DOTALL) is not None


def _names_table(pattern: str, table: Table) -> bool:
    schemas = [table.schema] if table.schema else ["public", "main"]
    if "." in pattern and any(_fits(pattern, f"{schema}.{table.name}") for schema in schemas):
        return True
    return _fits(pattern, table.name)


def _column_parts(pattern: str, table: Table) -> list[str]:
    """What `pattern` may say of the table's columns. A name may hold a dot, so each dot is tried."""
    dots = [index for index, character in enumerate(pattern) if character == "."]
    parts = [pattern[dot + 1 :] for dot in dots if _names_table(pattern[:dot], table)]
    if not dots or any(_fits(pattern, column.name) for column in table.columns):
        parts.append(pattern)
    return parts
