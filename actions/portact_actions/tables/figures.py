"""The table `t` as the searches for totals see it: labels, keys and measures."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from portact_actions.sql.schema import literal, quote
from portact_actions.tables.report import LoadReport, listed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NUMBER_TYPES = ("BIGINT", "DOUBLE")
TOLERANCE = 1e-3  # Figures are often rounded after they were added.
SAMPLE_ROWS = 2000
LARGE_TABLE = 200_000
MOST_LABELS = 10
_MOST_MEASURES = 8


class Totals(NamedTuple):
    """Rows that were taken for totals. `condition` selects them in SQL, and `rows` names them in words."""

    column: str
    condition: str
    rows: str
    verb: str = "add up"


class Label(NamedTuple):
    """A column that names rows, or one `part` of it, as in Eurostat's column `unit,sex,geo`."""

    column: str
    sql: str
    part: str = ""

    def totals(self, values: list[Any], verb: str = "add up") -> Totals:
        """The rows that have one of these values."""
        if values == [None]:
            return Totals(self.column, f"{self.sql} IS NULL", "rows with no label", verb)
        condition = f"{self.sql} IN ({', '.join(literal(str(value)) for value in values)})"
        where = f" in its part {self.part!r}" if self.part else ""
        return Totals(self.column, condition, f"rows labelled {listed(values)}{where}", verb)


class Figures:
    """The columns of the table by their roles.

    Attributes:
        remaining: The SQL condition for the rows that have not been taken for totals.
        codes: Columns of whole numbers that repeat, and so may be categories, such as an age.
        measures: The columns of numbers that may add up, the likeliest first.
    """

    def __init__(self, db: DuckDBPyConnection, report: LoadReport) -> None:
        self.db = db
        self.size = report.rows
        self.remaining = "true"
        self.has_rowid = "rowid" not in map(str.lower, report.columns)  # Such a column hides DuckDB's own.
        rows = db.execute(f"FROM t LIMIT {SAMPLE_ROWS}").fetchall()
        self.sample = {name: [row[index] for row in rows] for index, name in enumerate(report.columns)}
        self.texts = [name for name, kind in report.columns.items() if kind == "VARCHAR"]
        self.labels = [label for name in self.texts for label in self._labels(name)]
        self.numbers = [name for name, kind in report.columns.items() if kind in NUMBER_TYPES]
        measures = [name for name in self.numbers if not self._are_years(name)]
        self.codes = [
            Label(name, quote(name))
            for name in measures[:-1][:_MOST_MEASURES]
            if report.columns[name] == "BIGINT" and 2 * len(set(self.sample[name])) <= len(rows)
        ]
        coded = {code.column for code in self.codes}
        self.measures = sorted(measures, key=lambda n: (n in coded, self.sample[n].count(None)))
        del self.measures[_MOST_MEASURES:]
        others = [name for name in report.columns if name not in measures and name not in self.texts]
        self._keys = [label.sql for label in self.labels] + [quote(name) for name in others]

    def select(self, what: str, rest: str = "") -> list[Any]:
        """Query the remaining rows."""
        return self.db.execute(f"SELECT {what} FROM t WHERE {self.remaining} {rest}").fetchall()

    def groupings(self, label: Label, own: str, measure: str) -> list[str]:
        """Ways to group the rows, such as by year, so that the `own` rows stand beside other categories.

        A column is left out if the `own` rows have values of their own in it, as in an id or their code.
        """
        codes = [code.sql for code in self.codes if code.sql not in (label.sql, measure)]
        keys = [key for key in self._keys if key != label.sql][: 3 * MOST_LABELS]
        shared = [key for key in keys + codes if self._is_shared(key, own)]
        groupings = [[key for key in shared if key not in codes], shared]
        return list(dict.fromkeys(", ".join(grouping) or "()" for grouping in groupings))

    def rows(self, rows: list[int], measure: str) -> Totals:
        """The rows with these ids, named by their labels if no other row has those."""
        condition = f"rowid IN (SELECT unnest({rows}))"
        for name in sorted(self.texts[:MOST_LABELS], key=lambda name: -len(set(self.sample[name]))):
            labels = [label for (label,) in self.select(quote(name), f"AND {condition}")]
            [(count,)] = self.db.execute(
                f"SELECT count(*) FROM t WHERE list_contains(?::VARCHAR[], {quote(name)})", [labels[:1000]]
            ).fetchall()
            if all(labels) and count <= len(labels):
                return Totals(name, condition, f"rows labelled {listed(list(dict.fromkeys(labels)))}")
        return Totals(measure, condition, f"data rows {listed([row + 1 for row in rows])}")

    def _is_shared(self, key: str, own: str) -> bool:
        [(share,)] = self.db.execute(f"""
            SELECT avg((others > 0)::INTEGER) FROM (
                SELECT count(*) FILTER (({own}) IS NOT TRUE) AS others
                FROM t WHERE {self.remaining} GROUP BY {key} HAVING bool_or({own})
            )
        """).fetchall()
        return bool(share and share > 0.5)

    def _are_years(self, name: str) -> bool:
        return all(value is None or value in range(1900, 2101) for value in self.sample[name])

    def _labels(self, name: str) -> list[Label]:
        parts = re.sub(r"\\.*", "", name).split(",")
        if len(parts) > 1 and all(text and text.count(",") == len(parts) - 1 for text in self.sample[name]):
            return [Label(name, f"split_part({quote(name)}, ',', {n})", p) for n, p in enumerate(parts, 1)]
        return [Label(name, quote(name))]
