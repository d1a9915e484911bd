"""An existing DuckDB file, attached read-only to a locked connection."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path

import duckdb

from portact.errors import DefinitionError
from portact_actions.sql.duck import DuckDB
from portact_actions.sql.duck_settings import connect
from portact_actions.sql.schema import Column, Table, by_sql_name, literal, quote, with_references
from portact_actions.sql.scratch_dir import key

_COLUMNS = """
    SELECT nullif(c.schema_name, 'main'), table_name, coalesce(t.comment, v.comment), t.table_oid IS NULL,
        column_name, data_type, c.comment
    FROM duckdb_columns() c
    LEFT JOIN duckdb_tables() t USING (database_name, schema_name, table_name)
    LEFT JOIN duckdb_views() v ON v.view_oid = c.table_oid AND v.database_oid = c.database_oid
    WHERE c.database_name = current_database() ORDER BY 1 NULLS FIRST, 2, column_index
"""
_FOREIGN_KEYS = """
    SELECT nullif(schema_name, 'main'), table_name, unnest(constraint_column_names),
        nullif(schema_name, 'main'), referenced_table, unnest(referenced_column_names)
    FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'
"""
_VIEWS = """
    SELECT nullif(schema_name, 'main'), view_name, sql FROM duckdb_views()
    WHERE database_name = current_database()
"""
_MACROS = "SELECT lower(function_name) FROM duckdb_functions() WHERE NOT internal"
# These read the catalogue, which lists what a selection hides.
_CATALOG_MACROS = {"pg_get_viewdef", "pg_get_constraintdef", "format_type"}


class DuckDBFile(DuckDB):
    """The engine for an existing DuckDB file. If `restricted`, no query may call one of its macros."""

    def __init__(self, path: Path, memory: int, restricted: bool) -> None:
        super().__init__(memory)
        self._path = path.absolute()
        try:
            self._db = self._open()
            rows = self._db.execute(_COLUMNS).fetchall()
            keys = self._db.execute(_FOREIGN_KEYS).fetchall()
            self._definitions = by_sql_name(self._db.execute(_VIEWS).fetchall())
            if restricted:
                self._refused = {name for (name,) in self._db.execute(_MACROS).fetchall()} | _CATALOG_MACROS
        except duckdb.Error as error:
            self.close()
            raise DefinitionError(
                f"The DuckDB file cannot be read ({error}). Check the path in url, and close any program "
                "that has the file open for writing."
            ) from None
        tables = [
            Table(
                name, comment, tuple(Column(row[4], row[5], note=row[6]) for row in group), None, schema, view
            )
            for (schema, name, comment, view), group in groupby(rows, lambda row: row[:4])
        ]
        self._listed = with_references(tables, keys)
        self._tables = {key(table.name): table for table in self._listed}

    def catalog(self) -> list[Table]:
        """The tables and views of the file."""
        return list(self._listed)

    def definitions(self) -> dict[str, str]:
        """The SQL of each view."""
        return self._definitions

    def _open(self) -> duckdb.DuckDBPyConnection:
        db = connect(":memory:", self._folder, self._memory)
        # Views may name their own database, so the file keeps the name that DuckDB gives it.
        db.execute(f"ATTACH {literal(str(self._path))} (READ_ONLY, TYPE duckdb)")
        [(name,)] = db.execute("SELECT database_name FROM duckdb_databases() WHERE path NOTNULL").fetchall()
        self._setup = f"USE {quote(name)}; {DuckDB._setup}"
        db.execute(f"USE {quote(name)}; SET enable_external_access = false; SET lock_configuration = true")
        return db
