"""MySQL and MariaDB: each query has a connection of its own, whose session is read-only."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any

import pymysql
from sqlalchemy import URL, create_engine
from sqlglot import exp

from portact.errors import DefinitionError
from portact_actions.sql.cancellation import QueryCanceller
from portact_actions.sql.engine import Fetch, QueryError, refusal
from portact_actions.sql.parsing import parse_query, with_backquotes
from portact_actions.sql.schema import Column, Table, by_sql_name, with_references

_COLUMNS = """
    SELECT t.table_name, table_comment, table_type = 'VIEW', column_name, column_type, column_comment
    FROM information_schema.tables t
    JOIN information_schema.columns c ON CAST(c.table_name AS BINARY) = CAST(t.table_name AS BINARY)
    WHERE t.table_schema = database() AND c.table_schema = database() AND table_type <> 'SEQUENCE'
    ORDER BY CAST(t.table_name AS BINARY), ordinal_position
"""
_FOREIGN_KEYS = """
    SELECT NULL, table_name, column_name, NULL, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = database() AND referenced_table_schema = database()
"""
_VIEWS = (
    "SELECT NULL, table_name, view_definition FROM information_schema.views WHERE table_schema = database()"
)
_FUNCTIONS = "SELECT routine_name FROM information_schema.routines WHERE routine_type = 'FUNCTION'"
# What a read-only session allows all the same. It is sought in the raw text, so that no parser can miss it.
_REFUSED = re.compile(
    r"/\*(?:M?!|\+)|:=|@@|(?<![a-z_])(?:(?:outfile|dumpfile)\b|(?:load_file|get_lock|release_(?:all_)?locks?"
    r"""|benchmark|sys_exec|sys_eval|master_\w+_wait|source_pos_wait)(?=[`"]?\s*(?:\(|/\*|--|#)))""",
    re.IGNORECASE,
)
_MISSING = re.compile(r"(?:Unknown column|Table) '(?:[^']*\.)?([^']+)'")


class MySQL:
    """The engine for a MySQL or MariaDB server."""

    dialect = "mysql"

    def __init__(self, url: URL) -> None:
        if not url.database:
            raise DefinitionError("url names no database. Write it as mysql://user:password@host/database.")
        self._url = url
        self._dialect = create_engine(url).dialect
        try:
            with self._connection() as db:
                rows, keys, functions = (_rows(db, sql) for sql in (_COLUMNS, _FOREIGN_KEYS, _FUNCTIONS))
                self._definitions = by_sql_name(_rows(db, _VIEWS))
        except QueryError as error:
            raise DefinitionError(f"MySQL cannot be used: {error}. Check url, and the server.") from None
        tables = []
        for (name, comment, is_view), group in groupby(rows, lambda row: row[:3]):
            columns = tuple(Column(row[3], row[4], note=row[5] or None) for row in group)
            tables.append(Table(name, None if is_view else comment or None, columns, is_view=bool(is_view)))
        self._tables = with_references(tables, keys)
        self._functions = {name.lower() for (name,) in functions}

    def catalog(self) -> list[Table]:
        """The tables of the URL's database."""
        return list(self._tables)

    def definitions(self) -> dict[str, str]:
        """The SQL of each view. It is empty unless the user has the privilege SHOW VIEW."""
        return self._definitions

    def check(self, sql: str, canceller: QueryCanceller) -> None:
        """Raise `QueryError` if the query is refused or cannot be prepared."""
        with self._guarded(sql, canceller) as db:
            db.cursor().execute("PREPARE checked FROM %s", [with_backquotes(sql)])

    @contextmanager
    def query(self, sql: str, canceller: QueryCanceller) -> Iterator[tuple[list[str], Fetch]]:
        """Start the query. Gives the column names, and a function that fetches rows."""
        with self._guarded(sql, canceller) as db:
            cursor = db.cursor(pymysql.cursors.SSCursor)
            try:
                cursor.execute(with_backquotes(sql))
                yield [column[0] for column in cursor.description], cursor.fetchmany
            finally:
                if db._result is not None:  # Otherwise PyMySQL reads all the rows that are left.
                    db._result.unbuffered_active = False

    def close(self) -> None:
        """Do nothing, as no connection outlives its query."""

    def _guard(self, sql: str) -> None:
        if found := _REFUSED.search(sql):
            raise refusal(f"{found[0]} is not allowed")
        if re.search(r"--(?!\s|$)", re.sub(r"'(?:[^'\\]|\\.)*+'", "", sql)):
            raise refusal("a comment needs a space after --")
        statement = parse_query(sql, self.dialect)
        for table in statement.find_all(exp.Table):
            if table.db and table.db != self._url.database:
                raise refusal(f"{table.db} is another database")
        if any(isinstance(dot.expression, exp.Func) for dot in statement.find_all(exp.Dot)):
            raise refusal("a stored function is not allowed")
        for name in re.findall(r"""(?<![\w$])([\w$]++)[`"]?\s*+(?=\(|/\*|--|#)""", sql):
            if name.lower() in self._functions:
                raise refusal(f"the stored function {name} is not allowed")

    @contextmanager
    def _guarded(self, sql: str, canceller: QueryCanceller) -> Iterator[Any]:
        self._guard(sql)
        with self._connection() as db, canceller.interrupting(lambda: self._kill(db.thread_id())):
            # The guard reads quotes and backslashes as the default mode does.
            _rows(db, "SET SESSION sql_mode = ''")
            _rows(db, "SET SESSION TRANSACTION READ ONLY")
            if canceller.seconds is not None:
                seconds = min(canceller.seconds + 0.5, 1e6)  # It holds even if this process dies.
                if "MariaDB" in db.get_server_info():
                    _rows(db, f"SET SESSION max_statement_time = {seconds:.3f}")
                else:
                    _rows(db, f"SET SESSION max_execution_time = {int(seconds * 1000)}")
            yield db

    def _kill(self, thread: int) -> None:
        with self._connection() as db:
            _rows(db, f"KILL QUERY {thread}")

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        _, options = self._dialect.create_connect_args(self._url)
        # With no client flag, the server takes one statement at a time.
        options = {"connect_timeout": 10, **options, "client_flag": 0, "local_infile": False}
        try:
            with closing(pymysql.connect(**options)) as db:
                yield db
            return
        except pymysql.Error as error:
            message = str(error.args[-1])
        missing = _MISSING.match(message)
        raise QueryError(message, missing[1] if missing else None)


def _rows(db: Any, sql: str) -> list[Any]:
    with db.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())
