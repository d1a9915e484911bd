"""Rows of totals that look like any other row, and would double every sum.

They are found by their label, or by their arithmetic, which works in any language.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from portact_actions.sql.schema import quote
from portact_actions.tables.categories import find_categories
from portact_actions.tables.figures import NUMBER_TYPES, TOLERANCE, Figures, Totals
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport
from portact_actions.tables.subtotals import find_grand_total, find_subtotals
from portact_actions.tables.total_labels import KnownLabels, find_largest, find_longer_periods

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def settle_totals(
    db: DuckDBPyConnection, options: Overrides, report: LoadReport, *, only_warn: bool = False
) -> dict[str, str]:
    """Drop a total that both its label and its figures confirm, and warn of others. Returns notes.

    With `only_warn`, no row is dropped unless the options ask.
    """
    if options.get("keep_totals") or not set(report.columns.values()) & set(NUMBER_TYPES):
        return {}
    figures = Figures(db, report)
    known = KnownLabels(figures)
    if figures.texts and figures.has_rowid and not only_warn:
        _drop_confirmed(figures, known.plain_totals(), report)
    found = list(_find(figures, known))
    notes: dict[str, str] = {}
    if options.get("drop_totals"):
        db.execute(f"DELETE FROM t WHERE NOT ({figures.remaining})")
        report.notes += [f"The {totals.rows} were left out as totals." for totals in found]
        found = []
    for totals in found:
        report.warnings.append(
            f"Column {totals.column!r}: the {totals.rows} {totals.verb} other rows. They were kept, so a sum "
            "counts those twice. Pass drop_totals=True to leave such totals out, or keep_totals=True."
        )
        note = f"{totals.rows} {totals.verb} other rows"
        notes[totals.column] = "; ".join(filter(None, [notes.get(totals.column), note]))
    if (world := known.world()) and figures.select("1", f"AND {world.condition} LIMIT 1"):
        note = f"{world.rows}, and any regions, may add up other rows"
        report.notes.append(f"Column {world.column!r}: {note}.")
        notes.setdefault(world.column, note)
    return notes


def _find(figures: Figures, known: KnownLabels) -> Iterator[Totals]:
    """Looks for each kind of total in turn, among the rows that earlier kinds have left."""
    searches = [known.totals(), known.balances(), find_longer_periods(figures)]
    if figures.measures:
        searches.append(find_categories(figures))
    if figures.measures and figures.has_rowid:
        searches += [find_subtotals(figures), find_grand_total(figures), find_largest(figures)]
        searches += [known.aggregates(), known.parts()]
    for search in searches:
        for totals in search:
            figures.remaining += f" AND ({totals.condition}) IS NOT TRUE"
            yield totals


def _drop_confirmed(figures: Figures, labelled: str | None, report: LoadReport) -> None:
    """Drop the only row that is labelled as a total, or a last row with no label, if it is the sum."""
    unlabelled = " AND ".join(f"{quote(name)} IS NULL" for name in figures.texts)
    found = figures.select("rowid", f"AND ({labelled or unlabelled}) LIMIT 2")
    if len(found) != 1 or (not labelled and (report.rows < 4 or found != [(report.rows - 1,)])):
        return
    [(row,)] = found
    [own] = figures.select(", ".join(map(quote, figures.numbers)), f"AND rowid = {row}")
    [others] = figures.select(", ".join(f"sum({quote(n)})" for n in figures.numbers), f"AND rowid <> {row}")
    if any(a and b and math.isclose(a, b, rel_tol=TOLERANCE) for a, b in zip(own, others, strict=True)):
        figures.db.execute(f"DELETE FROM t WHERE rowid = {row}")
        report.warnings.append(
            f"Data row {row + 1:,} adds up the others, and was left out. Pass keep_totals=True to keep it."
        )
