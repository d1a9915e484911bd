"""Checking a model's query against the executor, and repairing it where that needs no model."""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

from portact_actions.executor import SQLExecutor
from portact_actions.generating import reply
from portact_actions.generating.repair import requote, respell
from portact_actions.generating.schema_prompt import SchemaPrompt
from portact_actions.sql.schema import Table, quote

_MAX_REMARKS = 5
_COUNTING_SECONDS = 5.0


class Checked(NamedTuple):
    """The result of checking a query: the query, perhaps repaired, and why it is invalid, if it is."""

    sql: str = ""
    fault: str | None = None
    warning: str | None = None
    """Why a valid query may find nothing."""


def check(sql: str, executor: SQLExecutor | None, schema: SchemaPrompt) -> Checked:
    """Check the query. A repair is kept only if the executor accepts it."""
    if not sql:
        return Checked(fault="The reply was empty, cut off or not SQL.")
    if executor is None:
        return Checked(sql, None if reply.is_query(sql) else "That is not a SELECT statement.")
    if fault := executor.check(sql):
        quoted = requote(sql, schema.tables, schema.stored, schema.dialect)
        # A value in another case is an error where the column is an enum.
        quoted, _ = respell(quoted, schema.tables, schema.stored)
        if quoted != sql:
            sql, fault = quoted, executor.check(quoted)
    rewritten = _rewrite(sql, executor, schema, is_refused=bool(fault))
    if rewritten != sql and not executor.check(rewritten):
        sql, fault = rewritten, None
    if fault:
        return Checked(sql, fault)
    sql, absent = respell(sql, schema.tables, schema.stored)
    return Checked(sql, warning=" ".join(absent[:_MAX_REMARKS]) or None)


def _rewrite(sql: str, executor: SQLExecutor, schema: SchemaPrompt, is_refused: bool) -> str:
    try:
        from portact_actions.generating.rewriting import rewrite
    except ImportError:
        return sql  # SQLite works without the `data` extra, which brings the parser.
    return rewrite(sql, schema, is_refused, cache(partial(_is_unique, executor)))


def _is_unique(executor: SQLExecutor, table: Table, column: str) -> bool:
    """Whether the column repeats no value. A key found by its name may, and so may part of a declared one."""
    sql = f"SELECT COUNT({quote(column)}) - COUNT(DISTINCT {quote(column)}) AS repeats FROM {table.sql_name}"
    output = executor.with_options(timeout=_COUNTING_SECONDS).execute(sql)
    return output.ok and output.output_value == [{"repeats": 0}]
