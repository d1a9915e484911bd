"""Parsing one reading query with sqlglot, and writing it back."""

from __future__ import annotations

import re
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from portact_actions.sql.engine import QueryError, refusal
from portact_actions.sql.schema import backquoted

_WRITING = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command)
_STARTS = {TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN}
_MYSQL_TOKENS = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|`[^`]*+`|(?:--\s|#)[^\n]*+|/\*.*?(?:\*/|$)|"((?:[^"]|"")*+)\"""", re.DOTALL
)


def parse_query(sql: str, dialect: str) -> exp.Expr:
    """The parse tree of `sql`. Raises `QueryError` unless it is one query that neither writes nor locks."""
    reader = _sqlglot_dialect(dialect)
    if dialect == "mysql":
        sql = with_backquotes(sql)
    try:
        tokens = reader.tokenize(sql)
        starts = tokens[:1] + [b for a, b in pairwise(tokens) if a.token_type == TokenType.SEMICOLON]
        # Checked before parsing, as sqlglot logs the text of any statement that it does not know.
        if len(starts) != 1:
            raise refusal(f"this is {len(starts)} statements")
        first = starts[0].token_type
        if first not in _STARTS and (dialect, first) != ("duckdb", TokenType.FROM):
            raise refusal("this is not a SELECT")
        statement = reader.parser().parse(tokens, sql)[0]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        raise QueryError(f"Syntax error: {str(error).splitlines()[0]}") from None
    if statement is None or statement.find(*_WRITING):
        raise refusal("the query writes or locks rows")
    return statement


def write_query(query: exp.Expr, dialect: str) -> str:
    """A parse tree as SQL, without comments. Raises `QueryError` if sqlglot would leave out more."""
    try:
        return query.sql(
            _sqlglot_dialect(dialect), comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE
        )
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise QueryError("The query cannot be checked. Write it more simply.") from None


def _sqlglot_dialect(dialect: str) -> sqlglot.Dialect:
    return sqlglot.Dialect.get_or_raise(dialect.replace("postgresql", "postgres"))


def with_backquotes(sql: str) -> str:
    """A MySQL query with each `"name"` in backquotes, so that it is a name, as on the other engines."""
    return _MYSQL_TOKENS.sub(backquoted, sql)
