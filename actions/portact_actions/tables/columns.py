"""From the text columns of the view `written` to the typed table `t`.

A column gets a type only if every value fits it. Otherwise it stays text, so that nothing is lost.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import duckdb

from portact.errors import DefinitionError
from portact_actions.sql.schema import literal, quote
from portact_actions.tables.codes import decimal_code
from portact_actions.tables.dates import (
    DATE_SHAPES,
    Orders,
    has_future_birth,
    proven_order,
    read_dates,
    read_serials,
    time_range,
)
from portact_actions.tables.figures import NUMBER_TYPES
from portact_actions.tables.header import Header
from portact_actions.tables.numbers import NUMBER_SHAPES, Marks, looks_like_codes, proven_mark, read_numbers
from portact_actions.tables.options import Overrides, check_columns
from portact_actions.tables.parentheses import proven_sign, report_parentheses
from portact_actions.tables.reading import Reading, Unreadable
from portact_actions.tables.report import LoadReport, listed
from portact_actions.tables.shapes import LOCAL_DAY, Profile, count_shapes, matches, profile
from portact_actions.tables.spellings import (
    Spelling,
    find_spelling,
    is_one_letter_throughout,
    may_precede_numbers,
    unread_numbers,
)

_FAMILIES = {"number": NUMBER_SHAPES, "date": DATE_SHAPES, "boolean": {"boolean"}}
_FAMILY_OF = {"integer": "number", "timestamp": "date"}
_PADDING = " || ".join(f"chr({code})" for code in (9, 10, 13, 32, 0x2009, 0x202F, 0x3000))
# Text of these common characters, with no space at either end, needs none of the slow tidying.
_STABLE = r"!-~\x{a1}-\x{2ff}\x{400}-\x{482}\x{2010}-\x{2027}\x{20ac}\x{4e00}-\x{9fff}"
_TIDY = rf"[{_STABLE}]([\s{_STABLE}]*[{_STABLE}])?"
_DATE_NAME = re.compile(
    r"(?<![a-z])(?:date|day|jour|datum|fecha|born|created|when|timestamp)(?![a-z])", re.IGNORECASE
)
_HOUSE_NUMBER = re.compile(
    r"house|haus|huis|street|addr|(?<![a-z])(?:no|nr|apt|flat)(?![a-z])", re.IGNORECASE
)
_SHORT_DATE = re.compile(r"\d\d?\. ?\d\d?\. ?\d\d\.?")
_SAMPLE_ROWS = 1000


@dataclass
class _Column:
    """A column of text cells, with what is known for choosing its type.

    `written` is the SQL for a cell as the file has it, and `cell` for the same after any `spelling`.
    """

    name: str
    written: str
    cell: str
    sample: list[str | None]
    profile: Profile
    forced: str | None
    unit: str
    spelling: Spelling | None = None
    doubt: str = ""


def create_table(
    db: duckdb.DuckDBPyConnection, header: Header, options: Overrides, report: LoadReport, *, native: bool
) -> dict[str, str]:
    """Create the typed table `t` from the view `written`.

    Returns notes on columns, for the model. `native` is for formats that store real numbers.
    """
    db.execute("CREATE OR REPLACE TEMP VIEW cells AS FROM written")
    columns = _columns(db, header, options, report)
    _respell(db, columns, options, report)
    profiles = [column.profile for column in columns]
    usual = "." if native else {",": ".", ";": ","}.get(report.delimiter or "")
    marks = Marks(options.get("decimal"), proven_mark(profiles), usual, native)
    # Countries that write a decimal comma also write the day first.
    likely = proven_order(profiles) or ("dmy" if (marks.given or marks.proven) == "," else None)
    orders = Orders(options.get("date_order"), likely)
    sign = options.get("parentheses") or proven_sign([p for p in profiles if p.shapes <= NUMBER_SHAPES])
    readings = [_read(db, column, marks, orders, sign or "negative") for column in columns]
    try:
        _create(db, columns, readings)
    except (duckdb.ConversionException, duckdb.InvalidInputException):
        # The right shape is not always a value, as with 30 February. That is rare, so it is looked for last.
        readings = [_verified(db, c, reading) for c, reading in zip(columns, readings, strict=True)]
        _create(db, columns, readings)
    for column, reading in zip(columns, readings, strict=True):
        if reading.type == "VARCHAR" and not reading.warning and may_precede_numbers(column.sample):
            reading.warning = _unread(column, _longer_sample(db, column))
    if sign is None:
        numbers = {
            c.name: c.profile for c, r in zip(columns, readings, strict=True) if r.type in NUMBER_TYPES
        }
        report_parentheses(db, numbers, report)
    return _record(columns, readings, report)


def _longer_sample(db: duckdb.DuckDBPyConnection, column: _Column) -> list[str | None]:
    """The column's sample, and other values from further down. `t` is far quicker to scan than the file."""
    if len(column.sample) < _SAMPLE_ROWS:
        return column.sample
    name = quote(column.name)
    seen = ", ".join(
        literal(cell.replace(chr(0), "").strip()) for cell in {cell or "" for cell in column.sample}
    )
    others = db.execute(f"SELECT {name} FROM t WHERE {name} NOT IN ({seen}) LIMIT {_SAMPLE_ROWS}").fetchall()
    return column.sample + [cell for (cell,) in others]


