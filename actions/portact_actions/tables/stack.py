"""Several files with like columns, stacked into one table."""

from __future__ import annotations

import filecmp
import re
from typing import TYPE_CHECKING

from portact.errors import DefinitionError
from portact_actions.sql.schema import literal
from portact_actions.tables.files import File
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport, listed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_MESSAGES = 10
_OPEN = r"-?[1-9]\d{0,2}[.,]\d{3}"
_COPY = re.compile(r"(?: ?\(\d+\)|[-_ ]+(?:cop(?:y|ie|ia)|kopie)(?: \d+)?| \d)(?=\.[\w.]+$)", re.IGNORECASE)


def are_alike(names: list[str], others: list[str]) -> bool:
    """Whether two files share at least half of the columns that either has."""
    mine, theirs = {name.casefold() for name in names}, {name.casefold() for name in others}
    return 2 * len(mine & theirs) >= len(mine | theirs)


class TextStack:
    """The temporary table `stack`, which gathers the text cells of files by the names of their columns."""

    def __init__(self, db: DuckDBPyConnection) -> None:
        self.names: list[str] = []
        self._db = db
        self._places: dict[str, int] = {}
        db.execute("CREATE TEMP TABLE stack (file VARCHAR)")

    def add(self, file: File, names: list[str], relation: str) -> None:
        """Append the rows of `relation`, whose columns have these names."""
        for name in names:
            if name.lower() not in self._places:
                self._places[name.lower()] = len(self.names)
                self._db.execute(f"ALTER TABLE stack ADD COLUMN c{len(self.names)} VARCHAR")
                self.names.append(name)
        columns = ", ".join(f"c{self._places[name.lower()]}" for name in names)
        self._db.execute(
            f"INSERT INTO stack (file, {columns}) SELECT {literal(file.name)}, * FROM {relation}"
        )


def check_file_column(name: str, columns: list[str]) -> None:
    """Refuse a `file_column` that has the name of a column."""
    if name.lower() in map(str.lower, columns):
        raise DefinitionError(f"file_column is {name!r}, which is a column already. Give another name.")


def report_files(columns: dict[str, list[str]], options: Overrides, report: LoadReport) -> None:
    """Say which files were stacked, and which lack a column. `columns` has each file's column names."""
    report.files = list(columns)
    if len(columns) > 1 and "file_column" not in options:
        # In a folder such as year=2024, the name holds data that the files do not.
        names_hold_data = any("=" in name for name in columns)
        (report.warnings if names_hold_data else report.notes).append(
            f"{len(columns):,} files were read as one table, without their names ({listed(report.files)}). "
            "Pass file_column='file' to keep each row's file name."
        )
    every = {name.lower(): name for names in columns.values() for name in names}
    lacking = {file: every.keys() - map(str.lower, names) for file, names in columns.items()}
    if files := [file for file, names in lacking.items() if names]:
        names = sorted({every[name] for file in files for name in lacking[file]})
        report.warnings.append(
            f"Not every file has the columns {listed(names)}, so they are NULL in rows from {listed(files)}. "
            "If a column was renamed, give it one name in all files, or pass files= to read some of them."
        )


def report_mixed_marks(db: DuckDBPyConnection, parts: dict[str, LoadReport], report: LoadReport) -> None:
    """Warn if files from two locales hold a number such as 1,500, which each of them means its own way."""
    by_delimiter = {part.delimiter: name for name, part in parts.items()}
    if "," not in by_delimiter or ";" not in by_delimiter:
        return
    cells = "SELECT unnest([*COLUMNS(* EXCLUDE file)]) AS cell FROM stack"
    if found := db.execute(f"FROM ({cells}) WHERE regexp_full_match(cell, ?) LIMIT 1", [_OPEN]).fetchone():
        report.warnings.append(
            f"{by_delimiter[',']!r} is separated by commas and {by_delimiter[';']!r} by semicolons, so their "
            f"decimal marks may differ, but numbers such as {found[0]!r} were read one way in all files. "
            "Pass decimal= if they agree, or files= to load each kind as a table of its own."
        )


def report_copies(files: list[File], report: LoadReport) -> None:
    """Warn of a file that was saved twice, such as `sales.csv` and `sales (1).csv`."""
    by_name = {file.name: file for file in files}
    copies = []
    for file in files:
        original = by_name.get(_COPY.sub("", file.name), file)
        if original is not file and filecmp.cmp(original.path, file.path, shallow=False):
            copies.append(file.name)
    if copies:
        report.warnings.append(
            f"These files are copies of others, so their rows are there twice: {listed(copies)}. "
            "Delete them, or pass files= to choose."
        )


def merge_reports(parts: dict[str, LoadReport], report: LoadReport) -> None:
    """Add the messages about each file to `report`. One that several files share is given once."""
    first = next(iter(parts.values()))
    report.encoding, report.delimiter = first.encoding, first.delimiter
    report.sheet, report.header_row = first.sheet, first.header_row
    report.notes += _merged({name: part.notes for name, part in parts.items()})
    report.warnings += _merged({name: part.warnings for name, part in parts.items()})


def _merged(messages: dict[str, list[str]]) -> list[str]:
    files: dict[str, list[str]] = {}
    for name, own in messages.items():
        for message in own:
            files.setdefault(message, []).append(name)
    lines = [f"In {listed(names)}: {message}" for message, names in files.items()]
    if len(lines) <= _MOST_MESSAGES:
        return lines
    rest = sorted({name for names in list(files.values())[_MOST_MESSAGES:] for name in names})
    return [*lines[:_MOST_MESSAGES], f"There is more to say of {listed(rest)}. Load one alone to see it."]
