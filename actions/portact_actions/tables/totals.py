"""Rows of totals that look like any other row, and would double every sum."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from portact_actions.sql.schema import literal, quote
from portact_actions.tables.report import LoadReport

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TOTAL = (
    r"(?:grand |sub[- ]?|sous-)?(?:total[se]?|totaux|totaal|sum|somme|summe|gesamt|итого|合计|合計)"
    r"(?: g[ée]n[ée]ral)? ?:?"
)


def settle_totals(db: DuckDBPyConnection, report: LoadReport) -> dict[str, str]:
    """Drop a total row that the figures confirm, and warn of others. Returns notes for the model."""
    texts = [name for name, kind in report.columns.items() if kind == "VARCHAR"]
    numbers = [quote(name) for name, kind in report.columns.items() if kind in ("BIGINT", "DOUBLE")]
    if not texts or not numbers:
        return {}
    can_drop = "rowid" not in map(str.lower, report.columns)  # Such a column hides DuckDB's own.
    pattern = literal(f"(?i){TOTAL}")
    for name in texts:
        found = db.execute(
            f"SELECT rowid, {quote(name)} FROM t WHERE regexp_full_match({quote(name)}, {pattern}) LIMIT 2"
        ).fetchall()
        if found and not (can_drop and len(found) == 1 and _drop_if_sum(db, found[0][0], numbers, report)):
            report.warnings.append(
                f"Column {name!r} has rows labelled {found[0][1]!r}. They were kept: if they add up other "
                "rows, leave them out of sums. Pass keep_totals=True to confirm, or last_row= to cut them."
            )
            return {name: f"rows labelled {found[0][1]!r} may add up other rows"}
        if found:
            return {}
    unlabelled = " AND ".join(f"{quote(name)} IS NULL" for name in texts)
    found = db.execute(f"SELECT rowid FROM t WHERE {unlabelled} LIMIT 2").fetchall()
    if can_drop and found == [(report.rows - 1,)] and report.rows > 3:
        _drop_if_sum(db, report.rows - 1, numbers, report)
    return {}


def _drop_if_sum(db: DuckDBPyConnection, row: int, numbers: list[str], report: LoadReport) -> bool:
    [own] = db.execute(f"SELECT {', '.join(numbers)} FROM t WHERE rowid = {row}").fetchall()
    sums = ", ".join(f"sum({number})" for number in numbers)
    [others] = db.execute(f"SELECT {sums} FROM t WHERE rowid <> {row}").fetchall()
    # The tolerance allows for figures that were rounded after they were added.
    if not any(a and b and math.isclose(a, b, rel_tol=1e-3) for a, b in zip(own, others, strict=True)):
        return False
    db.execute(f"DELETE FROM t WHERE rowid = {row}")
    report.rows -= 1
    report.warnings.append(
        f"Data row {row + 1:,} adds up the others, and was left out. Pass keep_totals=True to keep it."
    )
    return True
