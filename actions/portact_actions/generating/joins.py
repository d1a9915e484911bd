"""Foreign keys that are not declared, but evident from the columns' names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from portact_actions.generating.words import words
from portact_actions.sql.schema import Table

_KEY_WORDS = ("id", "code", "key", "no", "number")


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


def _joined(name: str) -> str:
    return "".join(words(name))


def _singulars(name: str) -> set[str]:
    forms = {name, name.removesuffix("s"), name.removesuffix("es"), name.removesuffix("x")}
    if name.endswith("ies"):
        forms.add(f"{name[:-3]}y")
    return forms - {""}
