"""Repairing a query that takes a column from the wrong table, where the schema allows one reading.

Told of such a mistake, a small model mostly repeats it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp
from sqlglot.optimizer.scope import find_all_in_scope

from portact_actions.generating.selects import Select, Source, find_column, identifier, table_node
from portact_actions.generating.values import Stored
from portact_actions.sql.schema import Table


class _Key(NamedTuple):
    """A foreign key between two sources: `child.column` refers to `parent.target`."""

    child: Source
    column: str
    parent: Source
    target: str

    def condition(self) -> exp.EQ:
        return self.child.column(self.column).eq(self.parent.column(self.target))


def repair_columns(select: Select, tables: Sequence[Table], stored: Stored) -> None:
    """Make each invalid reference to a column valid, in place. One that is in doubt stays as it is."""
    for column in select.columns():
        if column.root() is not select.node.root():
            continue  # It was in a join condition that has been replaced.
        owners = select.owners(column)
        if len(owners) > 1:
            _qualify_shared(select, column, owners)
        elif not owners:
            _find_owner(select, column, tables, stored)


def _qualify_shared(select: Select, column: exp.Column, owners: list[Source]) -> None:
    """Of two columns that an inner join makes equal, either will do."""
    wanted = {(source.name.name.casefold(), column.name.casefold()) for source in owners}
    for join in select.node.args.get("joins", ()):
        equated = {(side.table.casefold(), side.name.casefold()) for side in _equated(join.args.get("on"))}
        if equated == wanted and not join.side:
            _qualify(column, owners[0])


def _equated(condition: exp.Expr | None) -> list[exp.Column]:
    """The two columns of `a.x = b.y`. Any other condition has none."""
    sides = [condition.left, condition.right] if isinstance(condition, exp.EQ) else []
    columns = [side for side in sides if isinstance(side, exp.Column)]
    return columns if len(columns) == 2 else []


def _find_owner(select: Select, column: exp.Column, tables: Sequence[Table], stored: Stored) -> None:
    holders = [source for source in select.sources if find_column(source.table, column.name)]
    aliased = [source for source in holders if source.table.name.casefold() == column.table.casefold()]
    if len(aliased) == 1:
        _qualify(column, aliased[0])
    elif column.parent and _equated(column.parent):
        _join_by_key(select, column.parent)
    elif not holders:
        _join_owner(select, column, tables, stored)
    elif len(holders) == 1 and not _names_other_table(column, tables):
        _qualify(column, holders[0])


def _names_other_table(column: exp.Column, tables: Sequence[Table]) -> bool:
    """Whether the reference is right for a table that is not joined, as `teams.name` is beside `players`."""
    named = [table for table in tables if table.name.casefold() == column.table.casefold()]
    return any(find_column(table, column.name) for table in named)


def _join_by_key(select: Select, condition: exp.Expr) -> None:
    """Replace a join's whole condition by the only foreign key between its two tables."""
    names = [side.table for side in _equated(condition)]
    pair = [source for source in select.sources if any(map(source.is_called, names))]
    if isinstance(condition.parent, exp.Join) and len(pair) == 2:
        keys = list(_keys_between(*pair))
        if len(keys) == 1:
            condition.replace(keys[0].condition())


def _join_owner(select: Select, column: exp.Column, tables: Sequence[Table], stored: Stored) -> None:
    """Join the table that has the column, if exactly one foreign key leads to such a table."""
    owners = [table for table in tables if find_column(table, column.name)]
    owners = [table for table in owners if table.name.casefold() == column.table.casefold()] or owners
    if isinstance(column.parent, exp.EQ) and column.parent.right.is_string:
        text = column.parent.right.name
        owners = [table for table in owners if _holds(table, column.name, text, stored)] or owners
    candidates = [Source(identifier(table.name), table) for table in owners]
    keys = [(new, key) for new in candidates for old in select.sources for key in _keys_between(old, new)]
    if len(keys) != 1 or any(each.is_star for each in select.node.expressions):
        return
    new, key = keys[0]
    if any(source.is_called(new.table.name) for source in (*select.sources, *select.outer)):
        return
    if (key.child is new or not _may_be_unique(key, stored)) and not _may_repeat_rows(select, column):
        return
    for other in select.columns():
        if not other.table and find_column(new.table, other.name) and len(found := select.owners(other)) == 1:
            _qualify(other, found[0])
    select.node.append("joins", exp.Join(this=table_node(new.table), on=key.condition()))
    select.sources.append(new)
    _qualify(column, new)


def _may_be_unique(key: _Key, stored: Stored) -> bool:
    """Whether nothing shows that the key's target repeats a value. A key found by its name may."""
    table = key.parent.table
    if table.rows is None:
        return True
    if (values := stored.get((table.sql_name, key.target))) and values.complete:
        return len(values.all) == table.rows
    target = find_column(table, key.target)
    if target and isinstance(target.minimum, int):
        return bool(target.maximum - target.minimum + 1 >= table.rows)
    return True


def _may_repeat_rows(select: Select, column: exp.Column) -> bool:
    """Whether the query asks for the column's values, and counts or sums nothing else."""
    is_selected = any(found is column for each in select.node.expressions for found in each.walk())
    aggregates = find_all_in_scope(select.node, exp.AggFunc)
    return is_selected and all(column.parent is aggregate for aggregate in aggregates)


def _keys_between(first: Source, second: Source) -> Iterator[_Key]:
    for child, parent in ((first, second), (second, first)):
        for column in child.table.columns:
            if column.references and column.references[0] == parent.table.sql_name:
                yield _Key(child, column.name, parent, column.references[1])


def _holds(table: Table, name: str, text: str, stored: Stored) -> bool:
    column = find_column(table, name)
    values = stored.get((table.sql_name, column.name)) if column else None
    return bool(values and values.spellings(text))


def _qualify(column: exp.Column, source: Source) -> None:
    column.set("table", source.name.copy())
    column.set("db", None)
