"""What the executor needs of a database."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from portact.errors import ActionError
from portact_actions.sql.cancellation import QueryCanceller
from portact_actions.sql.schema import Table

Fetch = Callable[[int], Sequence[Sequence[Any]]]


class QueryError(ActionError):
    """A query was refused, or failed. `missing` is a table or column name that was not found."""

    def __init__(self, message: str, missing: str | None = None) -> None:
        super().__init__(message)
        self.missing = missing


def refusal(what: str) -> QueryError:
    """The error for a query that is not allowed. `what` says why."""
    return QueryError(f"Refused: {what}. The data is read-only: send one SELECT statement over its tables.")


class Engine(Protocol):
    """The interface of a database. It is thread-safe, and raises a query's faults as `QueryError`."""

    dialect: str

    def catalog(self) -> list[Table]:
        """The tables, without their ranges."""

    def check(self, sql: str, canceller: QueryCanceller) -> None:
        """Guard and plan the query, without running it."""

    def query(self, sql: str, canceller: QueryCanceller) -> AbstractContextManager[tuple[list[str], Fetch]]:
        """Guard and start the query. Gives the column names, and a function that fetches some rows."""

    def close(self) -> None:
        """Release the connections and files."""


class Database(Engine, Protocol):
    """The engine of a database that a URL names."""

    def definitions(self) -> dict[str, str]:
        """The SQL of each table that shows the data of others, such as a view, by its `sql_name`."""
