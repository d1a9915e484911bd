"""Copy a source into a private DuckDB file. Queries never touch the source, so none can change it."""

from __future__ import annotations

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import duckdb

from portact.errors import DataError, DefinitionError
from portact_actions.sql.duck_settings import connect, make_room
from portact_actions.sql.schema import Column, Table, literal
from portact_actions.tables.body import MOST_SUMMARY_ROWS, TAIL_ROWS, data_end, data_rows
from portact_actions.tables.columns import create_table
from portact_actions.tables.delimited import MAX_ROW_BYTES, DelimitedFile, scan_csv
from portact_actions.tables.file_dates import report_mixed_orders
from portact_actions.tables.files import File, find_files, kind_of
from portact_actions.tables.frames import copy_frame, copy_parquet, parquet_columns
from portact_actions.tables.grid import Row
from portact_actions.tables.groups import settle_groups
from portact_actions.tables.header import HEAD_ROWS, Header, find_header, name_columns
from portact_actions.tables.options import Overrides, check_overrides
from portact_actions.tables.records import read_records
from portact_actions.tables.report import LoadReport, listed
from portact_actions.tables.signs import settle_signs
from portact_actions.tables.stack import (
    TextStack,
    are_alike,
    check_file_column,
    merge_reports,
    report_copies,
    report_files,
    report_mixed_marks,
)
from portact_actions.tables.totals import settle_totals
from portact_actions.tables.workbook import read_workbook

_DIRECT_BYTES = 1_000_000
_LEAST_MEMORY = 256_000_000
_CHECKS: dict[str, list[Callable[..., dict[str, str]]]] = {
    "text": [settle_groups, settle_signs, settle_totals],
    "workbook": [settle_groups, settle_signs, settle_totals],
    "JSON": [partial(settle_totals, only_warn=True)],
}