def _columns(
    db: duckdb.DuckDBPyConnection, header: Header, options: Overrides, report: LoadReport
) -> list[_Column]:
    types = options.get("types", {})
    check_columns("types", types, header.names)
    rows = db.execute(f"FROM cells LIMIT {_SAMPLE_ROWS}").fetchall()
    profiles = profile(db, len(header.names), {header.names.index(name) for name in types})
    units = dict(enumerate(header.units))
    columns = []
    for index, (name, found) in enumerate(zip(header.names, profiles, strict=True)):
        if index in header.unnamed and not set(found.counts) - {"blank"}:
            continue
        if index in header.unnamed and report.header_row:
            report.notes.append(f"A column with no name was named {name!r}.")
        cell, sample = f"c{index}", [row[index] for row in rows]
        columns.append(_Column(name, cell, cell, sample, found, types.get(name), units.get(index, "")))
    return columns


def _respell(
    db: duckdb.DuckDBPyConnection, columns: list[_Column], options: Overrides, report: LoadReport
) -> None:
    """Add rewritten columns to the view `cells`, and use each one in which every value then has a type."""
    spellings = _spellings(columns, options.get("flags"))
    if not spellings:
        return
    added = (f"{s.sql} AS r{index}, {s.offset or 0} AS r{index}_offset" for index, s in spellings.items())
    db.execute(f"CREATE OR REPLACE TEMP VIEW cells AS SELECT *, {', '.join(added)} FROM written")
    profiles = count_shapes(db, "cells", {index: f"r{index}" for index in spellings})
    for index, spelling in spellings.items():
        column = columns[index]
        if profiles[index].shapes <= (DATE_SHAPES if spelling.kind == "dates" else NUMBER_SHAPES):
            column.cell, column.profile, column.spelling = f"r{index}", profiles[index], spelling
        elif not column.forced:
            column.doubt = (
                f"it looks like {'dates' if spelling.kind == 'dates' else 'numbers'}, such as "
                f"{spelling.example[:60]!r}, but not all can be read, so it stays text and sorts as text. "
                f"Pass types={{{column.name!r}: 'text'}} to confirm."
            )
    flagged = {c.name: c.spelling for c in columns if c.spelling and c.spelling.kind == "flags"}
    if flagged and "flags" not in options:
        report.warnings.append(
            f"In {listed(list(flagged))}, the marks after numbers such as "
            f"{next(iter(flagged.values())).example!r} were taken for footnotes, and left out. "
            "Pass flags=True to confirm, or flags=False to keep the cells as text."
        )


