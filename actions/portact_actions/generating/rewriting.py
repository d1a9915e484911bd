"""The repairs that need a query's parse tree."""

import re
from difflib import SequenceMatcher

from sqlglot import exp

from portact_actions.generating.column_repair import repair_columns
from portact_actions.generating.key_lookup import look_up_keys
from portact_actions.generating.schema_prompt import SchemaPrompt
from portact_actions.generating.selects import IsUnique, known_selects
from portact_actions.sql.parsing import parse_query, write_query

_MAX_CHARS = 10_000
_TOKEN = re.compile(r"""'(?:[^']|'')*+'|"[^"]*+"|`[^`]*+`|--[^\n]*+|/\*.*?\*/|\w++|[<>=!]++|\S""", re.DOTALL)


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
        patched = _patch(sql, before, after)
        return patched if write_query(parse_query(patched, schema.dialect), schema.dialect) == after else sql
    except Exception:
        return sql


def _patch(sql: str, before: str, after: str) -> str:
    """`sql` with the edits that turn `before`, which is how sqlglot writes it, into `after`.

    The rest stays as the model wrote it, as sqlglot alters names and values: SQLite's 0x10 becomes a blob.
    """
    own, old, new = (list(_TOKEN.finditer(text)) for text in (sql, before, after))
    blocks = _matcher(old, own).get_matching_blocks()
    kept = {block.a + step: own[block.b + step] for block in blocks for step in range(block.size)}
    for tag, first, last, start, end in reversed(_matcher(old, new).get_opcodes()):
        if tag == "equal":
            continue
        text = after[new[start].start() : new[end - 1].end()] if start < end else ""
        if first < last and first in kept and last - 1 in kept:
            left, right = kept[first].start(), kept[last - 1].end()
        elif first == last and first in kept:
            left = right = kept[first].start()
        elif first == last and first - 1 in kept:
            left = right = kept[first - 1].end()
        else:
            continue
        sql = _spaced(_spaced(sql[:left], text), sql[right:])
    return sql


def _matcher(first: list[re.Match[str]], second: list[re.Match[str]]) -> SequenceMatcher[str]:
    return SequenceMatcher(None, [_usual(each[0]) for each in first], [_usual(each[0]) for each in second])


def _usual(token: str) -> str:
    """The token in one spelling, of those that mean the same."""
    return token.upper() if token.isidentifier() else {"!=": "<>", "==": "="}.get(token, token)


def _spaced(left: str, right: str) -> str:
    if right.startswith((",", ")")) or left.endswith("("):
        return left.rstrip(" ") + right.lstrip(" ")
    touches = not right or left[-1:] in " \n." or right[0] in " \n.;"
    return left + right if touches else f"{left} {right}"


def _select_group_keys(query: exp.Expr) -> None:
    """Add the grouping columns to a result of nothing but aggregates, whose rows nobody could tell apart."""
    group = query.args.get("group")
    if not isinstance(query, exp.Select) or group is None or any(map(query.args.get, ("distinct", "limit"))):
        return
    if all(isinstance(each.unalias(), exp.AggFunc) for each in query.expressions):
        aliases = {each.alias.casefold() for each in query.expressions}
        keys = [key for key in group.expressions if isinstance(key, exp.Column)]
        query.select(*(key.copy() for key in keys if key.name.casefold() not in aliases), copy=False)
