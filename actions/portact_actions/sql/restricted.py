"""Holding the queries on a database to a `Selection`.

Each table in a query is replaced by a subquery of its chosen columns, so that `*` and whole-row values hold
nothing else. The text that runs is written from the parse tree, so the database reads what was checked.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlglot import exp

from portact_actions.sql.cancellation import QueryCanceller
from portact_actions.sql.engine import Database, Fetch, QueryError, refusal
from portact_actions.sql.parsing import parse_query, write_query
from portact_actions.sql.schema import Table
from portact_actions.sql.selection import Selection
from portact_actions.sql.views import derived_columns

_CTE_PREFIX = "with "
_TABLE_FUNCTIONS = ("json_", "jsonb_", "generate_series", "range", "unnest", "regexp_", "string_to_table")


class Restricted:
    """An engine that shows only the selected part of another. A bare name is in `default_schema`."""

    def __init__(self, engine: Database, selection: Selection, default_schema: str) -> None:
        self.dialect = engine.dialect
        self._engine = engine
        self._selection = selection
        everything = engine.catalog()
        selection.check_database(everything)
        self._derived = derived_columns(everything, engine.definitions(), selection, self.dialect)
        self._tables = selection.apply(map(self._without_derived, everything))
        self._all_names = {table.name.casefold() for table in everything}
        self._default_schema = default_schema.casefold()
        for table in selection.apply(everything):
            if names := [c.name for c in table.columns if c.name in self._derived.get(table.sql_name, ())]:
                warnings.warn(
                    f"The columns {names} of {table.name!r} are hidden too, as they may be made from hidden "
                    f"data. To show one, name it: tables={{{table.name!r}: ['*', {names[0]!r}], ...}}.",
                    stacklevel=5,
                )

    def catalog(self) -> list[Table]:
        """The selected tables."""
        return list(self._tables)

    def check(self, sql: str, canceller: QueryCanceller) -> None:
        """Raise `QueryError` if the query is refused or cannot be planned."""
        self._engine.check(self._rewritten(sql), canceller)

    @contextmanager
    def query(self, sql: str, canceller: QueryCanceller) -> Iterator[tuple[list[str], Fetch]]:
        """Start the query. Gives the column names, and a function that fetches rows."""
        with self._engine.query(self._rewritten(sql), canceller) as started:
            yield started

    def close(self) -> None:
        """Close the engine."""
        self._engine.close()

    def _without_derived(self, table: Table) -> Table:
        derived = self._derived.get(table.sql_name, ())
        return replace(table, columns=tuple(c for c in table.columns if c.name not in derived))

    def _rewritten(self, sql: str) -> str:
        statement = parse_query(sql, self.dialect)
        renamed: list[exp.Expr] = [cte.args["alias"] for cte in statement.find_all(exp.CTE)]
        for node in list(statement.walk()):
            if isinstance(node, exp.Table) and self._is_cte(node):
                node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this.copy()))
                renamed.append(node)
            elif isinstance(node, exp.Table):
                self._replace(node)
            elif isinstance(node, exp.Column) and self.dialect != "duckdb":  # There, it may be a struct.
                node.set("db", None)
                self._refuse_rowid(node)
            elif isinstance(node, exp.Describe | exp.Show | exp.Summarize):
                raise refusal("this is not a plain SELECT")
            elif isinstance(node, exp.In) and node.args.get("field") and self.dialect == "sqlite":
                raise refusal("IN needs a list or a subquery")
        # Should the database not see a WITH query where portact does, its new name is still no table's.
        for node in renamed:
            node.set("this", exp.to_identifier(_CTE_PREFIX + self._written(node.this), quoted=True))
        return write_query(statement, self.dialect)

    def _refuse_rowid(self, node: exp.Column) -> None:
        """SQLite gives NULL for the `rowid` of a subquery, and no error."""
        if self.dialect != "sqlite" or node.name.lower() != "rowid":
            return
        if not any(column.name.lower() == "rowid" for table in self._tables for column in table.columns):
            raise QueryError("no such column: rowid", "rowid")

    def _replace(self, node: exp.Table) -> None:
        if isinstance(node.this, exp.Func):
            name = node.this.name if isinstance(node.this, exp.Anonymous) else "unnest"
            # SQLite searches a full-text table with `name('word')`.
            called = write_query(node.this, self.dialect).partition("(")[0].strip('"').casefold()
            is_table = self.dialect == "sqlite" and called in self._all_names
            if is_table or not name.lower().startswith(_TABLE_FUNCTIONS):
                raise refusal(f"the table function {called} is not allowed")
            return
        if self.dialect == "mysql" and node.sql().lower() == "dual":
            node.replace(exp.select("1").subquery("one_row"))  # sqlglot would quote it, as a table's name.
            return
        table = self._find(node)
        alias = node.args.get("alias") or exp.TableAlias(this=node.this.copy())
        source = exp.table_(table.name, db=table.schema, quoted=True)
        if not self._selection.limits_columns(table) and table.sql_name not in self._derived:
            for part in ("this", "db", "catalog"):
                node.set(part, source.args.get(part))
            node.set("alias", alias)
            return
        columns = [exp.column(column.name, table.name, quoted=True) for column in table.columns]
        source.set("sample", node.args.get("sample"))
        rest = {part: node.args.get(part) for part in ("joins", "pivots", "laterals")}
        node.replace(exp.Subquery(this=exp.select(*columns).from_(source), alias=alias, **rest))

    def _find(self, node: exp.Table) -> Table:
        schemas = {node.db.casefold()}
        if self._default_schema in schemas:
            schemas.add("")
        found = [
            table
            for table in self._tables
            if table.name.casefold() == node.name.casefold() and (table.schema or "").casefold() in schemas
        ]
        if not found or not isinstance(node.this, exp.Identifier):
            raise QueryError(f'Table "{node.name}" does not exist', node.name)
        return next((table for table in found if table.name == self._written(node.this)), found[0])

    def _is_cte(self, node: exp.Table) -> bool:
        is_bare = isinstance(node.this, exp.Identifier) and not node.db
        return is_bare and self._written(node.this) in self._ctes_in_scope(node)

    def _ctes_in_scope(self, node: exp.Expr) -> Iterator[str]:
        """The names that WITH clauses define where `node` stands. Elsewhere, such a name is a table's."""
        while (parent := node.parent) is not None:
            ctes = []
            if isinstance(parent, exp.With) and self.dialect == "sqlite":
                ctes = parent.expressions  # With or without RECURSIVE, each sees all.
            elif isinstance(parent, exp.With):
                ctes = parent.expressions[: (node.index or 0) + bool(parent.args.get("recursive"))]
            elif not isinstance(node, exp.With) and parent.args.get("with_"):
                ctes = parent.args["with_"].expressions
            yield from (self._written(cte.args["alias"].this) for cte in ctes)
            node = parent

    def _written(self, name: exp.Expr | None) -> str:
        """A name as the database compares it. Only ASCII letters are folded."""
        if name is None:
            return ""
        if self.dialect == "mysql" or (self.dialect == "postgresql" and name.args.get("quoted")):
            return name.name
        return name.name.encode().lower().decode()