def _spellings(columns: list[_Column], flags: bool | None) -> dict[int, Spelling]:
    found = {}
    for index, column in enumerate(columns):
        if column.forced != "text" and (
            spelling := find_spelling(column.cell, column.sample, column.profile)
        ):
            found[index] = spelling
    flagged = [index for index, spelling in found.items() if spelling.kind == "flags"]
    if flags is False or (not flags and all(is_one_letter_throughout(columns[i].sample) for i in flagged)):
        unwanted = flagged
    else:
        unwanted = [index for index in flagged if _HOUSE_NUMBER.search(columns[index].name)]
    for index in unwanted:
        del found[index]
        if flags is False:
            columns[index].forced = columns[index].forced or "text"
    return found


def _create(db: duckdb.DuckDBPyConnection, columns: list[_Column], readings: list[Reading]) -> None:
    select = ", ".join(f"{r.sql} AS {quote(c.name)}" for c, r in zip(columns, readings, strict=True))
    db.execute(f"CREATE TABLE t AS SELECT {select} FROM cells")


def _text(column: _Column, note: str = "", warning: str = "") -> Reading:
    """No-break spaces and split accents cannot be seen, and would make an equal-looking filter miss."""
    cell = column.written
    spaced = f"replace(replace({cell}, chr(160), ' '), chr(0), '')"
    tidy = f"nullif(nfc_normalize(trim({spaced}, {_PADDING})), '')"
    sql = f"CASE WHEN regexp_full_match({cell}, '{_TIDY}') THEN {cell} ELSE {tidy} END"
    return Reading("VARCHAR", sql, note, warning)


def _read(
    db: duckdb.DuckDBPyConnection, column: _Column, marks: Marks, orders: Orders, parentheses: str
) -> Reading:
    if not column.forced and column.profile.shapes <= DATE_SHAPES and (span := time_range(column.sample)):
        return _text(
            column,
            warning=f"{span!r} could end in a second time or in an offset from UTC, so it stays text. "
            f"Pass types={{{column.name!r}: 'text'}} to confirm, or 'timestamp' for an offset.",
        )
    try:
        reading = _typed(column, marks, orders, parentheses)
    except Unreadable as problem:
        return _give_up(db, column, problem)
    if reading.type == "VARCHAR":
        reading.warning = column.doubt or _unread(column, column.sample)
        return reading
    if column.spelling and column.spelling.offset:
        reading.sql, reading.note = f"{reading.sql} - to_minutes({column.cell}_offset)", "in UTC"
    if reading.type == "DATE" and has_future_birth(column.name, column.sample):
        years = f"to_years(100 * ({reading.sql} > current_date)::INTEGER)"
        reading.sql = f"({reading.sql} - {years})::DATE"
        reading.note = "a year of two digits is read as the last such year"
    if absent := [matches(column.cell, s) for s in ("missing", "blank") if column.profile.counts[s]]:
        reading.sql = f"CASE WHEN {' OR '.join(absent)} THEN NULL ELSE {reading.sql} END"
    if not column.forced and (serial := _serial(column)):
        reading.warning = (
            f"{serial!r} was read as a number, but could be a spreadsheet's date. "
            f"Pass types={{{column.name!r}: 'date'}}, or 'number'."
        )
    elif not column.forced and column.spelling and column.spelling.kind == "debits":
        reading.warning = (
            f"debits such as {column.spelling.example!r} were read as negative, and credits as positive. "
            f"Pass types={{{column.name!r}: 'number'}} to confirm, or 'text'."
        )
    elif (
        not column.forced and reading.type == "DOUBLE" and (loss := decimal_code(column.name, column.sample))
    ):
        reading.warning = (
            f"it was read as numbers, but may hold codes: {loss}. "
            f"Pass types={{{column.name!r}: 'text'}}, or 'number'."
        )
    return reading


def _unread(column: _Column, sample: list[str | None]) -> str:
    """A warning for a text column that seems to hold numbers or dates, or empty text."""
    if column.forced or column.profile.counts["code"]:
        return ""
    example = unread_numbers(sample)
    if _DATE_NAME.search(column.name) and all(map(_SHORT_DATE.fullmatch, filter(None, sample))):
        example = next(filter(None, sample), None)
    if example is None:
        return ""
    return (
        f"{example!r} is no number or date that can be read, so it stays text and sorts as text. List a mark "
        f"of missing values in null_values=, or pass types={{{column.name!r}: 'text'}} to confirm."
    )


