"""The repairs that need a query's parse tree."""

from sqlglot import exp

from portact_actions.generating.column_repair import repair_columns
from portact_actions.generating.key_lookup import look_up_keys
from portact_actions.generating.patching import patch
from portact_actions.generating.schema_prompt import SchemaPrompt
from portact_actions.generating.selects import IsUnique, known_selects
from portact_actions.sql.parsing import parse_query, write_query

_MAX_CHARS = 10_000


def rewrite(sql: str, schema: SchemaPrompt, is_refused: bool, is_unique: IsUnique) -> str:
    """The repaired query, or the model's own text if there is nothing to repair.

    Args:
        is_refused: Whether the executor refuses the query. Only then can its columns be in the wrong table.
    """
    if schema.dialect is None or len(sql) > _MAX_CHARS:
        return sql
    try:
        query = parse_query(sql, schema.dialect)
        before = write_query(query, schema.dialect)
    except Exception:  # On a call with odd arguments, sqlglot raises errors of any kind.
        return sql
    for select in known_selects(query, schema.tables):
        if is_refused:
            repair_columns(select, schema.tables, schema.stored, is_unique)
        look_up_keys(select, schema.tables, schema.stored, is_unique)
    _select_group_keys(query)
    try:
        after = write_query(query, schema.dialect)
        if after == before:
            return sql
        patched = patch(sql, before, after)
        return patched if write_query(parse_query(patched, schema.dialect), schema.dialect) == after else sql
    except Exception:
        return sql


def _select_group_keys(query: exp.Expr) -> None:
    """Add the grouping columns to a result of nothing but aggregates, whose rows nobody could tell apart."""
    group = query.args.get("group")
    if not isinstance(query, exp.Select) or group is None or any(map(query.args.get, ("distinct", "limit"))):
        return
    if all(isinstance(each.unalias(), exp.AggFunc) for each in query.expressions):
        aliases = {each.alias.casefold() for each in query.expressions}
        keys = [key for key in group.expressions if isinstance(key, exp.Column)]
        query.select(*(key.copy() for key in keys if key.name.casefold() not in aliases), copy=False)
