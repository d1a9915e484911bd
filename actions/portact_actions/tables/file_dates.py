"""The order of day and month in each of several files, since one order is used for them all."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import date
from typing import TYPE_CHECKING

from portact_actions.sql.schema import literal
from portact_actions.tables.dates import ORDERS, fitting_orders
from portact_actions.tables.report import LoadReport, listed
from portact_actions.tables.shapes import LOCAL_DAY

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Readings = dict[str, list[date]]
"""The dates of one column of one file, in each order that fits them."""

_DAY = literal(rf"^\s*({LOCAL_DAY})(?:\D|$)")
_SAMPLE_ROWS = 1000


def report_mixed_orders(
    db: DuckDBPyConnection, names: list[str], types: Mapping[str, str], report: LoadReport
) -> None:
    """Warn if the files in `stack` differ in their order, or if some only borrow that of the others."""
    indexes = [index for index in _date_columns(db, names) if types.get(names[index]) != "text"]
    columns = {names[index]: _readings(db, index) for index in indexes}
    proofs: dict[str, set[str]] = {"dmy": set(), "mdy": set()}
    for files in columns.values():
        for file, readings in files.items():
            if len(readings) == 1:
                proofs[next(iter(readings))].add(file)
    day_first, month_first = sorted(proofs["dmy"] - proofs["mdy"]), sorted(proofs["mdy"] - proofs["dmy"])
    if day_first and month_first:
        report.warnings.append(
            f"Dates are written day first in {listed(day_first)}, and month first in {listed(month_first)}. "
            "Pass files= to load each kind as a table of its own."
        )
        return
    if bool(proofs["dmy"]) == bool(proofs["mdy"]):
        return
    order = "dmy" if day_first else "mdy"
    for name, files in columns.items():
        if doubtful := _doubtful(files, order, proofs[order]):
            report.warnings.append(
                f"Column {name!r}: the dates in {listed(doubtful)} fit either order, and were read "
                f"{ORDERS[order]}, as in {listed(sorted(proofs[order]))}. Pass date_order={order!r} if all "
                "files agree, or files= to load each kind as a table of its own."
            )


def _date_columns(db: DuckDBPyConnection, names: list[str]) -> list[int]:
    """The columns of dates, and those that start as dates: files that disagree leave a column as text."""
    typed = {name for name, kind, *_ in db.execute("DESCRIBE t").fetchall() if kind in ("DATE", "TIMESTAMP")}
    tests = ", ".join(f"bool_or(regexp_matches(c{index}, {_DAY}))" for index in range(len(names)))
    [starts] = db.execute(f"SELECT {tests} FROM (FROM stack LIMIT {_SAMPLE_ROWS})").fetchall()
    return [index for index, name in enumerate(names) if name in typed or starts[index]]


def _readings(db: DuckDBPyConnection, index: int) -> dict[str, Readings]:
    """Each file's readings of a column. Empty if it holds other things than dates, such as sort codes."""
    found = db.execute(f"""
        SELECT file, list(DISTINCT regexp_extract(c{index}, {_DAY}, 1)) FROM stack
        WHERE regexp_matches(c{index}, {_DAY}) GROUP BY file ORDER BY file
    """).fetchall()
    files = {file: fitting_orders(set(days), ("dmy", "mdy")) for file, days in found}
    return files if all(files.values()) else {}


def _doubtful(files: dict[str, Readings], order: str, proven: Collection[str]) -> list[str]:
    """The files whose dates nothing ties to `order`, which the `proven` files have."""
    if all(len(readings) > 1 for readings in files.values()):
        return []  # The column has a warning of its own.
    spans = [(min(files[file][order]), max(files[file][order])) for file in files if file in proven]
    doubtful = []
    for file, readings in files.items():
        if file in proven or readings["dmy"] == readings["mdy"]:
            continue
        [swapped] = (days for other, days in readings.items() if other != order)
        if not _is_one_period(set(readings[order]), swapped, spans):
            doubtful.append(file)
    return doubtful


def _is_one_period(days: set[date], swapped: list[date], spans: list[tuple[date, date]]) -> bool:
    """Whether a file looks like one export of a series, beside files that cover these `spans`.

    It has days of one month, or a single day that is near the spans and in none of them.
    """
    if len(days) == 1:
        [day] = days
        is_near = any(abs(_month(day) - _month(end)) <= 1 for span in spans for end in span)
        return is_near and not any(first < day < last for first, last in spans)
    is_monthly_if_swapped = all(day.day == 1 for day in swapped)
    return len(set(map(_month, days))) == 1 and not is_monthly_if_swapped


def _month(day: date) -> int:
    return 12 * day.year + day.month
