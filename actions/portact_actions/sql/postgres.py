"""PostgreSQL: each query is a server-side cursor, in a read-only transaction that is rolled back."""

from __future__ import annotations

import re
import warnings
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any

import psycopg
from psycopg.types.string import TextLoader
from sqlalchemy import URL, create_engine
from sqlalchemy.exc import SQLAlchemyError

from portact.errors import DefinitionError
from portact_actions.sql.cancellation import QueryCanceller
from portact_actions.sql.engine import Fetch, QueryError
from portact_actions.sql.postgres_guard import (
    FUNCTIONS,
    REVEALING_TYPES,
    called_names,
    guard,
    guard_functions,
)
from portact_actions.sql.schema import Column, Table, by_sql_name, with_references

_CATALOG = """
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN n.nspname END, c.relname,
        obj_description(c.oid, 'pg_class'), c.relkind NOT IN ('r', 'p'), a.attname,
        coalesce(
            (SELECT 'ENUM(' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ')'
                FROM pg_enum WHERE enumtypid = a.atttypid),
            format_type(a.atttypid, a.atttypmod)
        ),
        col_description(c.oid, a.attnum)
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname !~ '^(pg_|information_schema$)' AND has_schema_privilege(n.oid, 'USAGE')
        AND has_column_privilege(c.oid, a.attnum, 'SELECT')
    ORDER BY 1 NULLS FIRST, 2, a.attnum
"""
_FOREIGN_KEYS = """
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN n.nspname END, c.relname, a.attname,
        CASE WHEN NOT pg_table_is_visible(tc.oid) THEN tn.nspname END, tc.relname, ta.attname
    FROM pg_constraint k
    CROSS JOIN unnest(k.conkey, k.confkey) AS pair(source, target)
    JOIN pg_class c ON c.oid = k.conrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = pair.source
    JOIN pg_class tc ON tc.oid = k.confrelid AND NOT tc.relispartition
    JOIN pg_namespace tn ON tn.oid = tc.relnamespace
    JOIN pg_attribute ta ON ta.attrelid = tc.oid AND ta.attnum = pair.target
    WHERE k.contype = 'f'
"""
# A table shows the rows of those that inherit from it, as a view would.
_DEFINITIONS = """
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN n.nspname END, c.relname,
        coalesce(pg_get_viewdef(c.oid), (
            SELECT string_agg(format('SELECT %s FROM %s', names, inhrelid::regclass), ' UNION ALL ')
            FROM pg_inherits, LATERAL (
                SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) AS names FROM pg_attribute
                WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            ) a WHERE inhparent = c.oid
        ))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname !~ '^(pg_|information_schema$)' AND (
        c.relkind IN ('v', 'm') OR (c.relkind = 'r' AND c.oid IN (SELECT inhparent FROM pg_inherits))
    )
"""
_MISSING = re.compile(r'(?:column|relation) "?(?:\w+\.)?(.+?)"? does not exist')


