"""The file that a command saves its rows in. No text in it becomes a formula."""

from __future__ import annotations

import csv
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from portact import DefinitionError
from portact.errors import MissingExtra

Rows = list[dict[str, Any]]

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_EXCEL_DIGITS = 15


class RowsFile:
    """The path of a CSV, xlsx or Parquet file, checked before any model is called."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _WRITERS:
            raise DefinitionError(f"--out {path}: end the name in {', '.join(_WRITERS)}.")
        if not path.parent.is_dir():
            raise DefinitionError(f"--out {path}: there is no folder {path.parent}. Create it.")
        self.path = path.absolute()

    def save(self, rows: Rows) -> None:
        """Write one or more rows. If that fails, it raises `DefinitionError` and an older file stays."""
        flat = [{name: _flat(value) for name, value in row.items()} for row in rows]
        try:
            with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
                draft = Path(folder, "rows")
                _WRITERS[self.path.suffix.lower()](flat, draft)
                draft.replace(self.path)
        except ImportError as error:
            raise MissingExtra.naming("data", error) from error
        except OSError as error:
            raise DefinitionError(f"The rows cannot be saved ({error}). Give another --out.") from error


def _flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _write_csv(rows: Rows, path: Path) -> None:
    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to read UTF-8.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(as_text, rows[0]))
        writer.writerows(map(as_text, row.values()) for row in rows)


def _write_xlsx(rows: Rows, path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for line, values in enumerate([list(rows[0]), *(list(row.values()) for row in rows)]):
            for column, value in enumerate(values):
                if isinstance(value, str) or (isinstance(value, int) and abs(value) >= 10**_EXCEL_DIGITS):
                    failed = sheet.write_string(line, column, str(value))
                else:
                    failed = sheet.write(line, column, value)
                if failed:
                    raise DefinitionError(f"Row {line} is too large for Excel. Save as .csv or .parquet.")


def _write_parquet(rows: Rows, path: Path) -> None:
    import duckdb

    lines = path.with_suffix(".jsonl")
    lines.write_text("\n".join(map(json.dumps, rows)), "utf-8")
    types = {name: _parquet_type([row[name] for row in rows]) for name in rows[0]}
    with duckdb.connect() as db:
        db.read_json(str(lines), columns=types, format="newline_delimited").write_parquet(str(path))


def _parquet_type(values: list[Any]) -> str:
    """Types are given, since DuckDB would take a code such as "01-02-03" for a date."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int} and all(abs(value or 0) < 2**63 for value in values):
        return "BIGINT"
    if kinds in ({float}, {int, float}):
        return "DOUBLE"
    return "BOOLEAN" if kinds == {bool} else "VARCHAR"


_WRITERS = {".csv": _write_csv, ".xlsx": _write_xlsx, ".parquet": _write_parquet}
