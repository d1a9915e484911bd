"""Ranking tables for a question, with the tables that they are joined to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from portact.search.embeddings import Embed
from portact.search.index import LONGEST_QUERY, TextIndex
from portact_actions.sql.schema import Table

_WEIGHTS = (3.0, 1.0, 1.0)  # A table's name, its description, and its columns.
_CONCERNED = 3
_WITH_JOINS = 6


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
        parents = {
            table.sql_name: [column.references[0] for column in table.columns if column.references]
            for table in tables
        }
        concerned, best = found[:_CONCERNED], found[:_WITH_JOINS]
        links = [name for name in parents if len(set(parents[name]) & set(best)) > 1]
        referred_to = [parent for name in (*best, *links) for parent in parents[name]]
        children = [name for name in parents if set(parents[name]) & set(concerned)]
        # Where the question's words find too little, the tables with the most joins are the best guess.
        joins = Counter(name for child in parents for parent in parents[child] for name in (child, parent))
        central = sorted(parents, key=lambda name: -joins[name])
        order = [*best, *links, *referred_to, *found[: 2 * _WITH_JOINS], *children, *found, *central]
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


def _document(table: Table) -> tuple[str, str, str]:
    columns = " ".join(f"{column.name} {column.note or ''}" for column in table.columns)
    return table.name.replace("_", " "), table.description or "", columns.replace("_", " ")
