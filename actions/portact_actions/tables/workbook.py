"""A spreadsheet, as rows of text that go through the same steps as a CSV file."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from portact.errors import DefinitionError
from portact_actions.tables.files import MAX_UNPACKED_BYTES
from portact_actions.tables.grid import Row
from portact_actions.tables.header import HEAD_ROWS
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport
from portact_actions.tables.sheet_xml import Merge, has_uncomputed_formulas, ods_merges


class _Area(NamedTuple):
    """A rectangle of cells. Counted from 1, both ends included."""

    top: int
    left: int
    bottom: int
    right: int


def read_workbook(path: Path, options: Overrides, report: LoadReport) -> tuple[list[Row], Overrides]:
    """The rows that are not blank, and the options with what the workbook itself says of its table."""
    try:
        with _open(path) as book:
            sheet = _choose_sheet(book, options, report)
            report.sheet = sheet.name
            rows = list(_rows(sheet, options.get("decimal", ".")))
            _fill_merged(rows, sheet.merged_cell_ranges or ods_merges(path, sheet.name))
            if "cell_range" in options:
                area: _Area | None = _parse_range(options["cell_range"])
            else:
                area = None if "header_row" in options else _defined_table(book, rows, report)
        if has_uncomputed_formulas(path):
            report.warnings.append(
                "The workbook has formulas that were never computed, whose cells read as NULL or 0. "
                "Recalculate it in a spreadsheet program, and save it."
            )
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise DefinitionError(
            f"it cannot be opened as a workbook ({error}). Save it again, with no password, or as CSV."
        ) from None
    if area is None:
        return rows, options
    cut = (Row(n, cells[area.left - 1 : area.right]) for n, cells in rows if n >= area.top)
    rows = [row for row in cut if row.filled]
    if not rows or rows[0].number > area.bottom:
        raise DefinitionError(f"that range of sheet {report.sheet!r} is empty. Pass another cell_range=.")
    return rows, {"header_row": rows[0].number, "last_row": area.bottom, **options}


def _open(path: Path) -> CalamineWorkbook:
    """By its content, as an xlsx file is often named .xls."""
    is_xlsx = False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            is_xlsx = "xl/workbook.xml" in archive.namelist()
        if size > MAX_UNPACKED_BYTES:
            raise DefinitionError(
                f"it unzips to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}. Save it as CSV."
            )
    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file, load_tables=is_xlsx)


def _choose_sheet(book: CalamineWorkbook, options: Overrides, report: LoadReport) -> CalamineSheet:
    if "sheet" in options:
        if options["sheet"] not in book.sheet_names:
            raise DefinitionError(f"it has no sheet {options['sheet']!r}. Name one of {book.sheet_names}.")
        return book.get_sheet_by_name(options["sheet"])
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ] or book.sheet_names
    chosen = names[0]
    if len(names) > 1:
        heights = {name: _table_height(book.get_sheet_by_name(name)) for name in names}
        chosen = max(names, key=heights.__getitem__)
        others = [name for name in names if name != chosen and heights[name]]
        if others:
            (report.warnings if any(heights[name] > 1 for name in others) else report.notes).append(
                f"Sheet {chosen!r} was read, and not {', '.join(map(repr, others))}. Pass sheet= to choose."
            )
    return book.get_sheet_by_name(chosen)


def _table_height(sheet: CalamineSheet) -> int:
    """0 for an empty sheet, 1 for one of notes, 2 for one that holds a table."""
    rows = list(islice(_rows(sheet, "."), HEAD_ROWS))
    return 2 if sum(len(row.filled) > 1 for row in rows) > 1 else min(1, len(rows))


def _rows(sheet: CalamineSheet, decimal: str) -> Iterator[Row]:
    for number, values in enumerate(sheet.to_python(skip_empty_area=False), 1):
        if any(cells := [_text(value, decimal) for value in values]):
            yield Row(number, cells)


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        # A workbook has no integers: it stores 69 as 69.0.
        return (
            str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(value).replace(".", decimal)
        )
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value).strip()


def _fill_merged(rows: list[Row], merges: Iterable[Merge]) -> None:
    """A label merged down several rows belongs to each. A merged amount does not: sums would multiply it."""
    by_number = {row.number: row for row in rows}
    for (top, left), (bottom, _) in merges:
        label = by_number[top + 1].at(left) if top + 1 in by_number else ""
        if label and (left == 0 or not re.fullmatch(r"-?[\d.,]+", label)):
            for number in range(top + 2, min(bottom + 1, rows[-1].number) + 1):
                if number in by_number:
                    by_number[number].cells[left] = label


def _parse_range(text: str) -> _Area:
    corners = re.findall(r"([A-Z]+)(\d+)", text.upper())
    rows = sorted(int(row) for _, row in corners)
    columns = sorted(reduce(lambda n, letter: 26 * n + ord(letter) - 64, name, 0) for name, _ in corners)
    return _Area(rows[0], columns[0], rows[1], columns[1])


def _defined_table(book: CalamineWorkbook, rows: list[Row], report: LoadReport) -> _Area | None:
    """The place of the sheet's first Excel table, which is exact where a guess is not."""
    try:
        names = book.table_names or []
    except CalamineError:
        return None  # Only xlsx files define tables.
    table = next((t for name in names if (t := book.get_table_by_name(name)).sheet == report.sheet), None)
    if table is None or table.start is None or table.end is None:
        return None
    area = _Area(table.start[0], table.start[1] + 1, table.end[0] + 1, table.end[1] + 1)
    if not any(row.number == area.top and row.at(area.left - 1) for row in rows):
        return None  # Its header is hidden.
    below = any(row.number > area.bottom and 2 * len(row.filled) > table.width for row in rows)
    beside = any(
        any(cells[: area.left - 1] + cells[area.right :]) for n, cells in rows if area.top <= n <= area.bottom
    )
    (report.warnings if below or beside else report.notes).append(
        f"Only the Excel table {table.name!r} was read, rows {area.top} to {area.bottom}. "
        "Pass cell_range= to read other cells."
    )
    return area
