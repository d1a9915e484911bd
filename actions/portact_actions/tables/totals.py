"""Rows of totals that look like any other row, and would double every sum.

They are found by their label, or by their arithmetic, which works in any language.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from portact_actions.sql.schema import literal, quote
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport, listed
from portact_actions.tables.sums import find_sums, in_steps, is_pattern, is_precise

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TOTAL = (
    r"(?:grand |sub[- ]?|sous-)?(?:total[se]?|totaux|totaal|sum|somme|summe|gesamt|итого|合计|合計)"
    r"(?: g[ée]n[ée]ral)? ?:?"
)
# These labels are reported, but never reason enough to leave a row out.
_OTHER_TOTALS = (
    "insgesamt|zusammen|(?:zwischen|gesamt)summe|totalt|i alt|summa|yhteensä|razem|ogółem|celkem|összesen"
    "|toplam|ukupno|σύνολο|всего|总计|小计|総数|小計|합계|both sexes|all ages"
)
_LABEL = f"(?i){TOTAL}|{_OTHER_TOTALS}"
_IN_LABEL = re.compile(rf"\b(?:{TOTAL}|{_OTHER_TOTALS})(?!\w)", re.IGNORECASE)

_TOLERANCE = 1e-3  # Figures are often rounded after they were added.
_SAMPLE_ROWS = 2000
_MOST_LABELS = 10
_MOST_MEASURES = 8
_LARGE_TABLE = 200_000


class _Totals(NamedTuple):
    """Rows that were taken for totals. `condition` selects them in SQL, and `rows` names them in words."""

    column: str
    condition: str
    rows: str
    verb: str = "add up"


def settle_totals(db: DuckDBPyConnection, options: Overrides, report: LoadReport) -> dict[str, str]:
    """Drop a total that both its label and its figures confirm, and warn of others. Returns notes."""
    if options.get("keep_totals") or not any(map(_is_number, report.columns.values())):
        return {}
    search = _Search(db, report)
    found = list(search.find())
    if options.get("drop_totals"):
        db.execute(f"DELETE FROM t WHERE NOT ({search.remaining})")
        report.notes += [f"The {totals.rows} were left out as totals." for totals in found]
        return {}
    notes: dict[str, str] = {}
    for totals in found:
        report.warnings.append(
            f"Column {totals.column!r}: the {totals.rows} {totals.verb} other rows. They were kept, so a sum "
            "counts those twice. Pass drop_totals=True to leave such totals out, or keep_totals=True."
        )
        notes.setdefault(totals.column, f"{totals.rows} {totals.verb} other rows")
    return notes


def _is_number(kind: str) -> bool:
    return kind in ("BIGINT", "DOUBLE")


class _Search:
    """Looks for each kind of total in turn, among the rows that earlier kinds have left."""

    def __init__(self, db: DuckDBPyConnection, report: LoadReport) -> None:
        self.remaining = "true"
        self._db = db
        self._report = report
        self._has_rowid = "rowid" not in map(str.lower, report.columns)  # Such a column hides DuckDB's own.
        rows = db.execute(f"FROM t LIMIT {_SAMPLE_ROWS}").fetchall()
        self._sample = {name: [row[index] for row in rows] for index, name in enumerate(report.columns)}
        self._texts = [name for name, kind in report.columns.items() if kind == "VARCHAR"]
        self._numbers = [name for name, kind in report.columns.items() if _is_number(kind)]
        measures = [name for name in self._numbers if not self._are_years(name)]
        self._keys = [name for name in report.columns if name not in measures]
        self._measures = sorted(measures, key=lambda name: self._sample[name].count(None))[:_MOST_MEASURES]

    def find(self) -> Iterator[_Totals]:
        """The totals that are still in the table. `remaining` is the SQL condition for all other rows."""
        self._drop_confirmed()
        searches = [self._by_label(), self._categories()]
        if self._has_rowid and self._measures:
            searches += [self._blocks(), self._grand_total(), self._largest()]
        for search in searches:
            for totals in search:
                self.remaining += f" AND ({totals.condition}) IS NOT TRUE"
                yield totals

    def _select(self, what: str, rest: str = "") -> list[Any]:
        return self._db.execute(f"SELECT {what} FROM t WHERE {self.remaining} {rest}").fetchall()

    def _are_years(self, name: str) -> bool:
        return all(value is None or value in range(1900, 2101) for value in self._sample[name])

    def _drop_confirmed(self) -> None:
        """Drop the only row that is labelled as a total, or a last row with no label, if it is the sum."""
        if not self._texts or not self._has_rowid:
            return
        pattern = literal(f"(?i){TOTAL}")
        labelled = " OR ".join(f"regexp_full_match({quote(name)}, {pattern})" for name in self._texts)
        found = self._select("rowid", f"AND ({labelled}) LIMIT 2")
        if not found and self._report.rows > 3:
            unlabelled = " AND ".join(f"{quote(name)} IS NULL" for name in self._texts)
            found = self._select("rowid", f"AND {unlabelled} LIMIT 2")
            if found != [(self._report.rows - 1,)]:
                return
        if len(found) != 1:
            return
        [(row,)] = found
        [own] = self._select(", ".join(map(quote, self._numbers)), f"AND rowid = {row}")
        [others] = self._select(", ".join(f"sum({quote(n)})" for n in self._numbers), f"AND rowid <> {row}")
        if any(a and b and math.isclose(a, b, rel_tol=_TOLERANCE) for a, b in zip(own, others, strict=True)):
            self._db.execute(f"DELETE FROM t WHERE rowid = {row}")
            self._report.rows -= 1
            self._report.warnings.append(
                f"Data row {row + 1:,} adds up the others, and was left out. "
                "Pass keep_totals=True to keep it."
            )

    def _by_label(self) -> Iterator[_Totals]:
        for name in self._texts:
            condition = f"regexp_full_match({quote(name)}, {literal(_LABEL)})"
            if found := self._select(quote(name), f"AND {condition} LIMIT 1"):
                yield _Totals(name, condition, f"rows labelled {found[0][0]!r}", "may add up")

    def _categories(self) -> Iterator[_Totals]:
        """A category that adds up the others of its column, such as a country among its regions."""
        if not self._measures:
            return
        for name in self._texts[:_MOST_LABELS]:
            if self._report.rows > _LARGE_TABLE and len(set(self._sample[name])) > 200:
                continue
            for measure in self._measures[:3]:
                if totals := self._category(name, quote(measure)):
                    yield totals
                    break

    def _category(self, name: str, measure: str) -> _Totals | None:
        column = quote(name)
        shares = self._select(
            f"{column}, count({measure}), sum(abs({measure})) / sum(sum(abs({measure}))) OVER ()",
            "GROUP BY 1 ORDER BY 3 DESC NULLS LAST LIMIT 3",
        )
        if len(shares) < 3:
            return None
        label, count, share = shares[0]
        if count < 2 or not share or not 0.3 < share < 0.7:
            return None
        condition = f"{column} IS NULL" if label is None else f"{column} = {literal(label)}"
        # Rows are compared within the groups that the other columns make, such as each year.
        keys = [quote(key) for key in self._keys if self._varies_within(name, key)]
        [(groups, agreeing, largest)] = self._db.execute(f"""
            SELECT count(*), count_if(abs(own - others) <= {_TOLERANCE} * abs(own)), max(abs(own)) FROM (
                SELECT sum({measure}) FILTER ({condition}) AS own,
                    sum({measure}) FILTER (({condition}) IS NOT TRUE) AS others
                FROM t WHERE {self.remaining} GROUP BY {", ".join(keys) or "()"}
                HAVING count({measure}) FILTER ({condition}) = 1 AND count_if({measure} <> 0) > 2
            )
        """).fetchall()
        if groups < 2 or agreeing < max(2, groups / 3) or largest < 10:
            return None
        return _Totals(name, condition, "rows with no label" if label is None else f"rows labelled {label!r}")

    def _varies_within(self, name: str, key: str) -> bool:
        """False for a column that only restates `name`, as a code does its label."""
        pairs = set(zip(self._sample[name], self._sample[key], strict=True))
        return len(pairs) > len(set(self._sample[name]))

    def _blocks(self) -> Iterator[_Totals]:
        """Subtotals: rows that add up the rows just above them, or just below."""
        label = f"concat_ws(' ', {', '.join(map(quote, self._texts[:3])) or 'NULL'})"
        columns = ", ".join(["rowid", label, *map(quote, self._measures)])
        rows = self._select(columns, f"LIMIT {_SAMPLE_ROWS}")
        for index in range(2, 2 + len(self._measures)):
            found = _subtotals(rows, index)
            if found and len(rows) == _SAMPLE_ROWS and self._report.rows <= _LARGE_TABLE:
                found = _subtotals(self._select(columns), index) or found
            if found:
                yield self._rows(found, self._measures[index - 2])
                return

    def _grand_total(self) -> Iterator[_Totals]:
        """One row, in any place, that adds up all others."""
        for name in self._measures:
            measure = quote(name)
            [(total, count, lowest, first, last)] = self._select(
                f"sum({measure}), count_if({measure} <> 0), min({measure}), min(rowid), max(rowid)"
            )
            if not total or count < 3 or not 20 <= abs(total) < math.inf:
                continue
            # Rounding moves a sum by at most half a unit for each of its parts.
            error = min(_TOLERANCE * abs(total), count) / 2
            rows = self._select(f"rowid, {measure}", f"AND abs(2 * {measure} - {total!r}) <= {error} LIMIT 2")
            if len(rows) != 1:
                continue
            [(row, _)] = rows
            if lowest < 0 and (row not in (first, last) or abs(total) < 10 * count):
                continue  # Gains and losses nearly cancel, so any one of them may equal the rest.
            if count < 20:
                values = [value for (value,) in self._select(measure, f"AND {measure} <> 0")]
                # Small or round numbers add up by chance, as 10, 20 and 30 do.
                least = 4 if row in (first, last) else 20
                if max(map(abs, in_steps(values))) < least:
                    continue
            yield self._rows([row], name)
            return

    def _largest(self) -> Iterator[_Totals]:
        """The largest row, if it has a label such as "Total, all industries". Its parts may be missing."""
        if not self._texts:
            return
        labels = ", ".join(f"arg_max({quote(name)}, {quote(self._measures[0])})" for name in self._texts)
        for name, label in zip(self._texts, self._select(labels)[0], strict=True):
            known = set(self._sample[name]) - {None}
            alike = [text for text in known if _IN_LABEL.search(text)]
            if alike == [label] and len(known) > 2 and len(label) < 40:
                condition = f"{quote(name)} = {literal(label)}"
                yield _Totals(name, condition, f"rows labelled {label!r}", "may add up")

    def _rows(self, rows: list[int], measure: str) -> _Totals:
        condition = f"rowid IN (SELECT unnest({rows}))"
        for name in sorted(self._texts[:_MOST_LABELS], key=lambda name: -len(set(self._sample[name]))):
            labels = [label for (label,) in self._select(quote(name), f"AND {condition}")]
            [(count,)] = self._db.execute(
                f"SELECT count(*) FROM t WHERE list_contains(?::VARCHAR[], {quote(name)})", [labels[:1000]]
            ).fetchall()
            if all(labels) and count <= len(labels):
                return _Totals(name, condition, f"rows labelled {listed(list(dict.fromkeys(labels)))}")
        return _Totals(measure, condition, f"data rows {listed([row + 1 for row in rows])}")


def _subtotals(rows: list[Any], index: int) -> list[int]:
    """The ids of the subtotals in column `index`. Each row starts with its id and its label."""
    best: list[int] = []
    for ordered in (rows, rows[::-1]):
        values = in_steps([row[index] for row in ordered])
        sums = find_sums(values)
        if not is_pattern(values, sums):
            sums = [s for s in sums if _IN_LABEL.search(ordered[s.row][1]) or is_precise(values, s)]
        best = max(best, sorted(ordered[found.row][0] for found in sums), key=len)
    return best
