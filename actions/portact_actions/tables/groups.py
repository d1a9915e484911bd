"""Labels that are written once for a group of rows, so that a filter would miss the rest of the group."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

from portact.errors import DefinitionError
from portact_actions.sql.schema import quote
from portact_actions.tables.options import Overrides, check_columns
from portact_actions.tables.report import LoadReport, listed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SAMPLE_ROWS = 2000
_LABEL_COLUMNS = 4
_DITTO_MARKS = ('"', "''", "〃", "”", "ditto", "idem")
_DOWN_TO_HERE = "OVER (ROWS UNBOUNDED PRECEDING)"


def settle_groups(db: DuckDBPyConnection, options: Overrides, report: LoadReport) -> dict[str, str]:
    """Give each row its group's label if the options ask, or else warn. Returns notes for the model."""
    names = list(report.columns)
    if heading := options.get("heading_column"):
        _headings_to_column(db, heading, names)
    if filled := options.get("fill_down"):
        check_columns("fill_down", filled, names)
        labels = (f"last_value({name} IGNORE NULLS) {_DOWN_TO_HERE} AS {name}" for name in map(quote, filled))
        db.execute(f"CREATE OR REPLACE TABLE t AS SELECT * REPLACE ({', '.join(labels)}) FROM t")
    if heading or "fill_down" in options or len(names) < 2:
        return {}
    rows = db.execute(f"FROM t LIMIT {_SAMPLE_ROWS}").fetchall()
    if len(rows) < 3:
        return {}
    if sparse := [names[index] for index in _written_once(rows, list(report.columns.values()))]:
        report.warnings.append(
            f"The labels in {listed(sparse)} seem to be written once for each group of rows, and are NULL "
            f"in the rest of it. Pass fill_down={sparse} to repeat them, or fill_down=[] if they are missing."
        )
        return dict.fromkeys(sparse, "NULL may mean the same as the row above")
    for index, name in enumerate(names[:_LABEL_COLUMNS]):
        if mark := next((row[index] for row in rows if row[index] in _DITTO_MARKS), None):
            report.warnings.append(
                f"In column {name!r}, {mark!r} seems to mean the same as the row above. Pass "
                f"null_values={[mark]} and fill_down={[name]} to repeat the labels, or fill_down=[]."
            )
    if headings := _headings(rows):
        report.warnings.append(
            f"Rows such as {listed(headings)} hold only a label, and seem to be headings of the rows below. "
            "Pass heading_column='group' to make them a column, or fill_down=[] if they are data."
        )
    return {}


def _written_once(rows: list[Any], kinds: list[str]) -> list[int]:
    columns = list(zip(*rows, strict=True))
    found: list[int] = []
    for index, column in enumerate(columns[: min(_LABEL_COLUMNS, len(columns) - 1)]):
        starts = [row for row, value in enumerate(column) if value is not None]
        if not starts or starts[0] > 1 or kinds[index] == "DOUBLE":
            continue
        labels = [column[row] for row in starts]
        # A statement may give each day once, however few of its days have a second row.
        are_days = kinds[index] == "DATE" and sorted(set(labels)) in (labels, labels[::-1])
        if 4 * len(starts) > 3 * len(column) and not (are_days and column.count(None) > 1):
            continue
        if None not in column[1:-1]:
            continue  # A last row with no label is more often a total.
        # A label may be written again at the top of a page, but then its group never comes back.
        repeats = sum(a == b for a, b in pairwise(labels))
        if repeats and (starts[0] or 3 * repeats > len(labels) or len(set(labels)) + repeats < len(labels)):
            continue
        if not any(5 * other.count(None) <= 2 * len(rows) for other in columns[index + 1 :]):
            continue
        # Past the first column, gaps are more often missing values. There it takes a sign of groups:
        # the labels lie within those to their left, or the next column starts again at each.
        following = columns[index + 1]
        restarts = len(starts) > 1 and len({following[row] for row in starts}) == 1 < len(set(following))
        is_nested = index - 1 in found and all(
            row[index] is not None for row in rows[:-1] if row[index - 1] is not None
        )
        follows_id = index == 1 and kinds[:2] == ["BIGINT", "VARCHAR"] and len(set(columns[0])) == len(rows)
        is_first = index == 0 or (follows_id and starts[0] == 0 and 1 < len(starts) <= len(rows) / 2)
        if is_first or (kinds[index] == "VARCHAR" and is_nested) or (restarts and len(set(following)) > 2):
            found.append(index)
    return found


def _headings(rows: list[Any]) -> list[str]:
    places = [n for n, row in enumerate(rows) if row[0] is not None and row.count(None) == len(row) - 1]
    if len(places) < 2 or places[0] > 0 or not isinstance(rows[0][0], str):
        return []
    if places[-1] == len(rows) - 1 or 5 * len(places) > 2 * len(rows):
        return []
    return [rows[place][0] for place in places]


def _headings_to_column(db: DuckDBPyConnection, name: str, names: list[str]) -> None:
    if name.lower() in map(str.lower, names):
        raise DefinitionError(f"heading_column is {name!r}, which is a column already. Give another name.")
    is_heading = " AND ".join(f"{quote(other)} IS NULL" for other in names[1:]) or "false"
    heading = f"last_value(CASE WHEN {is_heading} THEN {quote(names[0])} END IGNORE NULLS) {_DOWN_TO_HERE}"
    db.execute(
        f"CREATE OR REPLACE TABLE t AS FROM (SELECT {heading} AS {quote(name)}, * FROM t) "
        f"WHERE NOT ({is_heading})"
    )
