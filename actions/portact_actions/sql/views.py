"""Finding the columns of views that are made from hidden columns, under whatever name.

Columns are followed by their names alone, so a namesake of a hidden column counts as hidden too.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from sqlglot import exp

from portact_actions.sql.engine import QueryError
from portact_actions.sql.parsing import parse_query
from portact_actions.sql.schema import Table
from portact_actions.sql.selection import Selection

_CREATE = re.compile(r"\s*CREATE\s.*?\sAS(?=[\s(])", re.IGNORECASE | re.DOTALL)
# These pass a column on under a name that cannot be followed.
_OPAQUE = (exp.Pivot, exp.Columns, exp.PositionalColumn, exp.UDTF, exp.Describe, exp.Summarize)


def derived_columns(
    tables: Sequence[Table], definitions: Mapping[str, str], selection: Selection, dialect: str
) -> dict[str, set[str]]:
    """For each view's `sql_name`, the columns that may show hidden data and that `tables=` does not list.

    Args:
        definitions: The SQL of each view. It is missing if the database does not show it.
    """
    hidden = {table.sql_name: selection.hidden_columns(table) for table in tables}
    sources: dict[Table, list[Table]] = {}
    pending = [table for table in tables if selection.apply([table])]
    while pending:
        view = pending.pop()
        if (view.is_view or view.sql_name in definitions) and view not in sources:
            sources[view] = _sources(view, definitions.get(view.sql_name), tables)
            pending += sources[view]
    derived: dict[str, set[str]] = {}
    has_grown = True
    while has_grown:  # A view may read another view.
        has_grown = False
        for view, read in sources.items():
            name = view.sql_name
            if secret := {column.lower() for table in read for column in hidden[table.sql_name]}:
                made = _made_from(secret, view, definitions.get(name, ""), read, dialect)
                if new := made - hidden[name] - selection.listed_columns(view):
                    hidden[name] |= new
                    derived.setdefault(name, set()).update(new)
                    has_grown = True
    return derived


def _sources(view: Table, definition: str | None, tables: Sequence[Table]) -> list[Table]:
    """The tables that a view names, or all tables if its SQL is not known."""
    others = [table for table in tables if table is not view]
    if not definition:
        return others
    words = set(re.findall(r"\w+", definition.lower()))
    return [table for table in others if words.issuperset(re.findall(r"\w+", table.name.lower()))]


def _made_from(secret: set[str], view: Table, definition: str, read: list[Table], dialect: str) -> set[str]:
    """The view's columns that are made from columns named in `secret`. All of them, if that is unclear."""
    names = [column.name for column in view.columns]
    head = _CREATE.match(definition)
    try:
        query = parse_query(_CREATE.sub("", definition, 1) if head else definition, dialect).unnest()
    except QueryError:
        return set(names)
    known = {column.name.lower() for table in read for column in table.columns}
    branches = _branches(query)
    if _is_opaque(query, known) or not all(isinstance(branch, exp.Select) for branch in branches):
        return set(names)
    aliases = list(query.find_all(exp.Alias))
    while renamed := {a.alias.lower() for a in aliases if _reads(a.this, secret)} - secret:
        secret = secret | renamed
    outputs = [branch.expressions for branch in branches]
    if all(len(output) == len(names) and not any(map(_is_star, output)) for output in outputs):
        columns = zip(names, *outputs, strict=True)
        return {name for name, *values in columns if any(_reads(v.unalias(), secret) for v in values)}
    if len(branches) > 1 or (head and "(" in head[0]):
        return set(names)  # What `*` stands for is renamed by its position.
    harmless = (known | {alias.alias.lower() for alias in aliases}) - secret
    return {name for name in names if name.lower() not in harmless}


def _branches(query: exp.Expr) -> list[exp.Expr]:
    if isinstance(query, exp.SetOperation):
        return _branches(query.this.unnest()) + _branches(query.expression.unnest())
    return [query]


def _is_star(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star))


def _reads(value: exp.Expr, secret: set[str]) -> bool:
    if any(not isinstance(star.parent, exp.Count) for star in value.find_all(exp.Star)):
        return True
    return any(name.name.lower() in secret for name in value.find_all(exp.Identifier))


def _is_opaque(query: exp.Expr, known: set[str]) -> bool:
    rows = {node.alias_or_name.lower() for node in query.find_all(exp.Table, exp.Subquery)} - known
    for node in query.walk():
        if isinstance(node, exp.Table) and not isinstance(node.this, exp.Identifier):
            return True
        if isinstance(node, _OPAQUE) or (isinstance(node, exp.TableAlias) and node.columns):
            return True
        if isinstance(node, exp.SetOperation) and node.find_ancestor(exp.Select, exp.CTE):
            return True
        if isinstance(node, exp.Column) and not node.table and node.name.lower() in rows:
            return True  # A whole row.
    return False