def _typed(column: _Column, marks: Marks, orders: Orders, parentheses: str) -> Reading:
    found, forced = column.profile, column.forced
    if forced == "text" or (not forced and _is_text(found)):
        return _text(column)
    if forced in ("date", "timestamp") and found.shapes and found.shapes <= {"whole", "point", "comma"}:
        return read_serials(column.cell, forced)
    family = _FAMILY_OF.get(forced, forced) if forced else max(_FAMILIES, key=lambda f: _share(found, f))
    allowed = _FAMILIES[family] | ({"code"} if forced and family == "number" else set())
    if misfits := sorted(found.shapes - allowed):
        remedy = f"Correct it, or list it in null_values=, or pass types={{{column.name!r}: 'text'}}."
        raise Unreadable(found.examples[misfits[0]], f"is not a {family}", remedy)
    if family == "number":
        return read_numbers(column.cell, found, marks, forced, parentheses)
    if family == "date":
        return read_dates(column.cell, found, orders, forced)
    return Reading("BOOLEAN", f"trim({column.cell})::BOOLEAN")


def _share(found: Profile, family: str) -> int:
    return sum(found.counts[shape] for shape in _FAMILIES[family])


def _is_text(found: Profile) -> bool:
    """Text with nothing to warn of: words, or codes whose leading zeros or length a number would lose."""
    if found.counts["code"] and found.shapes <= {"code", "whole", "text"}:
        return True
    most = max(_share(found, family) for family in _FAMILIES)
    return not most or 2 * most < found.values or looks_like_codes(found)


def _serial(column: _Column) -> str | None:
    """A value like a spreadsheet's count of days, in a column that is named like a date."""
    examples = (column.profile.examples.get(shape, "") for shape in ("whole", "point", "comma"))
    serial = next((text for text in examples if re.fullmatch(r"[1-5]\d{4}(?:[.,]\d+)?", text)), None)
    return serial if _DATE_NAME.search(column.name) else None


def _verified(db: duckdb.DuckDBPyConnection, column: _Column, reading: Reading) -> Reading:
    if reading.type == "VARCHAR":
        return reading
    absent = f"{matches(column.cell, 'missing')} OR {matches(column.cell, 'blank')}"
    failed = db.execute(
        f"SELECT {column.cell} FROM cells WHERE NOT ({absent}) AND TRY({reading.sql}) IS NULL LIMIT 1"
    ).fetchall()
    if not failed:
        return reading
    remedy = "Correct it, or list it in null_values=."
    return _give_up(db, column, Unreadable(failed[0][0], f"is not a valid {reading.type.lower()}", remedy))


def _give_up(db: duckdb.DuckDBPyConnection, column: _Column, problem: Unreadable) -> Reading:
    [(row,)] = db.execute(
        f"SELECT n FROM (SELECT row_number() OVER () AS n, {column.cell} AS v FROM cells) "
        "WHERE v = $1 OR regexp_extract(v, $2) = $1 LIMIT 1",
        [problem.example, LOCAL_DAY],
    ).fetchall()
    example = repr(problem.example[:60])
    cause = f"{example} in data row {row:,} {problem}"
    if column.forced:
        raise DefinitionError(f"column {column.name!r} cannot be {column.forced}: {cause}. {problem.remedy}")
    return _text(column, f"text, because {example} {problem}", f"{cause}, so it stays text. {problem.remedy}")


def _record(columns: list[_Column], readings: list[Reading], report: LoadReport) -> dict[str, str]:
    notes = {}
    for column, reading in zip(columns, readings, strict=True):
        name, found = column.name, column.profile
        if note := reading.note or (column.unit and f"in {column.unit}"):
            notes[name] = note
        if reading.warning:
            report.warnings.append(f"Column {name!r}: {reading.warning}")
        elif note:
            report.notes.append(f"Column {name!r}: {note}.")
        if reading.type != "VARCHAR" and (count := found.counts["missing"]):
            report.notes.append(
                f"Column {name!r}: {count:,} cells such as {found.examples['missing']!r} are NULL. "
                f"Pass types={{{name!r}: 'text'}} to keep them."
            )
    return notes
