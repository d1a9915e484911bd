"""The shapes that a cell's text can have, and a count of them over every cell of a table.

A cast is no test of a type: DuckDB casts '1.6' to the integer 2. So cells are matched before any is cast.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from portact_actions.sql.schema import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SPACE = r"[\s\x{a0}\x{2009}\x{202f}\x{3000}]"
DIGIT, _NONZERO = r"[0-9\x{ff10}-\x{ff19}]", r"[1-9\x{ff11}-\x{ff19}]"
MINUS = r"\-\x{2212}\x{2010}-\x{2014}\x{ff0d}"
CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥₹₩₽₦₺₪₴₫฿₱]|USD|EUR|GBP|CHF|JPY|CAD|XOF|XAF|F?CFA|AUD|NZD|CNY|INR|BRL|MXN|ZAR|SEK|NOK"
    r"|DKK|PLN|CZK|HUF|kr|zł|Kč|Ft|lei|円|元)"
)
MISSING = (
    r"n/?a|n\.[ad]\.?|n/d|nan|null|none|\\N|\.{1,3}|-{1,3}|#n/a|#(?:div/0|value|ref|num|null)!|#name\?"
    "|[\N{EN DASH}\N{EM DASH}…?:]"
)
LOCAL_DAY = r"\d{1,2}[-/]\d{1,2}[-/](?:\d{4}|\d\d)|\d{1,2}\.\d{1,2}\.\d{4}|\d\d\.\d\d\.\d\d"
YEAR_FIRST_DAY = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?i:[a-z]{0,6})\.?"
NAMED_DAY = rf"\d{{1,2}}[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d{{1,2}},? \d{{4}}"
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_SAMPLE_ROWS = 5000


def _numbers() -> dict[str, str]:
    """Unsigned numbers. `point` and `comma` name the decimal mark that a number proves."""
    d, lead = DIGIT, f"{_NONZERO}{DIGIT}{{0,2}}"
    gap = rf"(?:{SPACE}|['\x{{2019}}])"
    shapes = {"whole": rf"[0\x{{ff10}}]|{_NONZERO}{d}{{0,17}}|{lead}(?:{gap}{d}{{3}}){{1,5}}"}
    for name, mark, other in (("point", r"[.\x{ff0e}]", ","), ("comma", ",", r"\.")):
        shapes[f"{name}_or_thousands"] = f"{lead}{mark}{d}{{3}}"
        shapes[f"{name}_whole"] = f"{lead}(?:{other}{d}{{2,3}}){{1,4}}{other}{d}{{3}}"
        shapes[name] = (
            rf"(?:[0\x{{ff10}}]|{_NONZERO}{d}{{3,}})?{mark}{d}+|{lead}{mark}(?:{d}{{1,2}}|{d}{{4,}})"
            f"|{lead}(?:(?:{other}|{gap}){d}{{2,3}})*(?:{other}|{gap}){d}{{3}}{mark}{d}+"
        )
    # 12.03.2021 and 10.20.300 are not grouped numbers: only lakhs, written with commas, have groups of two.
    shapes["comma_whole"] = rf"{lead}(?:\.{d}{{3}}){{2,5}}"
    return shapes


def _patterns() -> tuple[dict[str, str], dict[str, str]]:
    """Bare shapes, of which no two overlap, and numbers dressed with a unit or an accountant's minus."""
    numbers, sign = _numbers(), f"[+{MINUS}]?"
    bare = {name: f"{sign}(?:{pattern})" for name, pattern in numbers.items()}
    exponent = r"[eE][-+]?[0-2]?\d{1,2}"
    bare["point"] += rf"|{sign}\d+\.\d+{exponent}"
    bare["comma"] += rf"|{sign}\d+,\d+{exponent}"
    time = f"(?:T|,? +){CLOCK}"
    bare |= {
        "whole": rf"[{MINUS}]?(?:{numbers['whole']})|\+(?:0|[1-9]\d{{0,6}})",
        "power": rf"{sign}(?:[1-9]\d*{exponent}|(?i:inf|infinity))",
        "code": r"0\d+|[1-9]\d{18,}|\+\d{8,}",
        "boolean": "(?i:true|false)",
        "missing": f"(?i:{MISSING})",
        "blank": "",
        "zoned": rf"\d{{4}}-\d\d-\d\d{time}(?:Z| UTC|[-+]\d\d(?::?\d\d)?)",
    }
    for name, day in (("iso", YEAR_FIRST_DAY), ("local", LOCAL_DAY), ("named", NAMED_DAY)):
        bare[f"{name}_day"] = day
        bare[f"{name}_time"] = f"(?:{day}){time}(?:{SPACE}?(?i:[ap]m))?"
    unit = rf"(?:{SPACE}?(?:{CURRENCY}|%|°?[A-Za-zµ/²³]{{1,12}}))?"
    loose_sign = f"(?:[+{MINUS}]{SPACE}*)?"
    dressed = {}
    for name, pattern in numbers.items():
        amount = f"(?:{CURRENCY}{SPACE}*)?{loose_sign}(?:{pattern}){unit}"
        bracketed = rf"(?:{CURRENCY}{SPACE}*)?\({SPACE}?{amount}{SPACE}?\)(?:{SPACE}?{CURRENCY})?"
        trailing = f"{amount}{SPACE}?[{MINUS}](?:{SPACE}?{CURRENCY})?"
        dressed[name] = f"{loose_sign}{amount}|{bracketed}|{trailing}"
    return bare, dressed


