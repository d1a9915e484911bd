"""Repairing a query that takes a column from the wrong table, where the schema allows one reading.

Told of such a mistake, a small model mostly repeats it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from portact_actions.generating.selects import IsUnique, Select, Source, find_column, identifier, table_node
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


def repair_columns(select: Select, tables: Sequence[Table], stored: Stored, is_unique: IsUnique) -> None:
    """Make each invalid reference to a column valid, in place. One that is in doubt stays as it is."""
    for column in select.columns():
        if column.root() is not select.node.root():
            continue  # It was in a join condition that has been replaced.
        owners = select.owners(column)
        if len(owners) > 1:
            _qualify_shared(select, column, owners)
        elif not owners:
            _find_owner(select, column, tables, stored, is_unique)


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


def _find_owner(
    select: Select, column: exp.Column, tables: Sequence[Table], stored: Stored, is_unique: IsUnique
) -> None:
    visible = [*select.sources, *select.outer]
    holders = [source for source in visible if find_column(source.table, column.name)]
    aliased = [source for source in holders if source.table.name.casefold() == column.table.casefold()]
    if len(aliased) == 1 and aliased[0] in select.sources:
        _qualify(column, aliased[0])
    elif column.parent and _equated(column.parent):
        _join_by_key(select, column.parent, is_unique)
    elif not holders:
        _join_owner(select, column, tables, stored, is_unique)
    # An unknown name may stand for another table, or for another row of this one, such as a manager's.
    elif len(holders) == 1 and holders[0] in select.sources and _names_one_of(visible, column):
        _qualify(column, holders[0])


def _names_one_of(sources: list[Source], column: exp.Column) -> bool:
    name = column.table.casefold()
    return any(source.is_called(name) or source.table.name.casefold() == name for source in sources)


def _join_by_key(select: Select, condition: exp.Expr, is_unique: IsUnique) -> None:
    """Replace a join's whole condition by the only foreign key between its two tables."""
    sides = _equated(condition)
    pair = [source for source in select.sources if any(source.is_called(side.table) for side in sides)]
    keys = list(_keys_between(*pair)) if isinstance(condition.parent, exp.Join) and len(pair) == 2 else []
    if len(keys) != 1:
        return
    key = keys[0]
    # A side that is valid and no part of the key shows that another join was meant.
    valid = {side.name.casefold() for side in sides if select.owners(side)}
    is_meant = valid <= {"id", key.column.casefold(), key.target.casefold()}
    if is_meant and is_unique(key.parent.table, key.target):
        condition.replace(key.condition())


def _join_owner(
    select: Select, column: exp.Column, tables: Sequence[Table], stored: Stored, is_unique: IsUnique
) -> None:
    """Join the table that has the column, if exactly one foreign key leads to such a table."""
    readings = _readings(select, column, tables, stored)
    if len(readings) != 1:
        return
    new, key = readings[0]
    visible = [*select.sources, *select.outer]
    shared = [each for each in select.columns() if find_column(new.table, each.name)]
    taken = [each for each in shared if not any(find_column(old.table, each.name) for old in visible)]
    for each in taken:
        found = _readings(select, each, tables, stored)
        if (new, key) not in found or (len(found) > 1 and each != column):
            return
    if _clashes(select, new) or not _keeps_totals(select, new, key, taken):
        return
    # An inner join would drop the rows whose key is NULL, and the groups that count nothing.
    side = "LEFT" if key.parent is new or select.node.find(exp.AggFunc) else None
    is_list = isinstance(select.node.find_ancestor(exp.Predicate, exp.Select), exp.In | exp.SubqueryPredicate)
    if side and is_list and any(_is_selected(select, each) for each in taken):
        return  # One NULL would make a NOT IN find nothing.
    if not is_unique(key.parent.table, key.target):
        return
    for other in shared:
        if not other.table and len(owners := select.owners(other)) == 1:
            _qualify(other, owners[0])
    select.node.append("joins", exp.Join(this=table_node(new.table), on=key.condition(), side=side))
    select.sources.append(new)
    for each in taken:
        _qualify(each, new)


def _readings(
    select: Select, column: exp.Column, tables: Sequence[Table], stored: Stored
) -> list[tuple[Source, _Key]]:
    """Each table that the column could be of, with a key that leads to it."""
    owners = [table for table in tables if find_column(table, column.name)]
    owners = [table for table in owners if table.name.casefold() == column.table.casefold()] or owners
    if isinstance(column.parent, exp.EQ) and column.parent.right.is_string:
        text = column.parent.right.name
        owners = [table for table in owners if _holds(table, column.name, text, stored)] or owners
    candidates = [Source(identifier(table.name), table) for table in owners]
    return [(new, key) for new in candidates for old in select.sources for key in _keys_between(old, new)]


def _clashes(select: Select, new: Source) -> bool:
    """Whether a star, or a name that the query uses, would come to mean something of the new table."""
    bare = {column.name.casefold() for column in select.node.find_all(exp.Column) if not column.table}
    return (
        any(each.is_star or each.find(exp.Columns) for each in select.node.expressions)
        or any(source.is_called(new.table.name) for source in (*select.sources, *select.outer))
        or any(find_column(new.table, alias) for alias in select.aliases() & bare)
    )


def _keeps_totals(select: Select, new: Source, key: _Key, taken: list[exp.Column]) -> bool:
    """Whether the join repeats no row that is counted or summed. `taken` are the new table's columns."""
    if key.parent is new:
        users = [each.parent for each in taken]
        return not any(isinstance(u, exp.AggFunc) and not isinstance(u, exp.Min | exp.Max) for u in users)
    # A function that the parser does not know may be an aggregate.
    totals = select.node.root().find_all(exp.AggFunc, exp.Anonymous, exp.Window)
    others = [source for source in select.sources if source is not key.parent]
    return (
        any(_is_selected(select, each) for each in taken)
        and all(any(each.parent is total for each in taken) for total in totals)
        and all(any(k.parent is other for k in _keys_between(key.parent, other)) for other in others)
    )


def _is_selected(select: Select, column: exp.Column) -> bool:
    return any(found is column for each in select.node.expressions for found in each.walk())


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
