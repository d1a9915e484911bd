"""What a read-only transaction does not stop in PostgreSQL: a second statement, locks, and functions."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from portact_actions.sql.engine import QueryError, refusal

_WRITING = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command)
_STARTS = {TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN}
_HARMLESS = {"random", "random_normal", "clock_timestamp", "timeofday", "gen_random_uuid", "pg_sleep"}
# Not marked volatile, but they show settings or whole tables, or take a transaction id.
_REFUSED = re.compile(
    r"current_setting|txid_.*|(?:table|schema|database)_to_xml.*|pg_(?!typeof$|sleep$|size_pretty$).*"
)
# Read from the raw text, so that no quirk of a parser can hide a call. `(value).name` calls a function too.
_CALLS = re.compile(r'(?<![\w$])([\w$]+)"?\s*(?=\(|/\*|--)|(?:\.|\*/|--.*[\r\n])\s*"?(?=([\w$]+))')

FUNCTIONS = """
    SELECT proname, provolatile = 'v' FROM pg_catalog.pg_proc
    WHERE proname = ANY(%s) AND NOT 'internal'::regtype = ANY(proargtypes)
"""


def guard(sql: str, tables: Collection[str]) -> None:
    """Refuse all but one reading query."""
    if re.search(r'u&"', sql, re.IGNORECASE):
        raise refusal("a name is written in Unicode escapes")
    dialect = sqlglot.Dialect.get_or_raise("postgres")
    try:
        tokens = dialect.tokenize(sql)
        starts = tokens[:1] + [b for a, b in pairwise(tokens) if a.token_type == TokenType.SEMICOLON]
        # Checked before parsing, as sqlglot logs the text of any statement that it does not know.
        if len(starts) != 1:
            raise refusal(f"this is {len(starts)} statements")
        if starts[0].token_type not in _STARTS:
            raise refusal("this is not a SELECT")
        statement = dialect.parser().parse(tokens, sql)[0]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise QueryError(f"Syntax error: {str(error).splitlines()[0]}") from None
    if statement is None or statement.find(*_WRITING):
        raise refusal("the query writes or locks rows")
    for table in statement.find_all(exp.Table):
        if table.name.lower().startswith("pg_") and table.name not in tables:
            raise refusal(f"{table.name} is a system table")


def called_names(sql: str) -> list[str]:
    """Every word that the server might take for a function, as written and as it would fold it."""
    words = {before or after for before, after in _CALLS.findall(sql)}
    words |= set(re.findall(r'(?="([^"]{1,63})"\s*\()', sql))
    return sorted({*words, *map(str.lower, words)} - _HARMLESS)


def guard_functions(functions: Iterable[tuple[str, bool]]) -> None:
    """Raise `QueryError` if the query calls a function that is not allowed.

    `functions` is the answer to `FUNCTIONS`. Whatever has side effects must be declared volatile.
    """
    for name, is_volatile in functions:
        if is_volatile or _REFUSED.fullmatch(name):
            raise refusal(f"the function {name} is volatile, or shows more than the tables")
