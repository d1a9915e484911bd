"""The SELECTs of a parsed query, each with the tables that it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp
from sqlglot.optimizer.scope import find_all_in_scope

from portact_actions.generating.quoting import needs_quotes
from portact_actions.sql.schema import Column, Table

_RESHAPING = ("pivots", "joins", "laterals")

IsUnique = Callable[[Table, str], bool]
"""Whether a column of a table is known to repeat no value."""


class Source(NamedTuple):
    """A table in a FROM clause. `name` is its alias, or else its own name, as the query writes it."""

    name: exp.Identifier
    table: Table

    def is_called(self, name: str) -> bool:
        return self.name.name.casefold() == name.casefold()

    def column(self, name: str) -> exp.Column:
        """A reference to the column with this stored name."""
        return exp.column(identifier(name), self.name.copy())


@dataclass
class Select:
    """One SELECT. `outer` has the sources of the SELECTs around it, which it may refer to as well."""

    node: exp.Select
    sources: list[Source]
    outer: list[Source]

    def aliases(self) -> set[str]:
        """The names that it gives to its results, in lower case."""
        return {each.alias.casefold() for each in self.node.expressions}

    def columns(self) -> list[exp.Column]:
        """Its own references to columns, without those that may be to an alias, a field or a variable."""
        aliases = self.aliases()
        return [
            column
            for column in find_all_in_scope(self.node, exp.Column)
            if not column.is_star
            and (column.table or column.name.casefold() not in aliases)
            and not column.find_ancestor(exp.Lambda, exp.Comprehension)
            and not self._may_be_field(column)
        ]

    def _may_be_field(self, column: exp.Column) -> bool:
        sources = [*self.sources, *self.outer]
        if not column.db and any(source.is_called(column.table) for source in sources):
            return False
        return any(find_column(source.table, part.name) for source in sources for part in column.parts[:-1])

    def owners(self, column: exp.Column) -> list[Source]:
        """The sources that the reference can mean. It is valid if there is exactly one."""
        for sources in (self.sources, self.outer):
            named = [source for source in sources if not column.table or source.is_called(column.table)]
            if found := [source for source in named if find_column(source.table, column.name)]:
                return found
        return []


def known_selects(query: exp.Expr, tables: Sequence[Table]) -> Iterator[Select]:
    """Each SELECT that can refer to nothing but `tables`, so that all its columns are known."""
    defined = {cte.alias.casefold() for cte in query.find_all(exp.CTE)}
    known = {((table.schema or "").casefold(), table.name.casefold()): table for table in tables}
    if len(known) < len(tables) or any(name in defined for _, name in known):
        return  # A name means two things, so a repair could read the wrong one.
    for node in list(query.find_all(exp.Select)):
        found = [_sources(each, known) for each in _with_outer(node)]
        if found[0] and None not in found:
            yield Select(node, found[0], [source for sources in found[1:] for source in sources or ()])


def _with_outer(node: exp.Select) -> Iterator[exp.Select]:
    """The SELECT and those that it can see. It cannot see one whose FROM or WITH clause it is in."""
    yield node
    while outer := node.find_ancestor(exp.Select):
        if node.find_ancestor(exp.From, exp.CTE, exp.Select) is outer:
            yield outer
        node = outer


def _sources(node: exp.Select, known: dict[tuple[str, str], Table]) -> list[Source] | None:
    """`None` if one of them is not a known table, such as a subquery."""
    sources = []
    for clause in filter(None, [node.args.get("from_"), *node.args.get("joins", ())]):
        read = clause.this
        if not isinstance(read, exp.Table) or read.alias_column_names or any(map(read.args.get, _RESHAPING)):
            return None
        if (table := known.get((read.db.casefold(), read.name.casefold()))) is None:
            return None
        sources.append(Source(read.args["alias"].this if read.alias else read.this, table))
    return sources


def find_column(table: Table, name: str) -> Column | None:
    """The table's column of this name, in any case."""
    return next((column for column in table.columns if column.name.casefold() == name.casefold()), None)


def identifier(name: str) -> exp.Identifier:
    """A stored name as a query can write it in any dialect."""
    return exp.to_identifier(name, quoted=needs_quotes(name, "postgresql") or needs_quotes(name, "mysql"))


def table_node(table: Table) -> exp.Table:
    """The table as a FROM clause names it."""
    return exp.Table(this=identifier(table.name), db=identifier(table.schema) if table.schema else None)
