"""Where a table starts: past titles and export details, at its column names."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from portact.errors import DefinitionError
from portact_actions.sql.schema import distinct_names
from portact_actions.tables.grid import Look, Row, look
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport

HEAD_ROWS = 200
MAX_COLUMNS = 2000
_MOST_DETAILS = 40
_MOST_GROUP_ROWS = 3
# A year, alone or with a month, a quarter or a day: 2020, 2020-04, 2020 Q1, Jan 2020.
_PERIOD = re.compile(r"(?:\S{1,9}[-/. ])?(?:1[89]|20)\d\d(?:[-/. ]?\w{1,4})?")


@dataclass
class Header:
    """A table's column names, and where its data starts.

    `typed` has the columns that hold numbers or dates, and `unnamed` those given a made-up name.
    """

    names: list[str]
    first_row: int
    typed: dict[int, Look]
    unnamed: set[int]
    units: list[str] = field(default_factory=list)


def find_header(head: list[Row], options: Overrides, report: LoadReport) -> Header:
    """Find the header among `head`, the first rows that are not blank."""
    if not head:
        raise DefinitionError("it is empty. Export it again.")
    full = _well_filled(head)
    typed = _typed_columns(full[max(1, len(full) // 2) :] or head[head.index(full[0]) + 1 :])
    if "header_row" in options:
        row = _chosen(head, options["header_row"])
    else:
        row = _guessed(head, full, typed, report)
    if row is None:
        start = head[0] if "header_row" in options else full[0]
        labels, first_row = [""] * max(len(r.cells) for r in full), start.number
    else:
        report.header_row = row.number
        labels, first_row = _labels(row, head), row.number + 1
    if len(labels) > MAX_COLUMNS:
        raise DefinitionError(f"it has {len(labels):,} columns. The limit is {MAX_COLUMNS:,}: keep fewer.")
    header = name_columns(labels, report)
    header.first_row, header.typed = options.get("first_row", first_row), typed
    if row is not None and "first_row" not in options:
        body = [r for r in head if r.number > row.number]
        _skip_units(header, body, report)
        _skip_details(header, [r for r in body if r.number >= header.first_row], report)
        if "header_row" not in options and header.first_row == first_row:
            _doubt_second_row(row, body, report)
    return header


def name_columns(labels: list[str], report: LoadReport) -> Header:
    """A header with a distinct name for each label. An empty label becomes `column_N`."""
    tidy = [" ".join(unicodedata.normalize("NFC", label).replace("\0", "").split()) for label in labels]
    names = distinct_names([label or f"column_{index}" for index, label in enumerate(tidy, 1)])
    if renamed := [name for name, label in zip(names, tidy, strict=True) if label and name != label]:
        report.notes.append(f"Column names repeat, so these got a number: {', '.join(renamed)}.")
    return Header(names, 1, {}, {index for index, label in enumerate(tidy) if not label})


def _well_filled(rows: list[Row]) -> list[Row]:
    # The second fullest row is the yardstick, as the fullest may have stray cells.
    usual = sorted(len(row.filled) for row in rows)[-2:][0]
    return [row for row in rows if 2 * len(row.filled) > usual]


def _typed_columns(rows: list[Row]) -> dict[int, Look]:
    typed: dict[int, Look] = {}
    for index in range(min(MAX_COLUMNS, max((len(row.cells) for row in rows), default=0))):
        looks = Counter(look(row.at(index)) for row in rows[:40])
        del looks["missing"]
        if 2 * looks["text"] < looks.total():
            if looks["date"]:
                typed[index] = "date"
            elif looks["number"]:
                typed[index] = "number"
            else:
                typed[index] = "year"
    return typed


def _chosen(head: list[Row], number: int) -> Row | None:
    row = next((row for row in head if row.number == number), None)
    if number and row is None:
        raise DefinitionError(f"header_row is {number}, but no filled row starts there. Rows count from 1.")
    return row


def _guessed(head: list[Row], full: list[Row], typed: dict[int, Look], report: LoadReport) -> Row | None:
    row = full[0]
    for lower in full[1:_MOST_DETAILS]:
        if _is_heading(lower, typed) and _supersedes(lower, row, head):
            row = lower
        elif not _is_heading(lower, typed) and len(row.filled) > 2:
            break  # Only "label, value" details can look like data and still come before the header.
    row = _below_summary(row, head, typed) or row
    above = head[: head.index(row)]
    if _is_data(row, typed):
        if not above or not any(above[-1].cells[1:]):
            report.warnings.append(
                f"Row {row.number} ({row.excerpt}) looks like data, so the columns are named column_1 and "
                f"so on. If it holds the column names, pass header_row={row.number}."
            )
            return None
        row = above.pop()
    if not typed and len(row.filled) <= 2 and (rival := _after_gap(head[head.index(row) :][:4])):
        report.warnings.append(
            f"Row {row.number} ({row.excerpt}) was taken for the header. If it is a title, and the table "
            f"starts below the empty row, pass header_row={rival.number}."
        )
    if above:
        doubtful = any(skipped in full for skipped in above)
        (report.warnings if doubtful else report.notes).append(
            f"Row {row.number} was taken for the header, and what is above it ({above[0].excerpt}...) "
            "left out. Pass header_row= to choose another."
        )
    return row


def _below_summary(row: Row, head: list[Row], typed: dict[int, Look]) -> Row | None:
    """The header of the main table, if `row` only starts a short summary, as on a bank statement."""
    rest = head[head.index(row) :]
    for count, (upper, lower) in enumerate(pairwise(rest[:_MOST_DETAILS]), 1):
        is_header = _is_heading(lower, typed) and len(lower.filled) > 1 and lower.cells != row.cells
        names_all = all(lower.at(index) for index in typed)
        if is_header and names_all and lower.follows_gap(upper) and len(rest) > 2 * count:
            return lower
    return None


def _after_gap(rows: list[Row]) -> Row | None:
    return next((lower for upper, lower in pairwise(rows) if lower.follows_gap(upper)), None)


def _misfits(row: Row, typed: dict[int, Look]) -> tuple[list[Look], int]:
    """The looks of the cells that differ from the data below them, and how many cells agree with it."""
    pairs = [(seen, usual) for index, usual in typed.items() if (seen := look(row.at(index))) != "missing"]
    misfits: list[Look] = [s for s, usual in pairs if s != usual and (s, usual) != ("number", "year")]
    return misfits, len(pairs) - len(misfits)


def _is_heading(row: Row, typed: dict[int, Look]) -> bool:
    misfits, agreeing = _misfits(row, typed)
    return not agreeing and ("text" in misfits or len(misfits) > 1)


def _is_data(row: Row, typed: dict[int, Look]) -> bool:
    misfits, agreeing = _misfits(row, typed)
    numbers = [int(cell) for cell in row.filled if cell.isdecimal() and len(cell) < 5]
    is_series = len(numbers) > 1 and all(b - a == 1 for a, b in pairwise(numbers))
    return agreeing > len(misfits) and "text" not in misfits and not is_series


def _supersedes(lower: Row, upper: Row, head: list[Row]) -> bool:
    """Whether `upper` is details of the export or names of groups, rather than the header."""
    if lower.cells == upper.cells or len(lower.filled) < len(upper.filled):
        return False
    return (
        any(cell and not upper.at(index) for index, cell in enumerate(lower.cells))
        or len(set(upper.filled)) < len(upper.filled)
        or upper.filled[0].endswith(":")
        or upper.filled[0].startswith("# ")
        or lower.follows_gap(head[head.index(lower) - 1])
    )


def _labels(row: Row, head: list[Row]) -> list[str]:
    """Names that are blank or repeat are completed from the rows of group names just above."""
    uppers: list[Row] = []
    for upper in reversed(head[: head.index(row)][-_MOST_GROUP_ROWS:]):
        if (uppers[0] if uppers else row).follows_gap(upper) or not any(upper.cells[1:]):
            break
        # A single cell further up is a title, unless the names still repeat without it.
        names = [name for name in _grouped(row, uppers) if name]
        if uppers and sum(map(bool, upper.cells[1:])) < 2 and len(set(names)) == len(names):
            break
        uppers.insert(0, upper)
    return _grouped(row, uppers)


def _grouped(row: Row, uppers: list[Row]) -> list[str]:
    counts = Counter(row.filled)
    groups, names = [""] * len(uppers), []
    for index, label in enumerate(row.cells):
        # A group reaches to the right, until another starts in its row or in a row above.
        above = [upper.at(index) for upper in uppers]
        for level, group in enumerate(above):
            if group and group != groups[level]:
                groups[level:] = above[level:]
                break
        if counts[label] > 1:
            names.append(" ".join(dict.fromkeys(filter(None, [*groups, label]))))
        else:
            names.append(label or next(filter(None, reversed(above)), ""))
    return names


def _skip_details(header: Header, body: list[Row], report: LoadReport) -> None:
    """Skip rows between the header and the data that describe the columns, such as codes and sources."""
    details = list(takewhile(lambda row: not _is_period(row.at(0)), body))
    data = body[len(details) :]
    values = {index: usual for index, usual in header.typed.items() if index > 0}
    if len(data) < 2 or not all(_is_period(row.at(0)) for row in data[: max(2, len(data) // 2)]):
        # With no column of periods to go by, it takes words in every column of numbers.
        details = list(takewhile(lambda row: _misfits(row, values) == (["text"] * len(values), 0), body))
        if len(values) < 2 or 2 * len(details) > len(body):
            return
    elif not values or all(_misfits(row, values)[1] for row in details):
        return
    elif len(details) == 1 and len(details[0].filled) == 1:
        return  # The heading of a first group of rows.
    if 0 < len(details) <= _MOST_DETAILS:
        first, header.first_row = details[0], body[len(details)].number
        report.warnings.append(
            f"Rows {first.number} to {details[-1].number} ({first.excerpt}...) were taken for details of the "
            f"columns and left out. Pass first_row={header.first_row} to confirm, first_row={first.number} "
            "if they are data, or header_row= if one of them holds the column names."
        )


def _is_period(cell: str) -> bool:
    return look(cell) == "date" or bool(_PERIOD.fullmatch(cell))


def _numbers_columns(row: Row, below: list[Row]) -> bool:
    """Whether the row is `A, 1, 2, 3` or `1, 2, 3, 4`, above rows that start with a name."""
    label, *rest = row.filled
    first = 2 if label == "1" else 1
    is_series = len(rest) > 2 and rest == [str(number) for number in range(first, first + len(rest))]
    names = [lower.at(0) for lower in below[:5]]
    return is_series and len(label) == 1 and all(len(name) > 2 and look(name) == "text" for name in names)


def _doubt_second_row(row: Row, body: list[Row], report: LoadReport) -> None:
    """Names that repeat may be groups, above a row of numbers that name the columns, such as quarters."""
    if len(body) < 3 or len(set(row.cells[1:])) == len(row.cells[1:]) or body[0].at(0):
        return
    second = body[0].filled
    if len(set(second)) < len(second) and all(lower.at(0) for lower in body[1:5]):
        report.warnings.append(
            f"Row {body[0].number} ({body[0].excerpt}) has no label, and was kept as data. If it is part of "
            f"the header, pass header_row={body[0].number}, and if not, header_row={row.number}."
        )


def _skip_units(header: Header, body: list[Row], report: LoadReport) -> None:
    if len(body) < 2:
        return
    row = body[0]
    misfits, agreeing = _misfits(row, header.typed)
    unlabelled = not any(cell for index, cell in enumerate(row.cells) if index not in header.typed)
    bracketed = all(re.fullmatch(r"[(\[].*[)\]]", cell) for cell in row.filled)
    dashes = not "".join(row.cells).strip("-")
    are_units = not agreeing and set(misfits) == {"text"} and (unlabelled or bracketed)
    if _numbers_columns(row, body[1:]):
        header.first_row = row.number + 1
        report.warnings.append(
            f"Row {row.number} ({row.excerpt}) was taken for the numbers of the columns, and left out. "
            f"Pass first_row={row.number + 1} to confirm, or first_row={row.number} if it is data."
        )
    elif dashes or are_units:
        header.first_row = row.number + 1
        header.units = ["" if look(cell) == "missing" else cell.strip("()[]") for cell in row.cells]
        report.warnings.append(
            f"Row {row.number} ({row.excerpt}) was taken for units and left out. "
            f"If it is data, pass first_row={row.number}."
        )
