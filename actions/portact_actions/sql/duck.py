"""DuckDB: each table is a database file of its own, attached read-only to a locked connection."""

from __future__ import annotations

import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import duckdb

from portact_actions.sql.cancellation import QueryCanceller
from portact_actions.sql.duck_guard import guard
from portact_actions.sql.duck_settings import connect
from portact_actions.sql.engine import Fetch, QueryError
from portact_actions.sql.schema import Table, literal, quote
from portact_actions.sql.scratch_dir import ScratchEngine, key

_MISSING = re.compile(
    r'(?:Referenced column|does not have a column named|Column|Table with name) "?(.+?)"?'
    r"(?: not found| was not found| does not exist|$)"
)


class DuckDB(ScratchEngine):
    """The engine that queries loaded tables with DuckDB."""

    dialect = "duckdb"
    _setup = "BEGIN TRANSACTION READ ONLY"
    _refused: Collection[str] = ()

    def __init__(self, memory: int) -> None:
        super().__init__(memory)
        self._files: dict[str, Path] = {}
        self._db: duckdb.DuckDBPyConnection | None = None

    def check(self, sql: str, canceller: QueryCanceller) -> None:
        """Raise `QueryError` if the query is refused or cannot be planned."""
        with self._guarded(sql, canceller) as cursor:
            cursor.sql(sql)  # A relation is bound when it is made, and runs only when it is read.

    @contextmanager
    def query(self, sql: str, canceller: QueryCanceller) -> Iterator[tuple[list[str], Fetch]]:
        """Start the query. Gives the column names, and a function that fetches rows."""
        with self._guarded(sql, canceller) as cursor:
            cursor.execute(sql)
            yield [column[0] for column in cursor.description], cursor.fetchmany

    def close(self) -> None:
        """Disconnect, and delete the tables' files."""
        self._db = None
        super().close()

    def _keep(self, table: Table, file: Path) -> None:
        kept = file.rename(self._folder / f"t{uuid.uuid4().hex}.duckdb")
        with self._lock:
            old = self._files.get(key(table.name))
            self._files[key(table.name)] = kept
            self._tables = {**self._tables, key(table.name): table}
            # A locked connection can attach nothing more. Queries under way keep theirs.
            self._db = None
        if old is not None:
            with suppress(OSError):
                old.unlink()

    def _open(self) -> duckdb.DuckDBPyConnection:
        db = connect(":memory:", self._folder, self._memory)
        for name, file in self._files.items():
            db.execute(f"ATTACH {literal(str(file))} AS {file.stem} (READ_ONLY)")
            db.execute(f"CREATE VIEW {quote(self._tables[name].name)} AS FROM {file.stem}.t")
        db.execute("SET enable_external_access = false; SET lock_configuration = true")
        return db

    @contextmanager
    def _guarded(self, sql: str, canceller: QueryCanceller) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._lock:
            # `db` is held to the end: a connection that is collected closes its cursors.
            db = self._db = self._db or self._open()
            # Threads that share a cursor get each other's rows.
            cursor, tables = db.cursor(), self._tables
        try:
            with closing(cursor), canceller.interrupting(cursor.interrupt):
                guard(cursor, sql, tables, self._refused)
                cursor.execute(self._setup)
                yield cursor
        except duckdb.Error as error:
            raise self._translate(error) from None

    def _translate(self, error: duckdb.Error) -> QueryError:
        message = str(error).replace(str(self._folder), "...")
        if self._refused:
            # DuckDB takes its suggestions from the whole file, with the macros and types that are hidden.
            message = message.partition("Did you mean")[0].rstrip()
        if isinstance(error, duckdb.OutOfMemoryException) or "Out of Memory Error" in message:
            return QueryError(
                f"The query needs more than its {self._memory / 1e6:,.0f} MB of memory. "
                "Filter earlier, or group by fewer values."
            )
        cause = message.partition("\n")[0]
        if missing := _MISSING.search(cause):
            return QueryError(cause, missing[1])
        return QueryError(message.partition("\n\nLINE ")[0])
