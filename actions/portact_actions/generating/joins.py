"""Foreign keys that are not declared, but evident from the columns' names or values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from portact_actions.generating.values import Stored, Values
from portact_actions.sql.schema import Table
from portact_actions.words import words

_KEY_WORDS = ("id", "code", "key", "no", "number", "name")
_COMPARED_VALUES = 50
_LEAST_VALUES = 3
_LEAST_SHARE = 0.8
_LEAST_SHARE_OF_NAMESAKE = 0.5


def with_evident_keys(tables: Sequence[Table]) -> list[Table]:
    """The tables, in which `customer_id` refers to `customers.id` or `customers.customer_id`.

    A declared key stands. A name that fits two tables refers to neither.
    """
    targets: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for table in tables:
        names = {_joined(column.name): column.name for column in table.columns}
        for noun in _singulars(_joined(table.name)):
            for word in _KEY_WORDS:
                spellings = [noun + word, word + noun]
                own = next((names[name] for name in (*spellings, word) if name in names), None)
                for spelling in spellings if own else ():
                    targets[spelling].add((table.sql_name, str(own)))
    return [_linked(table, targets) for table in tables]


def _linked(table: Table, targets: dict[str, set[tuple[str, str]]]) -> Table:
    columns = list(table.columns)
    for index, column in enumerate(columns):
        found = list(targets.get(_joined(column.name), ()))
        if column.references is None and len(found) == 1 and found[0][0] != table.sql_name:
            columns[index] = replace(column, references=found[0])
    return replace(table, columns=tuple(columns))


def with_keys_from_values(tables: Sequence[Table], stored: Stored) -> list[Table]:
    """The tables, in which a text column refers to the unique column that holds its values.

    This finds that `flights.dest` refers to `airports.faa`, which no name tells. A known key stands.
    """
    rows = {table.sql_name: table.rows for table in tables}
    referring = {(t.sql_name, c.name) for t in tables for c in t.columns if c.references}
    unique = {
        place: values
        for place, values in stored.items()
        if values.complete and len(values.all) == rows[place[0]] and place not in referring
    }
    linked = []
    for table in tables:
        columns = list(table.columns)
        for index, column in enumerate(columns):
            place = table.sql_name, column.name
            if column.references is None and place in stored:
                columns[index] = replace(column, references=_holder(place, stored[place], unique))
        linked.append(replace(table, columns=tuple(columns)))
    return linked


def _holder(place: tuple[str, str], values: Values, unique: Stored) -> tuple[str, str] | None:
    """The one unique column of another table that holds most of `values`. One of the same name wins."""
    sample = values.all[:_COMPARED_VALUES]
    namesakes, others = [], []
    for target, keys in unique.items():
        # Of two unique columns with the same values, neither is known to be the key.
        if not sample or target[0] == place[0] or (place in unique and len(keys.all) <= len(values.all)):
            continue
        share = len(keys.distinct.intersection(sample)) / len(sample)
        if _joined(target[1]) == _joined(place[1]):
            if share >= _LEAST_SHARE_OF_NAMESAKE:
                namesakes.append(target)
        # Digits, or a value or two, are in many columns by chance.
        elif share >= _LEAST_SHARE and len(sample) >= _LEAST_VALUES and not "".join(sample).isdigit():
            others.append(target)
    found = namesakes or others
    return found[0] if len(found) == 1 else None


def _joined(name: str) -> str:
    return "".join(words(name))


def _singulars(name: str) -> set[str]:
    forms = {name, name.removesuffix("s"), name.removesuffix("es"), name.removesuffix("x")}
    if name.endswith("ies"):
        forms.add(f"{name[:-3]}y")
    return forms - {""}
