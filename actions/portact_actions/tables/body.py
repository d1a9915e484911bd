"""The rows of a table below its header, without the notes and totals that follow them."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from portact.errors import DefinitionError
from portact_actions.tables.grid import Row, look
from portact_actions.tables.header import Header
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport
from portact_actions.tables.total_labels import TOTAL

TAIL_ROWS = 100
MOST_SUMMARY_ROWS = 10
_NOTE = re.compile(
    r"```|[*©†]|# |_{5,}|(?:sources?|not[ae]s?|quelle|fuente|fonte|bron|champ|lecture|hinweis)\s*:",
    re.IGNORECASE,
)
_TOTAL = re.compile(TOTAL, re.IGNORECASE)


def data_rows(
    rows: Iterable[Row], header: Header, options: Overrides, report: LoadReport
) -> Iterator[list[str]]:
    """Each data row, with exactly one cell for each column. `rows` has no blank row."""
    width, short, first_short = len(header.names), 0, 0
    for number, cells in _without_footer(
        _below_header(rows, header, options, report), header, options, report
    ):
        if len(cells) == width:
            yield cells
            continue
        if any(cells[width:]):
            raise DefinitionError(
                f"row {number} has {len(cells)} cells, but the header has {width} "
                f"({Row(number, cells).excerpt}). Put quotes around a value that holds the separator, "
                "or pass delimiter=, header_row= or last_row=."
            )
        if any(index not in header.unnamed for index in range(len(cells), width)):
            short, first_short = short + 1, first_short or number
        yield (cells + [""] * width)[:width]
    if short:
        report.warnings.append(
            f"{short:,} rows have fewer cells than the header, first row {first_short}. Their last columns "
            "are NULL: if the missing cell is another one, add its separator to the file."
        )


def _below_header(
    rows: Iterable[Row], header: Header, options: Overrides, report: LoadReport
) -> Iterator[Row]:
    last_row, labels, repeats = options.get("last_row"), None, 0
    above, second = Row(0, []), None
    for row in rows:
        if last_row is not None and row.number > last_row:
            break
        if row.number == report.header_row and len(row.cells) > 1:
            labels = row.cells
        elif row.number >= header.first_row:
            if row.cells == labels:
                repeats += 1
                if second is None and (len(above.filled) == 1 or row.follows_gap(above)):
                    second = above if len(above.filled) == 1 else row
            else:
                yield row
        above = row
    if second:
        report.warnings.append(
            f"Another table seems to start at row {second.number} ({second.excerpt}), and its rows were read "
            f"as part of the first. Pass last_row={second.number - 1} to leave them out."
        )
    if repeats:
        report.notes.append(f"The header comes again {repeats} times among the rows, and was left out there.")


def _without_footer(
    rows: Iterable[Row], header: Header, options: Overrides, report: LoadReport
) -> Iterator[Row]:
    held: deque[Row] = deque()
    for row in rows:
        held.append(row)
        if len(held) > TAIL_ROWS:
            yield held.popleft()
    tail = list(held)
    end = len(tail) if "last_row" in options else data_end(tail, header, options)
    if end < len(tail):
        report.warnings.append(
            f"From row {tail[end].number} on ({tail[end].excerpt}), the rows were taken for notes or totals "
            f"and left out. If they are data, pass last_row={tail[-1].number}."
        )
    elif "last_row" not in options and _stands_out(tail):
        report.warnings.append(
            f"The last row, {tail[-1].number} ({tail[-1].excerpt}), is nearly empty and was kept as data. "
            f"If it is a note, pass last_row={tail[-2].number}."
        )
    if "last_row" not in options and (start := _closing_block(tail[:end])):
        report.warnings.append(
            f"The rows from {tail[start].number} on ({tail[start].excerpt}) stand apart with empty cells, "
            f"and were kept as data. If they are a summary, pass last_row={tail[start - 1].number}."
        )
    yield from tail[:end]


def data_end(tail: Sequence[Row], header: Header, options: Overrides) -> int:
    """How many of a table's last rows are data. A sparse row is data unless something says otherwise."""
    start = len(tail)
    while start > 1 and (_could_be_note(tail[start - 1], header) or _is_total(tail[start - 1])):
        start -= 1
    data = tail[:start]
    required = [index for index in range(len(header.names)) if all(row.at(index) for row in data)]
    block = start
    for index in range(start, len(tail)):
        row = tail[index]
        misplaced = any(look(row.at(column)) == "text" for column in header.typed)
        if _is_total(row):
            if not options.get("keep_totals") and (misplaced or not all(map(row.at, required))):
                return index
            block = index + 1
        elif row.follows_gap(tail[index - 1]) or _NOTE.match(row.filled[0]):
            return index
        elif misplaced:
            return block  # The sparse rows just above are the start of the same note.
        elif len(row.filled) == 1 and len(row.filled[0].split()) > 2 + 2 * len(data[-1].filled[0].split()):
            return index
    return len(tail)


def _could_be_note(row: Row, header: Header) -> bool:
    filled = row.filled
    if any(look(row.at(column)) in ("year", "number") for column in header.typed):
        return False
    return bool(_NOTE.match(filled[0])) or 2 * len(filled) <= len(header.names)


def _is_total(row: Row) -> bool:
    return bool(_TOTAL.fullmatch(row.filled[0]))


def _closing_block(tail: Sequence[Row]) -> int | None:
    """Where a few rows start that follow the only blank line, and lack cells that all rows above it have."""
    gaps = [index for index in range(1, len(tail)) if tail[index].follows_gap(tail[index - 1])]
    if len(gaps) != 1 or not len(tail) - gaps[0] <= min(gaps[0], MOST_SUMMARY_ROWS):
        return None
    data, block = tail[: gaps[0]], tail[gaps[0] :]
    required = [index for index in range(len(data[0].cells)) if all(row.at(index) for row in data)]
    return None if any(all(map(row.at, required)) for row in block) else gaps[0]


def _stands_out(tail: Sequence[Row]) -> bool:
    if len(tail) < 3 or len(tail[-1].filled) > 1 or look(tail[-1].filled[0]) != "text":
        return False
    return all(len(row.filled) > 2 for row in tail[:-1])
