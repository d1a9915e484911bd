"""`SQLExecutor`: runs a model's SQL on files, frames or a server, and lets it change nothing."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack

from pydantic import ByteSize, TypeAdapter, ValidationError

from portact.amounts import check_amount
from portact.calls.output import ActionOutput
from portact.errors import ActionError, DefinitionError, MissingExtra
from portact.tools.action import BaseAction
from portact_actions.sql.cancellation import QueryCanceller, run_cancellable
from portact_actions.sql.describe import describe, explain, nearest
from portact_actions.sql.engine import Engine, QueryError
from portact_actions.sql.results import Result
from portact_actions.sql.schema import Table, quote
from portact_actions.sql.selection import Selection, Tables
from portact_actions.tables.report import LoadReport

if TYPE_CHECKING:
    from portact_actions.tables.options import Overrides

T = TypeVar("T")
Mode = Literal["duckdb", "pandas", "polars", "sqlite"]

MAX_QUERY_CHARS = 100_000
_LEAST_MEMORY = 16_000_000
_SERVER_RANGE_SECONDS = 2.0
_ORDERED = re.compile(
    r"(?:u?(?:tiny|small|big|huge)?int(?:eger)?|float|double|real|decimal|numeric|date|time)(?!rval|range)[^\[]*",
    re.IGNORECASE,
)


class SQLExecutor(BaseAction):
    """Runs one read-only SQL query. Copies made by `with_options` share their tables.

    Args:
        mode: The embedded engine. DuckDB also serves "pandas" and "polars".
        url: A SQLAlchemy URL of a PostgreSQL, MySQL, SQLite or DuckDB database, to query instead.
        tables: The only tables that exist for the model, or a dict that gives each its only columns.
            In this and the next two options, case is ignored and `*` stands for any text.
        exclude_tables: Tables that do not exist for the model.
        exclude_columns: Columns that do not exist for it: "users.email", or "email" for every table.
            While an excluded name with no `*` fits nothing, no table is shown and no query runs.
        max_rows: The most rows that a query returns. The model is told when there were more.
        max_memory: The engine's working memory, in bytes or as text. A result may take half as much.
        timeout: Seconds after which a query is interrupted. `None` for no limit.
    """

    name = "sql_executor"
    read_only = True
    by_reference = 1_000  # Past a few rows, a model passes them on and does not retype them.

    def __init__(
        self,
        mode: Mode = "duckdb",
        *,
        url: str | None = None,
        tables: Tables | None = None,
        exclude_tables: Sequence[str] = (),
        exclude_columns: Sequence[str] = (),
        max_rows: int = 100_000,
        max_memory: int | str = "384MB",
        timeout: float | None = 30,
    ) -> None:
        if mode not in ("duckdb", "pandas", "polars", "sqlite"):
            # The value is not shown: it may be a URL, with its password.
            raise DefinitionError(
                "mode must be 'duckdb', 'pandas', 'polars' or 'sqlite'. A URL goes in url=."
            )
        check_amount("max_rows", 0 if max_rows is None else max_rows, whole=True)
        check_amount("timeout", timeout)
        self.max_rows = max_rows
        self.timeout = timeout
        self._memory = _bytes(max_memory)
        self._selection = Selection(tables, exclude_tables, exclude_columns)
        self._has_url = url is not None
        self._engine = _open(mode, url, self._memory, self._selection)
        self._measured: dict[str, tuple[Table, Table]] = {}
        self._closed = threading.Event()

    @property
    def description(self) -> str:
        """Lists the tables and their columns, unless another description was given."""
        given: str | None = vars(self).get("description")
        return describe(self.dialect, self._catalog()) if given is None else given

    @description.setter
    def description(self, text: str) -> None:
        vars(self)["description"] = text

    @property
    def dialect(self) -> str:
        """One of "duckdb", "sqlite", "postgresql" and "mysql"."""
        return self._engine.dialect

    def execute(self, sql_query: str) -> ActionOutput:
        """
        Args:
            sql_query: One SELECT statement.
        """
        try:
            result = self._fetch(sql_query, self.max_rows, self.timeout)
        except ActionError as error:
            return ActionOutput(self.name, str(error), 0)
        return ActionOutput(self.name, result.rows, note=result.note)

    def check(self, sql: str) -> str | None:
        """Why `execute` would refuse the query, or `None`. The query is planned, but not run."""
        try:
            self._attempt(sql, lambda canceller: self._engine.check(sql, canceller), self.timeout)
        except ActionError as error:
            return str(error)
        return None

    def add_table(
        self, name: str, source: object, description: str | None = None, **overrides: Unpack[Overrides]
    ) -> LoadReport:
        """Copy a file or a frame into a table, replacing any of that name.

        Each of the report's warnings is also issued as a `UserWarning`.

        Args:
            source: The path of a CSV, TSV, Parquet, JSON or spreadsheet file, which may be compressed;
                a zip, a folder or a pattern of such files; or a pandas or polars frame.
            description: What the model should know of the table, such as its units.
            overrides: One for each guess, as the report's notes and warnings name them.

        Raises:
            DefinitionError: The source cannot be read. The tables are then as they were.
        """
        from portact_actions.sql.scratch_dir import ScratchEngine

        if self._has_url or not isinstance(self._engine, ScratchEngine):
            raise DefinitionError("A database given by url is never written to. Use SQLExecutor() for files.")
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise DefinitionError(f"The table's name is {name!r}. Give some text, such as 'sales'.")
        if self._closed.is_set():
            raise DefinitionError("This executor is closed. Make a new one.")
        report = self._engine.add(name, source, description, overrides, self._selection)
        for warning in report.warnings:
            warnings.warn(f"Table {name!r}: {warning}", stacklevel=2)
        return report

    def tables(self) -> list[Table]:
        """The tables, with their row counts and the ranges of their numbers and dates, measured once."""
        return [self._measure(table) for table in self._catalog()]

    def distinct_values(self, table: str, column: str, limit: int = 1000) -> list[Any]:
        """A column's values, the most frequent first, without NULL. Raises `ActionError` on a failure."""
        check_amount("limit", limit, whole=True)
        tables = self._catalog()
        found = next((t for t in tables if table in (t.name, t.sql_name)), None)
        if found is None:
            names = nearest(table, {t.name: t.sql_name for t in tables})
            raise ActionError(f"There is no table {table!r}. Nearest tables: {names or 'none'}.")
        name = quote(column)
        sql = (
            f"SELECT {name} AS v FROM {found.sql_name} WHERE {name} IS NOT NULL "
            f"GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {limit}"
        )
        return [row["v"] for row in self._fetch(sql, limit, self.timeout).rows]

    def close(self) -> None:
        """Delete the copies of the tables, or disconnect. This also happens on collection, and at exit."""
        self._closed.set()
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Frameworks copy their tools, and a database connection cannot be copied."""
        return self.with_options()

    def _catalog(self) -> list[Table]:
        self._selection.check_added()
        return self._engine.catalog()

    def _fetch(self, sql: str, max_rows: int, timeout: float | None, keep_originals: bool = False) -> Result:
        def work(canceller: QueryCanceller) -> Result:
            with self._engine.query(sql, canceller) as (names, fetch):
                return Result(names, fetch, canceller, max_rows, self._memory // 2, keep_originals)

        return self._attempt(sql, work, timeout)

    def _attempt(self, sql: str, work: Callable[[QueryCanceller], T], timeout: float | None) -> T:
        if self._closed.is_set():
            raise ActionError("This executor is closed.")
        if not isinstance(sql, str) or not sql.strip():
            raise ActionError("The query is empty. Send one SELECT statement, as text.")
        if len(sql) > MAX_QUERY_CHARS:
            raise ActionError(f"The query is over {MAX_QUERY_CHARS:,} characters long. Write a shorter one.")
        if re.search(r"[\x00\ud800-\udfff]", sql):
            raise ActionError("The query holds a NUL or half of a character. Remove it.")
        try:
            self._selection.check_added()
        except DefinitionError:
            # A model reads this, so it names nothing that was meant to be hidden.
            raise ActionError(
                "No query can run, as a name in exclude_tables or exclude_columns fits nothing. "
                "The executor's tables() says which."
            ) from None
        try:
            return run_cancellable(work, timeout)
        except QueryError as error:
            raise ActionError(explain(error, sql, self._engine.catalog())) from None

    def _measure(self, table: Table) -> Table:
        known, measured = self._measured.get(table.sql_name, (None, table))
        if known is table or (table.rows is None and known == table):
            return measured
        ordered = [column for column in table.columns if _ORDERED.fullmatch(column.type)][:800]
        ranges = "".join(f", min({quote(c.name)}), max({quote(c.name)})" for c in ordered)
        timeout = _SERVER_RANGE_SECONDS if table.rows is None else self.timeout
        try:
            [row] = self._fetch(f"SELECT count(*){ranges} FROM {table.sql_name}", 1, timeout).rows
        except ActionError:
            if table.rows is not None:
                return table
            measured = table  # A server's table that is too slow to scan is not tried again.
        else:
            rows, *bounds = row.values()
            found = {
                column: replace(column, minimum=least, maximum=most)
                for column, least, most in zip(ordered, bounds[::2], bounds[1::2], strict=True)
            }
            measured = replace(table, rows=rows, columns=tuple(found.get(c, c) for c in table.columns))
        self._measured[table.sql_name] = table, measured
        return measured


def _bytes(size: int | str) -> int:
    try:
        amount = int(TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        amount = 0
    if amount < _LEAST_MEMORY:
        raise DefinitionError(f"max_memory is {size!r}. Give at least '16MB', in bytes or as such text.")
    return amount


def _open(mode: Mode, url: str | None, memory: int, selection: Selection) -> Engine:
    try:
        if url is not None:
            from portact_actions.sql.server import open_url

            return open_url(url, memory, selection)
        if mode == "sqlite":
            from portact_actions.sql.sqlite import SQLite

            return SQLite(memory)
        from portact_actions.sql.duck import DuckDB

        return DuckDB(memory)
    except ImportError as error:
        extra = "mysql" if str(url).startswith(("mysql", "mariadb")) else "postgres"
        raise MissingExtra.naming("data" if url is None else extra, error) from error
