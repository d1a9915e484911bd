"""Ranking tables for a question, with the tables that they are joined to."""

from __future__ import annotations

from collections.abc import Sequence

from portact.search.embeddings import Embed
from portact.search.index import LONGEST_QUERY, TextIndex
from portact_actions.sql.schema import Table

_WEIGHTS = (3.0, 1.0, 1.0)  # A table's name, its description, and its columns.
_CONCERNED = 3
_WITH_JOINS = 6
_MOST_CHILDREN = 10


class TableRanker:
    """Ranks tables as the tool search ranks tools. The index is kept until the tables change."""

    def __init__(self, embed: Embed | None) -> None:
        self._embed = embed
        self._indexed: tuple[list[tuple[str, str, str]], TextIndex] | None = None

    def rank(self, tables: Sequence[Table], question: str) -> tuple[list[Table], list[Table]]:
        """All the tables, the most relevant first, and those of them that the question concerns."""
        if len(tables) <= 1:
            return list(tables), list(tables)
        # In a conversation, the question is at the end.
        positions = self._index(tables).rank(question[-LONGEST_QUERY:], self._embed)
        found = [tables[position].sql_name for position in positions]
        order = _with_joined(found, tables)
        concerned = found[:_CONCERNED]
        by_name = {table.sql_name: table for table in tables}
        return [by_name[name] for name in dict.fromkeys(order)], [by_name[name] for name in concerned]

    def _index(self, tables: Sequence[Table]) -> TextIndex:
        documents = [_document(table) for table in tables]
        indexed = self._indexed
        if indexed is None or indexed[0] != documents:
            indexed = self._indexed = documents, TextIndex(documents, _WEIGHTS)
        return indexed[1]

    def __deepcopy__(self, memo: dict[int, object]) -> TableRanker:
        """Frameworks copy their tools, and an index cannot be copied."""
        return self


def _with_joined(found: list[str], tables: Sequence[Table]) -> list[str]:
    """The names of all tables, with repeats: the best matches, those joined to them, and the rest."""
    parents = {t.sql_name: [c.references[0] for c in t.columns if c.references] for t in tables}
    children: dict[str, list[str]] = {name: [] for name in parents}
    for child in parents:
        for parent in parents[child]:
            children[parent].append(child)

    def children_of(names: list[str]) -> list[str]:
        # That a table refers to `users` says nothing, where most tables do.
        return [child for name in names if len(children[name]) <= _MOST_CHILDREN for child in children[name]]

    best = found[:_WITH_JOINS]
    links = [name for name in parents if len(set(parents[name]) & set(best)) > 1][:_WITH_JOINS]
    referred_to = [parent for name in (*best, *links) for parent in parents[name]]
    near = [*best, *links, *referred_to, *found[: 2 * _WITH_JOINS], *children_of(found[:_CONCERNED])]
    # Where the question's words find too little, the tables that others refer to are the best guess.
    central = sorted(filter(children.get, children), key=lambda name: -len(children[name]))[:_WITH_JOINS]
    return [*near, *central, *children_of(central), *found, *parents]


def _document(table: Table) -> tuple[str, str, str]:
    columns = " ".join(f"{column.name} {column.note or ''}" for column in table.columns)
    return table.name.replace("_", " "), table.description or "", columns.replace("_", " ")