_BARE, _DRESSED = _patterns()


@dataclass
class Profile:
    """One column's cells, by shape.

    Attributes:
        days: Its distinct dates whose order of day and month is open.
        notations: An example of each that it has: "parentheses", "minus in parentheses", "trailing minus".
    """

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    units: Counter[str] = field(default_factory=Counter)
    days: set[str] = field(default_factory=set)
    notations: dict[str, str] = field(default_factory=dict)

    @property
    def shapes(self) -> set[str]:
        """The shapes of the cells that hold a value."""
        return set(self.counts) - {"missing", "blank"}

    @property
    def values(self) -> int:
        """The number of cells that hold a value."""
        return sum(self.counts[shape] for shape in self.shapes)


def matches(cell: str, shape: str) -> str:
    """The SQL condition that `cell` has that shape."""
    return _matches(cell, _BARE[shape])


def _matches(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {literal(f'{SPACE}*(?:{pattern}){SPACE}*')})"


def profile(db: DuckDBPyConnection, width: int, forced: set[int]) -> list[Profile]:
    """Profile the view `cells`. Only a column that starts as mostly text is not read to its end."""
    head = f"(FROM cells LIMIT {_SAMPLE_ROWS})"
    profiles = count_shapes(db, head, {index: f"c{index}" for index in range(width)})
    if not db.execute(f"SELECT 1 FROM cells LIMIT 1 OFFSET {_SAMPLE_ROWS}").fetchall():
        return [profiles[index] for index in range(width)]
    cells, usual = {}, {}
    for index in range(width):
        sampled, cell = profiles[index], f"c{index}"
        if 2 * sampled.counts["text"] <= sampled.values or index in forced:
            shape = max(sampled.counts, key=sampled.counts.__getitem__, default="text")
            if shape in _BARE and not sampled.days and not sampled.units:
                # One match settles most cells, which then skip the whole list of shapes.
                usual[index] = shape, sampled.examples[shape]
                cell = f"CASE WHEN {matches(cell, shape)} THEN chr(0) ELSE {cell} END"
            cells[index] = cell
    for index, whole in (count_shapes(db, "cells", cells) if cells else {}).items():
        if index in usual:
            shape, example = usual[index]
            whole.examples[shape] = example
            whole.examples.pop("usual", None)
            whole.counts[shape] += whole.counts.pop("usual", 0)
        profiles[index] = whole
    return [profiles[index] for index in range(width)]


def count_shapes(db: DuckDBPyConnection, relation: str, cells: dict[int, str]) -> dict[int, Profile]:
    """Profile these columns of `relation`. Each is given by its index and the SQL for its cells."""
    tests = [f"WHEN {matches('v', name)} THEN '{name}'" for name in _BARE]
    tests += [f"WHEN {_matches('v', pattern)} THEN '+{name}'" for name, pattern in _DRESSED.items()]
    not_unit = literal(rf"{DIGIT}|{SPACE}|[.,()+'\x{{2019}}\x{{ff0e}}{MINUS}]")
    values = ", ".join(cells.values())
    found = db.execute(f"""
        SELECT col, shape, CASE
            WHEN shape[1] = '+' THEN regexp_replace(v, {not_unit}, '', 'g')
            WHEN starts_with(shape, 'local') THEN regexp_extract(v, {literal(LOCAL_DAY)})
        END AS detail, CASE
            WHEN shape[1] <> '+' THEN NULL
            WHEN regexp_matches(v, '[(].*[{MINUS}]') THEN 'minus in parentheses'
            WHEN contains(v, '(') THEN 'parentheses'
            WHEN regexp_matches(v, '{DIGIT}.*[{MINUS}]') THEN 'trailing minus'
        END AS notation, count(*), min(v)
        FROM (
            SELECT col, v, CASE WHEN v = chr(0) THEN 'usual' {" ".join(tests)} ELSE 'text' END AS shape
            FROM (SELECT unnest({list(cells)}) AS col, unnest([{values}]) AS v FROM {relation})
            WHERE v IS NOT NULL
        ) GROUP BY ALL ORDER BY ALL
    """).fetchall()
    profiles: dict[int, Profile] = defaultdict(Profile)
    for index, label, detail, notation, count, example in found:
        column, shape = profiles[index], label.removeprefix("+")
        column.counts[shape] += count
        column.examples.setdefault(shape, example)
        if notation:
            column.notations.setdefault(notation, example.strip())
        if shape != label:
            column.units[detail] += count
            column.examples.setdefault(f"+{detail}", example)
        elif detail:
            column.days.add(detail)
    return profiles
