"""What a read-only transaction does not stop in PostgreSQL: a second statement, locks, and functions."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from sqlglot import exp

from portact_actions.sql.engine import refusal
from portact_actions.sql.parsing import parse_query

_HARMLESS = {"random", "random_normal", "clock_timestamp", "timeofday", "gen_random_uuid", "pg_sleep"}
# Not marked volatile, but they show settings or whole tables, take a transaction id, or run text as SQL.
_REFUSED = re.compile(
    r"current_setting|txid_.*|(?:table|schema|database)_to_xml.*|pg_(?!typeof$|sleep$|size_pretty$).*"
    r"|crosstab\d?|connectby|xpath_table"
)
# Read from the raw text, so that no quirk of a parser can hide a call. `(value).name` calls a function too.
_CALLS = re.compile(r'(?<![\w$])([\w$]+)"?\s*(?=\(|/\*|--)|(?:\.|\*/|--.*[\r\n])\s*"?(?=([\w$]+))')

FUNCTIONS = """
    SELECT proname, provolatile = 'v',
        proname ~ '_description$|^(to_)?reg(class|type|proc)|^(format_type|oidvectortypes|pg_typeof)$'
            OR (pronamespace <> 'pg_catalog'::regnamespace AND probin IS NULL)
    FROM pg_catalog.pg_proc
    WHERE proname = ANY(%s) AND NOT 'internal'::regtype = ANY(proargtypes)
"""
# `(NULL::users).*` lists the columns of a table, and `16390::regclass` gives its name.
REVEALING_TYPES = """
    SELECT lower(t.typname) FROM pg_type t LEFT JOIN pg_type element ON element.oid = t.typelem
    WHERE (t.typtype IN ('c', 'd') OR element.typtype IN ('c', 'd') OR t.typname ~ '^_?reg(class|type|proc)')
        AND NOT EXISTS (
            SELECT FROM pg_type builtin WHERE builtin.typname = t.typname AND builtin.oid <> t.oid
                AND builtin.typnamespace = 'pg_catalog'::regnamespace
        )
"""


def guard(sql: str, tables: Collection[str], refused_types: Collection[str]) -> None:
    """Refuse all but one reading query. `refused_types` is the answer to `REVEALING_TYPES`, or empty."""
    if re.search(r'u&"', sql, re.IGNORECASE):
        raise refusal("a name is written in Unicode escapes")
    statement = parse_query(sql, "postgresql")
    for table in statement.find_all(exp.Table):
        if table.name.lower().startswith("pg_") and table.name not in tables:
            raise refusal(f"{table.name} is a system table")
    if refused_types:
        for name in _type_names(statement):
            if name in refused_types or "." in name:
                raise refusal(f"the type {name} is not allowed")


def _type_names(statement: exp.Expr) -> Iterator[str]:
    """The names that may be types. A cast can also be written `regtype(1)` or `(1).regtype`."""
    for node in statement.find_all(exp.DataType, exp.Anonymous, exp.Dot):
        if isinstance(node, exp.DataType):
            yield re.sub(r'^pg_catalog\.|"|[(\[].*', "", node.sql("postgres").lower())
        elif node.name.lower().lstrip("_").startswith("reg"):
            yield node.name.lower()


def called_names(sql: str) -> list[str]:
    """Every word that the server might take for a function, as written and as it would fold it."""
    words = {before or after for before, after in _CALLS.findall(sql)}
    words |= set(re.findall(r'(?="([^"]{1,63})"\s*\()', sql))
    return sorted({*words, *map(str.lower, words)} - _HARMLESS)


def guard_functions(functions: Iterable[tuple[str, bool, bool]], restricted: bool) -> None:
    """Raise `QueryError` if the query calls a function that is not allowed.

    `functions` is the answer to `FUNCTIONS`. Whatever has side effects must be declared volatile.
    If `restricted`, the database's own functions are refused too, since they may read any table.
    """
    for name, is_volatile, may_read in functions:
        if is_volatile or (restricted and may_read) or _REFUSED.fullmatch(name):
            raise refusal(f"the function {name} is volatile, or shows more than the tables")
