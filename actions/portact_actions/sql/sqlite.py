"""SQLite: a read-only connection for each query, with an authorizer that allows nothing but reading."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from portact.errors import DefinitionError
from portact_actions.sql.cancellation import QueryCanceller
from portact_actions.sql.duck_settings import connect
from portact_actions.sql.engine import Fetch, QueryError, refusal
from portact_actions.sql.schema import Column, Table, backquoted, quote, with_references
from portact_actions.sql.scratch_dir import ScratchEngine, key

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE, sqlite3.SQLITE_FUNCTION}
_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_TOKENS = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|$)|"((?:[^"]|"")*)\"""", re.DOTALL)
_FOREIGN_KEYS = """
    SELECT NULL, t.name, k."from", NULL, k."table",
        coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1))
    FROM sqlite_master t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table'
"""


class SQLiteFile:
    """The engine for an existing SQLite file."""

    dialect = "sqlite"

    def __init__(self, path: Path, memory: int) -> None:
        self._uri = f"{path.absolute().as_uri()}?mode=ro"
        self._memory = memory
        self._listed: tuple[int, list[Table]] = (-1, [])

    def catalog(self) -> list[Table]:
        """The tables of the file."""
        with closing(sqlite3.connect(self._uri, uri=True)) as db:
            [(version,)] = db.execute("PRAGMA schema_version")
            if version != self._listed[0]:
                self._listed = version, _inspect(db)
        return list(self._listed[1])

    def definitions(self) -> dict[str, str]:
        """The SQL of each view."""
        with closing(sqlite3.connect(self._uri, uri=True)) as db:
            views = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'view'")
            return {quote(name): sql for name, sql in views}

    def check(self, sql: str, canceller: QueryCanceller) -> None:
        """Raise `QueryError` if the query is refused or cannot be planned."""
        with self._guarded(sql, canceller):
            pass

    @contextmanager
    def query(self, sql: str, canceller: QueryCanceller) -> Iterator[tuple[list[str], Fetch]]:
        """Start the query. Gives the column names, and a function that fetches rows."""
        with self._guarded(sql, canceller) as db:
            cursor = db.execute(sql)
            yield [column[0] for column in cursor.description], cursor.fetchmany

    def close(self) -> None:
        """Do nothing, as no connection outlives its query."""

    @contextmanager
    def _guarded(self, sql: str, canceller: QueryCanceller) -> Iterator[sqlite3.Connection]:
        if not re.match(r"[\s(]*(?:select|with|values)\b", _TOKENS.sub(" ", sql), re.IGNORECASE):
            raise refusal("this is not a SELECT")
        try:
            with closing(sqlite3.connect(self._uri, uri=True)) as db, canceller.interrupting(db.interrupt):
                db.execute("PRAGMA query_only = true")
                db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(self._memory // 8, 1_000_000_000))
                db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                db.set_authorizer(_authorize)
                # SQLite takes a misspelt "column" for a string, but never a misspelt `column`.
                db.execute(f"EXPLAIN {_TOKENS.sub(backquoted, sql)}").close()
                yield db
        except sqlite3.Error as error:
            raise _translate(str(error)) from None


class SQLite(SQLiteFile, ScratchEngine):
    """The engine for a private SQLite database, which `add_table` fills."""

    def __init__(self, memory: int) -> None:
        ScratchEngine.__init__(self, memory)
        self._path = self._folder / "tables.sqlite"
        SQLiteFile.__init__(self, self._path, memory)
        with closing(sqlite3.connect(self._path)) as db:
            db.execute("PRAGMA journal_mode = WAL")  # So that loading and queries do not wait for each other.

    def catalog(self) -> list[Table]:
        """The tables that have been added."""
        return ScratchEngine.catalog(self)

    def close(self) -> None:
        """Delete the database."""
        ScratchEngine.close(self)

    def _keep(self, table: Table, file: Path) -> None:
        if key(table.name).startswith("sqlite_"):
            raise DefinitionError(
                f"Table {table.name!r}: SQLite keeps such names for itself. Choose another."
            )
        columns, values = zip(*map(_converted, table.columns), strict=True)
        declared = ", ".join(f"{quote(column.name)} {column.type}" for column in columns)
        insert = f"INSERT INTO {table.sql_name} VALUES ({', '.join('?' * len(columns))})"
        with (
            self._lock,
            closing(connect(str(file), file.parent, self._memory)) as source,
            closing(sqlite3.connect(self._path)) as db,
        ):
            db.executescript("PRAGMA synchronous = OFF; BEGIN")
            db.execute(f"DROP TABLE IF EXISTS {table.sql_name}")
            db.execute(f"CREATE TABLE {table.sql_name} ({declared})")
            source.execute(f"SELECT {', '.join(values)} FROM t")
            while rows := source.fetchmany(2048):
                db.executemany(insert, rows)
            db.commit()
            self._tables = {**self._tables, key(table.name): replace(table, columns=columns)}


def _inspect(db: sqlite3.Connection) -> list[Table]:
    listing = db.execute(
        "SELECT name, type, rootpage FROM sqlite_master "
        "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    ).fetchall()
    # A full-text index, with the tables that it stores itself in, repeats other tables as a view does.
    virtual = tuple(f"{name}_" for name, kind, page in listing if kind == "table" and not page)
    tables = []
    for name, _, page in listing:
        found = db.execute("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1", [name])
        columns = tuple(Column(*column) for column in found)
        tables.append(Table(name, None, columns, is_view=not page or name.startswith(virtual)))
    return with_references(tables, db.execute(_FOREIGN_KEYS))


def _converted(column: Column) -> tuple[Column, str]:
    """SQLite's column, and the SQL that reads it from DuckDB. Untyped, `year >= '2020'` finds nothing."""
    name, kind = quote(column.name), column.type
    if kind.endswith(("]", ")")) and not re.fullmatch(r"DECIMAL\([\d,]+\)", kind):
        return replace(column, type="TEXT"), f"to_json({name})::VARCHAR"
    if re.fullmatch(r"BOOLEAN|U?(?:TINYINT|SMALLINT|INTEGER)|BIGINT", kind):
        return replace(column, type="INTEGER"), name
    if kind in ("UBIGINT", "HUGEINT", "UHUGEINT"):
        return replace(column, type="NUMERIC"), f"{name}::VARCHAR"
    if kind.startswith(("DECIMAL", "FLOAT", "DOUBLE")):
        return replace(column, type="REAL"), f"{name}::DOUBLE"
    if kind.startswith("TIMESTAMP"):
        return replace(column, type="DATETIME TEXT"), f"{name}::TIMESTAMP::VARCHAR"
    if kind == "BLOB":
        return column, name
    # Declared as a bare DATE, a column would turn the '2020' of `day >= '2020'` into a number.
    return replace(column, type="DATE TEXT" if kind == "DATE" else "TEXT"), f"{name}::VARCHAR"


def _authorize(action: int, table: str | None, function: str | None, *where: str | None) -> int:
    refused = (
        action not in _READING
        or (action == sqlite3.SQLITE_FUNCTION and function in _FUNCTIONS)
        or (action == sqlite3.SQLITE_READ and table in _pragma_tables())
    )
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


@cache
def _pragma_tables() -> set[str]:
    """A recent SQLite asks about such a table's pragma only when the query runs, too late for `check`."""
    with closing(sqlite3.connect(":memory:")) as db:
        return {f"pragma_{name}" for (name,) in db.execute("PRAGMA pragma_list")}


def _translate(message: str) -> QueryError:
    if "not authorized" in message:
        return refusal("the query does more than read")
    if "one statement at a time" in message:
        return refusal("this is several statements")
    missing = re.match(r"no such (?:table|column): (?:\w+\.)?(.+)", message)
    return QueryError(message, missing[1] if missing else None)
