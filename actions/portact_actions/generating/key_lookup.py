"""Repairing a query that compares a key with a name, as `flights.carrier = 'Delta Air Lines'` does."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from portact_actions.generating.selects import IsUnique, Select, find_column, identifier, table_node
from portact_actions.generating.values import Stored
from portact_actions.sql.schema import Column, Table
from portact_actions.words import words

_NAME_WORDS = frozenset(["name", "title", "label", "nom", "titre", "libelle"])


def look_up_keys(select: Select, tables: Sequence[Table], stored: Stored, is_unique: IsUnique) -> None:
    """Replace each such comparison by `carrier IN (SELECT code FROM airlines WHERE name IN (...))`."""
    by_name = {table.sql_name: table for table in tables}
    targets = {column.references for table in tables for column in table.columns}
    for reference in select.columns():
        texts, owners = _compared_texts(reference), select.owners(reference)
        if not texts or len(owners) != 1 or not (column := find_column(owners[0].table, reference.name)):
            continue
        place = owners[0].table.sql_name, column.name
        table, key = column.references or place
        if (table, key) not in targets or _is_name(key):
            continue
        if any(_may_hold(column, place, text, stored) for text in texts):
            continue
        if _spelled(texts, (table, key), stored):
            continue  # It is a key, though no row refers to it.
        found = [
            (label.name, names)
            for label in by_name[table].columns
            if _is_name(label.name) and (names := _spelled(texts, (table, label.name), stored))
        ]
        if len(found) == 1 and (comparison := reference.parent) and is_unique(by_name[table], key):
            lookup = _lookup(by_name[table], key, *found[0])
            if isinstance(comparison, exp.NEQ) or comparison.find_ancestor(exp.Not):
                # One NULL would make a NOT IN find nothing.
                lookup = lookup.where(exp.column(identifier(key)).is_(exp.null()).not_())
            among = reference.isin(query=lookup)
            comparison.replace(exp.paren(among.not_()) if isinstance(comparison, exp.NEQ) else among)


def _compared_texts(column: exp.Column) -> list[str]:
    """The texts in `column = 'a'`, `column <> 'a'` or `column IN ('a', 'b')`."""
    comparison = column.parent
    if isinstance(comparison, exp.EQ | exp.NEQ | exp.In) and comparison.this is column:
        others = comparison.expressions if isinstance(comparison, exp.In) else [comparison.right]
        if all(other.is_string for other in others):
            return [other.name for other in others]
    return []


def _is_name(column: str) -> bool:
    return not _NAME_WORDS.isdisjoint(words(column))


def _may_hold(column: Column, place: tuple[str, str], text: str, stored: Stored) -> bool:
    values = stored.get(place)
    if values is None and "int" in column.type.lower():
        return not any(map(str.isalpha, text))
    return values is None or not values.complete or bool(values.spellings(text))


def _spelled(texts: list[str], place: tuple[str, str], stored: Stored) -> list[str]:
    """The texts as the column stores them, or none unless it holds one of them."""
    found = [stored[place].spellings(text) for text in texts] if place in stored else []
    if not any(found):
        return []
    return [each[0] if len(each) == 1 else text for text, each in zip(texts, found, strict=True)]


def _lookup(table: Table, key: str, label: str, names: list[str]) -> exp.Select:
    condition = exp.column(identifier(label)).isin(*map(exp.Literal.string, names))
    return exp.select(exp.column(identifier(key))).from_(table_node(table)).where(condition)
