"""What a read-only transaction does not stop in PostgreSQL: a second statement, locks, and functions."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from sqlglot import exp

from portact_actions.sql.engine import refusal
from portact_actions.sql.parsing import parse_query

_HARMLESS = {"random", "random_normal", "clock_timestamp", "timeofday", "gen_random_uuid", "pg_sleep"}
# Not marked volatile, but they show settings or whole tables, or take a transaction id.
_REFUSED = re.compile(
    r"current_setting|txid_.*|(?:table|schema|database)_to_xml.*|pg_(?!typeof$|sleep$|size_pretty$).*"
)
# Read from the raw text, so that no quirk of a parser can hide a call. `(value).name` calls a function too.
_CALLS = re.compile(r'(?<![\w$])([\w$]+)"?\s*(?=\(|/\*|--)|(?:\.|\*/|--.*[\r\n])\s*"?(?=([\w$]+))')

FUNCTIONS = """
    SELECT proname, provolatile = 'v',
        proname ~ '_description$' OR (pronamespace <> 'pg_catalog'::regnamespace AND probin IS NULL)
    FROM pg_catalog.pg_proc
    WHERE proname = ANY(%s) AND NOT 'internal'::regtype = ANY(proargtypes)
"""


def guard(sql: str, tables: Collection[str]) -> None:
    """Refuse all but one reading query."""
    if re.search(r'u&"', sql, re.IGNORECASE):
        raise refusal("a name is written in Unicode escapes")
    for table in parse_query(sql, "postgresql").find_all(exp.Table):
        if table.name.lower().startswith("pg_") and table.name not in tables:
            raise refusal(f"{table.name} is a system table")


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
