"""The repairs that need a query's parse tree."""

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
        return sql if query == before else write_query(query, schema.dialect)
    except QueryError:
        return sql