class Postgres:
    """The engine for a PostgreSQL server."""

    dialect = "postgresql"

    def __init__(self, url: URL, restricted: bool) -> None:
        self._restricted = restricted
        self._definitions: dict[str, str] = {}
        self._refused_types: set[str] = set()
        self._secrets = [s for s in (url.password, *url.normalized_query.get("password", ())) if s]
        defaults = {"connect_timeout": 10, "application_name": "portact"}
        self._engine = create_engine(
            url,
            pool_size=5,
            max_overflow=15,
            pool_timeout=300,
            pool_pre_ping=True,
            connect_args={name: value for name, value in defaults.items() if name not in url.query},
        )
        self._dispose = weakref.finalize(self, self._engine.dispose)
        self._setup = "SET TRANSACTION READ ONLY; SET LOCAL standard_conforming_strings = on"
        try:
            self._tables = self._inspect()
        except QueryError as error:
            raise DefinitionError(f"PostgreSQL cannot be used: {error} Check url, and the server.") from None

    def catalog(self) -> list[Table]:
        """The tables that queries may read."""
        return list(self._tables)

    def definitions(self) -> dict[str, str]:
        """The SQL of each view, and of each table that others inherit from."""
        return self._definitions

    def check(self, sql: str, canceller: QueryCanceller) -> None:
        """Raise `QueryError` if the query is refused or cannot be planned."""
        with self.query(sql, canceller):
            pass  # Declaring a cursor plans its query. Only a fetch runs it.

    @contextmanager
    def query(self, sql: str, canceller: QueryCanceller) -> Iterator[tuple[list[str], Fetch]]:
        """Start the query. Gives the column names, and a function that fetches rows."""
        guard(sql, [table.name for table in self._tables], self._refused_types)
        with self._connection() as db, canceller.interrupting(lambda: db.cancel_safe(timeout=2)):
            # The server's own limit comes a little later than ours, and holds if this process dies.
            limit = 0 if canceller.seconds is None else min(int(canceller.seconds * 1000) + 500, 2**31 - 1)
            db.execute(f"{self._setup}; SET LOCAL statement_timeout = {limit}".encode(), prepare=False)
            guard_functions(db.execute(FUNCTIONS, [called_names(sql)]).fetchall(), self._restricted)
            # A cursor takes one statement, and none that writes. Without parameters, % and : are only text.
            with db.cursor("portact") as cursor:
                # A timedelta has no months: it would turn "1 mon" into 30 days.
                cursor.adapters.register_loader("interval", TextLoader)
                cursor.execute(sql.encode(db.info.encoding))
                yield [column.name for column in cursor.description or ()], cursor.fetchmany

    def close(self) -> None:
        """Close the connections."""
        self._dispose()

    def _inspect(self) -> list[Table]:
        with self._connection() as db:
            if db.info.parameter_status("is_superuser") == "on":
                self._give_up_superuser(db)
            rows = db.execute(_CATALOG).fetchall()
            keys = db.execute(_FOREIGN_KEYS).fetchall()
            if self._restricted:
                self._definitions = by_sql_name(db.execute(_DEFINITIONS))
                self._refused_types = {name for (name,) in db.execute(REVEALING_TYPES)}
        tables = [
            Table(
                name, comment, tuple(Column(row[4], row[5], note=row[6]) for row in group), None, schema, view
            )
            for (schema, name, comment, view), group in groupby(rows, lambda row: row[:4])
        ]
        return with_references(tables, keys)

    def _give_up_superuser(self, db: psycopg.Connection[Any]) -> None:
        remedy = "Connect as a role that may only SELECT from the tables that the model needs."
        if db.info.server_version < 140000:
            raise DefinitionError(f"url names a superuser. {remedy}")
        [(path,)] = db.execute(
            "SELECT array_to_string(array(SELECT quote_ident(unnest(current_schemas(false)))), ',')"
        )
        # Without row_security off, a policy would hide rows from this role and nothing would say so.
        self._setup += "; SET LOCAL ROLE pg_read_all_data; SET LOCAL row_security = off"
        self._setup += f"; SET LOCAL search_path = {path}" if path else ""
        warnings.warn(f"url names a superuser, so queries run as pg_read_all_data. {remedy}", stacklevel=8)

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Any]]:
        try:
            with closing(self._engine.raw_connection()) as pooled:  # The pool rolls back what it is given.
                db: Any = pooled.driver_connection
                try:
                    yield db
                finally:
                    if db.broken:
                        pooled.invalidate()
            return
        except (psycopg.Error, SQLAlchemyError, UnicodeError) as error:
            failure = self._translate(getattr(error, "orig", None) or error)
        raise failure  # Outside the handler, so that the driver's error, with its password, is not chained.

    def _translate(self, error: BaseException) -> QueryError:
        if isinstance(error, psycopg.Error) and (cause := error.diag.message_primary):
            if error.sqlstate in ("42703", "42P01") and (missing := _MISSING.match(cause)):
                return QueryError(cause, missing[1])
            return QueryError(". ".join(filter(None, (cause, error.diag.message_hint))))
        message = " ".join(str(error).split())
        for secret in self._secrets:
            message = message.replace(secret, "***")
        return QueryError(message)
