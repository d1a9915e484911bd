"""The repairs that need a query's parse tree."""

from sqlglot import exp

from portact_actions.generating.column_repair import repair_columns
from portact_actions.generating.key_lookup import look_up_keys
from portact_actions.generating.schema_prompt import SchemaPrompt
from portact_actions.generating.selects import known_selects
from portact_actions.sql.engine import QueryError
from portact_actions.sql.parsing import parse_query, write_query

_MAX_CHARS = 10_000


def rewrite(sql: str, schema: SchemaPrompt, is_refused: bool) -> str:
    """The repaired query, or the model's own text if there is nothing to repair.

    Args:
        is_refused: Whether the executor refuses the query. Only then can its columns be in the wrong table.
    """
    if schema.dialect is None or len(sql) > _MAX_CHARS:
        return sql
    try:
        query = parse_query(sql, schema.dialect)
        before = query.copy()
        for select in known_selects(query, schema.tables):
            if is_refused:
                repair_columns(select, schema.tables, schema.stored)
            look_up_keys(select, schema.tables, schema.stored)
        _select_group_keys(query)
        return sql if query == before else write_query(query, schema.dialect)
    except QueryError:
        return sql


def _select_group_keys(query: exp.Expr) -> None:
    """Add the grouping columns to a result of nothing but aggregates, whose rows nobody could tell apart."""
    group = query.args.get("group")
    if not isinstance(query, exp.Select) or group is None or any(map(query.args.get, ("distinct", "limit"))):
        return
    if all(isinstance(each.unalias(), exp.AggFunc) for each in query.expressions):
        query.select(*(key.copy() for key in group.expressions if isinstance(key, exp.Column)), copy=False)