def load(
    name: str, source: object, overrides: Mapping[str, Any], target: Path, memory: int
) -> tuple[Table, LoadReport]:
    """Write the table `t` of the database `target`. Scratch files go beside it."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    try:
        with closing(connect(str(target), target.parent, max(memory, _LEAST_MEMORY))) as db:
            loader = _Loader(db, LoadReport(name), target.with_suffix(".csv"))
            if path is None:
                return loader.load_frame(source, overrides), loader.report
            return loader.load_path(path, overrides), loader.report
    except (DefinitionError, OSError, duckdb.Error, UnicodeError) as error:
        where = f"Table {name!r}" + (f" from {str(path)!r}" if path else "")
        raise DataError(f"{where}: {_explain(error)}") from error.__cause__


@contextmanager
def _naming(file: File) -> Iterator[None]:
    """Say which of several files an error is about."""
    try:
        yield
    except (DefinitionError, duckdb.Error) as error:
        raise DefinitionError(f"in {file.name!r}, {_explain(error)}") from None


def _explain(error: Exception) -> str:
    if isinstance(error, DefinitionError):
        return str(error)
    if isinstance(error, duckdb.OutOfMemoryException):
        return "loading it needs more memory than max_memory. Raise that."
    if "Maximum line size" in str(error):
        return f"a row is longer than {MAX_ROW_BYTES:,} bytes. Shorten it, or save the table as Parquet."
    return f"it cannot be read ({str(error).splitlines()[0]}). Check it, or save it again."


def _head(rows: Iterator[Row], options: Overrides) -> list[Row]:
    head: list[Row] = []
    while row := next(rows, None):
        head.append(row)
        if row.number >= options.get("header_row", 0):
            break
    return head + list(islice(rows, HEAD_ROWS))


class _Loader:
    """Loads one source, and fills in its report."""

    def __init__(self, db: duckdb.DuckDBPyConnection, report: LoadReport, scratch: Path) -> None:
        self.report = report
        self._db = db
        self._options: Overrides = {}
        self._scratch = scratch
        self._notes: dict[str, str] = {}

    def load_frame(self, frame: object, overrides: Mapping[str, Any]) -> Table:
        """Read a frame into the table `t`, and describe the table."""
        check_overrides(overrides, "frame")
        copy_frame(self._db, frame, self.report)
        return self._finish("frame")

    def load_path(self, path: Path, overrides: Mapping[str, Any]) -> Table:
        """Read a file, an archive, a folder or a pattern into the table `t`, and describe the table."""
        pattern = str(overrides.get("files", "")) or None
        files = find_files(path, pattern, self._scratch.parent, self.report)
        largest = max(files, key=lambda file: file.path.stat().st_size)
        kind = kind_of(largest.path)
        self._options = check_overrides(overrides, kind)
        if kind == "Parquet" or len(files) > 1 or "file_column" in self._options:
            self._stack(kind, files, largest, is_archive=path.is_file())
        else:
            self.report.files = [largest.name]
            self._load_one(kind, largest.path)
        if self.report.files == [path.name]:
            self.report.files = []
        return self._finish(kind)

    def _load_one(self, kind: str, path: Path) -> None:
        if kind == "text" and path.stat().st_size >= _DIRECT_BYTES and self._directly(path):
            return
        header, rows = self._read(kind, path, self.report)
        self._create(self._spool(rows, header), header, self.report, native=kind != "text")

    def _stack(self, kind: str, files: list[File], largest: File, *, is_archive: bool) -> None:
        """Read the files that are like the largest. Their cells get their types together."""
        usual = self._column_names(kind, largest)
        stack, parts, columns, headers = TextStack(self._db), {}, {}, []
        for file in files:
            with _naming(file):
                if kind_of(file.path) != kind:
                    continue
                if kind == "Parquet":
                    if are_alike(usual, names := parquet_columns(self._db, file.path)):
                        columns[file.name] = names
                    continue
                part = LoadReport(self.report.table)
                header, rows = self._read(kind, file.path, part)
                if are_alike(usual, header.names):
                    stack.add(file, header.names, self._spool(rows, header))
                    parts[file.name], columns[file.name] = part, header.names
                    headers.append(header)
        if unlike := [file.name for file in files if file.name not in columns]:
            problem = f"other columns or another format than {largest.name!r}"
            remedy = "Pass files=, a name or a pattern, to choose."
            if not is_archive:
                raise DefinitionError(f"these files have {problem}: {listed(unlike)}. {remedy}")
            self.report.warnings.append(f"Files with {problem} were not read: {listed(unlike)}. {remedy}")
        report_files(columns, self._options, self.report)
        report_copies([file for file in files if file.name in columns], self.report)
        if file_column := self._options.get("file_column"):
            check_file_column(file_column, [name for names in columns.values() for name in names])
        if kind == "Parquet":
            copy_parquet(self._db, [file for file in files if file.name in columns], file_column)
            return
        merge_reports(parts, self.report)
        if "decimal" not in self._options:
            report_mixed_marks(self._db, parts, self.report)
        self._create_from_stack(stack, headers, native=kind != "text")
        if "date_order" not in self._options:
            report_mixed_orders(self._db, stack.names, self._options.get("types", {}), self.report)

    def _create_from_stack(self, stack: TextStack, headers: list[Header], *, native: bool) -> None:
        names, relation = list(stack.names), "stack"
        unnamed = {header.names[index] for header in headers for index in header.unnamed}
        if file_column := self._options.get("file_column"):
            relation = f"(SELECT *, file AS c{len(names)} FROM stack)"
            names.append(file_column)
        header = Header(
            names, 1, {}, {i for i, name in enumerate(names) if name in unnamed}, headers[0].units
        )
        self._create(relation, header, self.report, native=native)

    def _column_names(self, kind: str, file: File) -> list[str]:
        with _naming(file):
            if kind == "Parquet":
                return parquet_columns(self._db, file.path)
            return self._read(kind, file.path, LoadReport(self.report.table))[0].names

    def _read(self, kind: str, path: Path, report: LoadReport) -> tuple[Header, Iterable[list[str]]]:
        """The header of a text file, a workbook or JSON, and its data rows as text."""
        options = self._options
        if kind == "JSON":
            labels, records = read_records(path, options, report)
            return name_columns(labels, report), records
        if kind == "workbook":
            grid, options = read_workbook(path, options, report)
            rows = iter(grid)
        else:
            rows = DelimitedFile(path, options, report).rows()
        head = _head(rows, options)
        header = find_header(head, options, report)
        return header, data_rows(chain(head, rows), header, options, report)

    def _spool(self, rows: Iterable[list[str]], header: Header) -> str:
        """Write the rows to the scratch file. Returns the SQL that reads them."""
        with self._scratch.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
        return scan_csv(self._scratch, len(header.names))

    def _directly(self, path: Path) -> bool:
        """Let DuckDB read a large file that is regular at both ends. False if it meets a surprise."""
        report = deepcopy(self.report)
        file = DelimitedFile(path, self._options, report)
        head = _head(file.rows(), self._options)
        header = find_header(head, self._options, report)
        width, tail = len(header.names), file.tail()[-TAIL_ROWS:]
        is_regular = (
            (report.header_row, header.first_row) == (1, 2)
            and "last_row" not in self._options
            and 0 < data_end(tail, header, self._options) == len(tail)
            and all(len(row.cells) == width for row in head + tail)
            and not any(lower.follows_gap(upper) for upper, lower in pairwise(tail[-MOST_SUMMARY_ROWS - 1 :]))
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
        self._db.execute(f"CREATE OR REPLACE TEMP VIEW written AS SELECT {', '.join(cells)} FROM {relation}")
        self._notes = create_table(self._db, header, self._options, report, native=native)

    def _describe(self) -> None:
        self.report.columns = {name: kind for name, kind, *_ in self._db.execute("DESCRIBE t").fetchall()}
        [(self.report.rows,)] = self._db.execute("SELECT count(*) FROM t").fetchall()

    def _finish(self, kind: str) -> Table:
        report = self.report
        self._describe()
        if not report.rows:
            report.warnings.append("It has column names but no rows. Check the export.")
        else:
            for settle in _CHECKS.get(kind, ()):
                for name, note in settle(self._db, self._options, report).items():
                    self._notes[name] = "; ".join(filter(None, [self._notes.get(name), note]))
                self._describe()
        columns = (Column(name, kind, note=self._notes.get(name)) for name, kind in report.columns.items())
        return Table(report.table, None, tuple(columns), report.rows)
