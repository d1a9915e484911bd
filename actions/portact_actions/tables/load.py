"""Copy a source into a private DuckDB file. Queries never touch the source, so none can change it."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb

from portact.errors import DataError, DefinitionError
from portact_actions.sql.duck_settings import connect, make_room
from portact_actions.sql.schema import Column, Table, literal
from portact_actions.tables.body import TAIL_ROWS, data_end, data_rows
from portact_actions.tables.columns import create_table
from portact_actions.tables.delimited import MAX_ROW_BYTES, DelimitedFile, scan_csv
from portact_actions.tables.frames import copy_frame, copy_parquet
from portact_actions.tables.grid import Row
from portact_actions.tables.header import HEAD_ROWS, Header, find_header, name_columns
from portact_actions.tables.options import Overrides, check_overrides
from portact_actions.tables.records import read_records
from portact_actions.tables.report import LoadReport
from portact_actions.tables.totals import settle_totals
from portact_actions.tables.workbook import read_workbook

_KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".psv", ".dat", ""), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "JSON"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
}
_MARKUP = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|\?xml|html|head|meta|style|table)[\s>]", re.IGNORECASE
)
_DIRECT_BYTES = 1_000_000
_LEAST_MEMORY = 256_000_000


def load(
    name: str, source: object, overrides: Mapping[str, Any], target: Path, memory: int
) -> tuple[Table, LoadReport]:
    """Write the table `t` of the database `target`. Scratch files go beside it."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    try:
        kind = "frame" if path is None else _kind(path)
        options = check_overrides(overrides, kind)
        with closing(connect(str(target), target.parent, max(memory, _LEAST_MEMORY))) as db:
            loader = _Loader(db, options, LoadReport(name), target.with_suffix(".csv"))
            return loader.load(kind, path or source), loader.report
    except (DefinitionError, OSError, duckdb.Error, UnicodeError) as error:
        where = f"Table {name!r}" + (f" from {str(path)!r}" if path else "")
        raise DataError(f"{where}: {_explain(error)}") from error.__cause__


def _kind(path: Path) -> str:
    if not path.is_file():
        raise DefinitionError("there is no such file. Give the path of one local file.")
    if path.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        raise DefinitionError(f"it is a database. If SQLite's, give it as the URL sqlite:///{path}.")
    if (kind := _KINDS.get(path.suffix.lower())) is None:
        raise DefinitionError(
            f"{path.suffix} files are not read. Give one of{' '.join(['', *filter(None, _KINDS)])}."
        )
    with path.open("rb") as file:
        start = file.read(200)
    if not start:
        raise DefinitionError("it is empty. Export it again.")
    if _MARKUP.match(start):
        raise DefinitionError(
            "it is a web page or XML, whatever its name. If a spreadsheet program shows a table in it, "
            "save that as .xlsx or CSV."
        )
    is_packed = start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if path.suffix.lower() == ".xls" and not is_packed and _is_delimited(start):
        return "text"  # Many an "export to Excel" is this.
    if kind == "text" and is_packed:
        raise DefinitionError("it is a workbook or an archive, not text. Give it its real extension.")
    return kind


def _is_delimited(start: bytes) -> bool:
    is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    return is_utf16 or (b"\0" not in start and any(mark in start for mark in b"\t;,"))


def _explain(error: Exception) -> str:
    if isinstance(error, DefinitionError):
        return str(error)
    if isinstance(error, duckdb.OutOfMemoryException):
        return "loading it needs more memory than max_memory. Raise that."
    if "Maximum line size" in str(error):
        return f"a row is longer than {MAX_ROW_BYTES:,} bytes. Shorten it, or save the table as Parquet."
    return f"it cannot be read ({str(error).splitlines()[0]}). Check it, or save it again."


