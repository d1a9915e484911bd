"""Labels that are written once for a group of rows, so that a filter would miss the rest of the group."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from portact.errors import DefinitionError
from portact_actions.sql.schema import quote
from portact_actions.tables.options import Overrides, check_columns
from portact_actions.tables.report import LoadReport, listed
from portact_actions.tables.total_labels import TOTAL

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Cells = tuple[Any, ...]

_SAMPLE_ROWS = 2000
_MOST_CHANCE = 0.4
_TOTAL = re.compile(TOTAL, re.IGNORECASE)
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
        if not starts or starts[0] > 1 or None not in column[1:] or kinds[index] == "DOUBLE":
            continue
        following = columns[index + 1]
        is_named = kinds[index + 1] == "VARCHAR" and following[-1] and not _TOTAL.fullmatch(following[-1])
        if None not in column[1:-1] and not is_named:
            continue  # A last row with no label is more often a total.
        outer = _group_starts(columns[index - 1]) if index else set()
        if _has_repeats(column, starts, outer):
            continue
        if not any(5 * other.count(None) <= 2 * len(rows) for other in columns[index + 1 :]):
            continue
        if index == 0:
            is_grouped = not _has_few_gaps(column) or _are_keys(columns, kinds)
        else:
            is_grouped = _are_inner_labels(columns, kinds, index, index - 1 in found)
        if is_grouped:
            found.append(index)
    return found


def _has_few_gaps(column: Cells) -> bool:
    return 4 * column.count(None) < len(column)


def _group_starts(column: Cells) -> set[int]:
    """The rows at which a new label starts, whether it is written once or in every row."""
    labels = [(row, label) for row, label in enumerate(column) if label is not None]
    return {row for (_, above), (row, label) in pairwise([(0, None), *labels]) if label != above}


def _has_repeats(column: Cells, starts: list[int], outer: set[int]) -> bool:
    """Whether labels are repeated, other than in a new `outer` group, so that gaps are missing values."""
    labels = [column[row] for row in starts]
    repeats = sum(column[above] == column[row] and row not in outer for above, row in pairwise(starts))
    # A label may be written again at the top of a page, but then its group never comes back.
    comes_back = len(set(labels)) + repeats < len(labels)
    return bool(repeats and (starts[0] or 3 * repeats > len(labels) or comes_back))


def _fills_gaps(following: Cells, column: Cells) -> bool:
    """Whether each row with no label has a value in the following column, as a subtotal has not."""
    beside = [value for label, value in zip(column, following, strict=True) if label is None]
    return all(value is not None and not _TOTAL.fullmatch(str(value)) for value in beside)


def _are_keys(columns: list[Cells], kinds: list[str]) -> bool:
    """Whether a first column with few gaps names groups, of which most have one row."""
    column = columns[0]
    labels = [label for label in column if label is not None]
    # A statement may give each day once, however few of its days have a second row.
    if kinds[0] == "DATE" and sorted(set(labels)) in (labels, labels[::-1]) and column.count(None) > 1:
        return True
    has_details = kinds[1] == "VARCHAR" or (kinds[1] != "DOUBLE" and len(columns) > 2)
    are_distinct = len(set(labels)) == len(labels)
    return column[0] is not None and are_distinct and has_details and _fills_gaps(columns[1], column)


def _are_inner_labels(columns: list[Cells], kinds: list[str], index: int, is_left_sparse: bool) -> bool:
    """Past the first column, gaps are more often missing values, so it takes a sign of groups.

    The labels lie within the groups to their left, or the following column starts again at each.
    """
    left, column, following = columns[index - 1 : index + 2]
    size, is_text = len(column), kinds[index] == "VARCHAR"
    starts = [row for row, label in enumerate(column) if label is not None]
    outer = _group_starts(left)
    is_nested = 0 < len(outer) < size and all(column[row] is not None for row in outer - {size - 1})
    restarts = len(starts) > 1 and len({following[row] for row in starts}) == 1 < len(set(following))
    groups = [following[start:end] for start, end in pairwise([*starts, size])]
    cycles = restarts and starts[0] == 0 and all(len(set(group)) == len(group) for group in groups)
    if _has_few_gaps(column):
        return is_text and is_nested and (is_left_sparse or cycles) and _fills_gaps(following, column)
    if restarts and (len(set(following)) > 2 or (is_text and cycles and (is_nested or len(starts) > 2))):
        return True
    # How often missing values would spare the first row of every outer group.
    chance = (len(starts) / size) ** len(outer)
    if is_text and is_nested and (is_left_sparse or (None not in left and chance < _MOST_CHANCE)):
        return True
    follows_id = index == 1 and kinds[0] == "BIGINT" and len(set(left)) == size
    return is_text and follows_id and starts[0] == 0 and 1 < len(starts) <= size / 2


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
