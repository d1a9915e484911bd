"""Writing rows as CSV, xlsx or Parquet. Values keep their types, and no text becomes a formula."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from portact import DefinitionError

Rows = Sequence[Sequence[Any]]

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_EXCEL_DIGITS = 15
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_EXCEL_FIRST_DAY = date(1900, 3, 1)  # Excel counts a 29 February 1900, so programs disagree before it.
_EXCEL_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_PARQUET_DIGITS = 38
_PARQUET_TYPES = {bool: "BOOLEAN", date: "DATE", datetime: "TIMESTAMP", time: "TIME"}


def _finite(value: Any) -> Any:
    """Infinity and NaN are null, as in the printed answer."""
    if isinstance(value, float | Decimal) and not math.isfinite(value):
        return None
    return value


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | Mapping):
        return json.dumps(_as_json(value), ensure_ascii=False)
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value)


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_text(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    value = _finite(value)
    if isinstance(value, Decimal) and _fits_a_float(value):
        return float(value)
    return value if isinstance(value, int | float | None) else _text(value)


def _fits_a_float(number: int | Decimal) -> bool:
    digits = f"{number:f}" if isinstance(number, Decimal) else str(number)
    if "." in digits:
        digits = digits.rstrip("0")
    return len(digits.replace(".", "").lstrip("-0")) <= _EXCEL_DIGITS


def _has_zone(value: Any) -> bool:
    return isinstance(value, datetime | time) and value.tzinfo is not None


def _write_csv(names: list[str], rows: Rows, path: Path) -> list[str]:
    """Before Python 3.12, `csv` cannot quote each text and yet leave a null empty."""
    escaped = 0

    def cell(value: Any) -> str:
        nonlocal escaped
        if _finite(value) is None:
            return ""
        if isinstance(value, bool):
            return str(value).lower()
        text = _text(value)
        if isinstance(value, int | float | Decimal | date | time):
            return text
        if _FORMULA.match(text):
            text = f"'{text}"
            escaped += 1
        return '"' + text.replace('"', '""') + '"'

    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to read UTF-8.
        for row in (names, *rows):
            line = ",".join(map(cell, row)) or '""'  # Readers skip an empty line.
            file.write(f"{line}\r\n")
    if not escaped:
        return []
    return [
        f"A ' was put before text that a spreadsheet could run as a formula ({escaped:,} of the cells). "
        "Save as .xlsx or .parquet to keep it as it is."
    ]


def _write_xlsx(names: list[str], rows: Rows, path: Path) -> list[str]:
    import xlsxwriter

    if len(rows) > _EXCEL_ROWS or len(names) > _EXCEL_COLUMNS:
        raise DefinitionError(
            f"Excel takes {_EXCEL_ROWS:,} rows of {_EXCEL_COLUMNS:,} columns, and the answer has "
            f"{len(rows):,} of {len(names):,}. Save as .csv or .parquet."
        )
    remarks: dict[str, None] = {}
    with path.open("wb") as file, xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        styles = {kind: book.add_format({"num_format": code}) for kind, code in _EXCEL_FORMATS.items()}
        sheet.set_row(0, None, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for line, row in enumerate((names, *rows)):
            for column, given in enumerate(row):
                value, remark = _for_excel(given)
                if remark:
                    remarks[f"In {names[column]!r}, {remark}."] = None
                if not isinstance(value, str):
                    sheet.write(line, column, value, styles.get(type(value)))
                elif len(value) > _EXCEL_CHARACTERS:
                    raise DefinitionError(
                        f"In row {line:,}, {names[column]!r} has more than the {_EXCEL_CHARACTERS:,} "
                        "characters that Excel takes. Save as .csv or .parquet."
                    )
                elif value.startswith("<r>") and value.endswith("</r>"):
                    # XlsxWriter takes such a text for XML of its own, unless it comes in pieces.
                    sheet.write_rich_string(line, column, value[0], value[1], value[2:])
                else:
                    sheet.write_string(line, column, value)
        for column, name in enumerate(names):  # A date that does not fit shows as ####.
            longest = max(len(_text(value)) for value in [name, *(row[column] for row in rows[:1000])])
            sheet.set_column(column, column, min(max(longest + 2, 10), 50))
    return list(remarks)


def _for_excel(value: Any) -> tuple[Any, str | None]:
    """A value that Excel can hold, and what the user should know of the change."""
    value = _finite(value)
    if isinstance(value, bool | float | str | None):
        return value, None
    if isinstance(value, int | Decimal):
        if _fits_a_float(value):
            return value, None
        # The many digits of an average are not meant, unlike those of an identifier or an amount.
        if abs(value) < 10 ** (_EXCEL_DIGITS - 2):
            return float(value), None
        return _text(value), f"numbers of over {_EXCEL_DIGITS} digits are text, as Excel would round them"
    if isinstance(value, date) and value.toordinal() < _EXCEL_FIRST_DAY.toordinal():
        return _text(value), "dates before March 1900 are text, as Excel has none"
    if isinstance(value, datetime) and _has_zone(value):
        return value.astimezone(UTC).replace(tzinfo=None), "times are in UTC, as Excel has no time zones"
    is_negative = isinstance(value, timedelta) and value.days < 0
    if type(value) in _EXCEL_FORMATS and not _has_zone(value) and not is_negative:
        return value, None
    return _text(value), None


def _write_parquet(names: list[str], rows: Rows, path: Path) -> list[str]:
    import duckdb

    from portact_actions.sql.schema import quote

    # Types are given, since DuckDB would take a code such as "01-02-03" for a date.
    types = {f"c{n}": _parquet_type([row[n] for row in rows]) for n in range(len(names))}
    lines, longest = path.with_suffix(".jsonl"), 0
    with lines.open("w", encoding="utf-8") as file:
        for row in rows:
            record = {key: _for_parquet(value, types[key]) for key, value in zip(types, row, strict=True)}
            longest = max(longest, file.write(json.dumps(record) + "\n"))
    renamed = ", ".join(f"{key} AS {quote(name or key)}" for key, name in zip(types, names, strict=True))
    with duckdb.connect() as db:
        try:
            table = db.read_json(
                str(lines), columns=types, format="newline_delimited", maximum_object_size=longest + 2**20
            )
            table.select(renamed).write_parquet(str(path))
        except duckdb.Error as error:
            raise DefinitionError(f"The rows cannot be saved as Parquet ({error}). Save as .csv.") from error
    return []


def _for_parquet(value: Any, sql_type: str) -> Any:
    if _finite(value) is None:
        return None
    if sql_type.endswith("[]"):
        return [_for_parquet(item, sql_type.removesuffix("[]")) for item in value]
    return value if sql_type in ("BOOLEAN", "BIGINT") else _text(value)


def _parquet_type(column: list[Any]) -> str:
    """The SQL type that holds all these values."""
    values = [value for value in column if _finite(value) is not None]
    kinds = set(map(type, values))
    if not kinds:
        return "VARCHAR"
    if kinds <= {list, tuple}:
        return _parquet_type([item for value in values for item in value]) + "[]"
    if kinds == {int} and min(values) >= -(2**63) and max(values) < 2**63:
        return "BIGINT"
    if kinds <= {int, Decimal}:
        scale = max(len(_text(value).partition(".")[2]) for value in values)
        whole = max(len(str(abs(int(value)))) for value in values)
        return f"DECIMAL({_PARQUET_DIGITS}, {scale})" if whole + scale <= _PARQUET_DIGITS else "VARCHAR"
    if kinds <= {int, float, Decimal}:
        return "DOUBLE"
    if any(map(_has_zone, values)):
        return "TIMESTAMPTZ" if kinds == {datetime} else "VARCHAR"
    return _PARQUET_TYPES.get(kinds.pop(), "VARCHAR") if len(kinds) == 1 else "VARCHAR"


WRITERS: dict[str, Callable[[list[str], Rows, Path], list[str]]] = {
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
}