class _Loader:
    """Loads one source, and fills in its report."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, options: Overrides, report: LoadReport, scratch: Path
    ) -> None:
        self.report = report
        self._db = db
        self._options = options
        self._scratch = scratch
        self._notes: dict[str, str] = {}

    def load(self, kind: str, source: Any) -> Table:
        """Read a source of that kind into the table `t`, and describe the table."""
        if kind == "frame":
            copy_frame(self._db, source, self.report)
        elif kind == "Parquet":
            copy_parquet(self._db, source)
        elif kind == "JSON":
            labels, rows = read_records(source, self._options, self.report)
            self._from_cells(rows, name_columns(labels, self.report), native=True)
        elif kind == "workbook":
            grid, self._options = read_workbook(source, self._options, self.report)
            self._from_grid(iter(grid), native=True)
        else:
            file = DelimitedFile(source, self._options, self.report)
            if source.stat().st_size < _DIRECT_BYTES or not self._directly(file):
                self._from_grid(file.rows(), native=False)
        return self._finish(may_hold_totals=kind in ("text", "workbook"))

    def _head(self, rows: Iterator[Row]) -> list[Row]:
        head: list[Row] = []
        while row := next(rows, None):
            head.append(row)
            if row.number >= self._options.get("header_row", 0):
                break
        return head + list(islice(rows, HEAD_ROWS))

    def _from_grid(self, rows: Iterator[Row], *, native: bool) -> None:
        head = self._head(rows)
        header = find_header(head, self._options, self.report)
        cells = data_rows(chain(head, rows), header, self._options, self.report)
        self._from_cells(cells, header, native=native)

    def _from_cells(self, rows: Iterable[list[str]], header: Header, *, native: bool) -> None:
        with self._scratch.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
        self._create(scan_csv(self._scratch, len(header.names)), header, self.report, native=native)

    def _directly(self, file: DelimitedFile) -> bool:
        """Let DuckDB read a large file that is regular at both ends. False if it meets a surprise."""
        report = deepcopy(self.report)
        head = self._head(file.rows())
        header = find_header(head, self._options, report)
        width, tail = len(header.names), file.tail()[-TAIL_ROWS:]
        is_regular = (
            (report.header_row, header.first_row) == (1, 2)
            and "last_row" not in self._options
            and 0 < data_end(tail, header, self._options) == len(tail)
            and all(len(row.cells) == width for row in head + tail)
        )
        if not is_regular or (scan := file.scan(width)) is None:
            return False
        filled = " OR ".join(f"c{index} >= '!' OR trim(c{index}) <> ''" for index in range(width))
        differs = " OR ".join(
            f"coalesce(c{i}, '') <> {literal(cell)}" for i, cell in enumerate(head[0].cells)
        )
        try:
            where = f"CASE WHEN c0 >= '!' AND c0 <> {literal(head[0].cells[0])} THEN true "
            where += f"WHEN {differs} THEN {filled} ELSE error('the header again') END"
            self._create(f"{scan} WHERE {where}", header, report, native=False)
        except (duckdb.InvalidInputException, duckdb.IOException):
            return False
        self.report = report
        return True

    def _create(self, relation: str, header: Header, report: LoadReport, *, native: bool) -> None:
        cells = [f"c{index}" for index in range(len(header.names))]
        if nulls := ", ".join(literal(text.strip()) for text in self._options.get("null_values", ())):
            cells = [f"CASE WHEN trim({cell}) NOT IN ({nulls}) THEN {cell} END AS {cell}" for cell in cells]
        make_room(self._db, len(cells))
        self._db.execute(f"CREATE OR REPLACE TEMP VIEW cells AS SELECT {', '.join(cells)} FROM {relation}")
        self._notes = create_table(self._db, header, self._options, report, native=native)

    def _finish(self, *, may_hold_totals: bool) -> Table:
        report = self.report
        report.columns = {name: kind for name, kind, *_ in self._db.execute("DESCRIBE t").fetchall()}
        [(report.rows,)] = self._db.execute("SELECT count(*) FROM t").fetchall()
        if not report.rows:
            report.warnings.append("It has column names but no rows. Check the export.")
        if may_hold_totals and not self._options.get("keep_totals"):
            self._notes |= settle_totals(self._db, report)
        columns = (Column(name, kind, note=self._notes.get(name)) for name, kind in report.columns.items())
        return Table(report.table, None, tuple(columns), report.rows)
