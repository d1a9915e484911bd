"""Rarer ways to write numbers and dates, rewritten as the usual ways before a column gets its type.

Only a column whose first cells call for it is rewritten, so other columns load no slower.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from portact_actions.sql.schema import literal
from portact_actions.tables.grid import look
from portact_actions.tables.shapes import MISSING, Profile


class Spelling(NamedTuple):
    """A rewriting of one column.

    Attributes:
        kind: "flags", "debits" or "dates".
        sql: Gives the rewritten cell.
        example: A cell that needs it.
        offset: For dates with a time zone, SQL for the minutes by which a cell is ahead of UTC.
    """

    kind: str
    sql: str
    example: str
    offset: str = ""


# These patterns are read by both Python and DuckDB.
_FLAG = (
    r" +(?:[bcdefnprsuz]{1,3}|i|[EPR]|\d\)|\(\d\))"
    r"| *(?:\([A-Za-z]{1,2}\)|\[[A-Za-z0-9 ]{1,8}\]|[*†‡¹²³⁴⁽⁾ᵖᵉʳ]{1,3})"
)
_JOINED_FLAG = r"([.,]\d+)[EFer]"  # After a whole number, such a letter is more often part of a code.
_FLAGGED = re.compile(rf"(?:[-+\u2212]?\d[\d.,\s]*%?|:|\.\.)({_FLAG})|\[[a-z]\]|-?[\d.,]*{_JOINED_FLAG}")
_BARE_NUMBER = re.compile(r"[-+\u2212]?[\d.,\s]+%?")
_AMOUNT_AND_WORD = re.compile(r"(?:\D{1,5}\s)?-?\d[\d.,\s]*[.,]\d\d(?:\s\D{1,6})?")
_DEBIT, _CREDIT = r" ?\(?(?i:DR|DB|D|S)\.?\)?", r" ?\(?(?i:CR|C|H)\.?\)?"
_DEBITED = re.compile(rf".{{0,4}}\d[\d.,\s]*(?:[.,]\d\d{_DEBIT}| ?\(?(?i:DR)\.?\)?)|DR [\d.,\s]+[.,]\d\d")
_CREDITED = re.compile(rf".{{0,4}}\d[\d.,\s]*[.,]\d\d{_CREDIT}")
_BOUNDED = re.compile(r"[<>≤≥~]=? ?\d[\d.,]*")
_MARK = re.compile(
    r".{1,4}|missing|unknown|suppressed|confidential|withheld|no data|not (?:available|applicable)",
    re.IGNORECASE,
)
_MOST_MARKS = 3
_MISSING = re.compile(f"|{MISSING}", re.IGNORECASE)

# English, French, German, Spanish, Italian, Portuguese and Dutch, in full or cut short.
_MONTHS = {
    "jan": "jan(?:uary?|uari|v|vier|eiro)?|jän(?:ner)?|ene(?:ro)?|gen(?:naio)?",
    "feb": "feb(?:ruary?|ruari|rero|braio)?|f[eé]v(?:r|rier|ereiro)?",
    "mar": "mar(?:ch|s|zo|ço)?|märz?|mrz|maart|mrt",
    "apr": "apr(?:il|ile)?|a[vb]r(?:il)?",
    "may": "mayo?|maio?|mag(?:gio)?|mei",
    "jun": "jun(?:e|i|io|ho)?|juin|giu(?:gno)?",
    "jul": "jul(?:y|i|io|ho)?|juil(?:l|let)?|lug(?:lio)?",
    "aug": "aug(?:ust|ustus)?|ao[uû]t|ago(?:sto)?",
    "sep": "sep(?:t|tember|tembre|tiembre)?|set(?:tembre|embro)?",
    "oct": "o[ck]t(?:ober|obre|ubre)?|ott(?:obre)?|out(?:ubro)?",
    "nov": "nov(?:ember|embre|iembre|embro)?",
    "dec": "d[eé]c(?:ember|embre)?|dez(?:ember|embro)?|dic(?:i?embre)?",
}
_ENGLISH_MONTH = re.compile(
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b",
    re.IGNORECASE,
)
# CST, IST and BST are left out: each names several zones.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"mez": 1, "mesz": 2, "msk": 3, "hkt": 8, "sgt": 8, "kst": 9, "aest": 10, "aedt": 11}
_ZONES |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONE = (
    rf"(?i)(:\d\d(?:[.,]\d+)?(?: ?[ap]\.?m\.?)?) ?"
    rf"(?:(?:utc|gmt)? ?([-+])(\d\d?):?(\d\d)?|({'|'.join(_ZONES)}))"
    r"(?: \(.*\)|\[.*\]| utc)?$"
)
_WORD, _YEAR = r"[^\W\d_]{3,12}", r"(?:19|20)\d\d"
_LIKE_A_DATE = re.compile(
    rf"(?:[^\W\d_]{{2,10}}\.?,? )?(?:{_YEAR}[-/.年년] ?(?:\d\d?|{_WORD})[-/.月월] ?\d\d?[.日일]?"
    rf"|\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}\.?|\d\d[-/.]\d\d[-/.]\d\d(?= )"
    rf"|\d\d?[a-z]{{0,2}}[-/. ]*(?:de |of )?{_WORD}[-/., ]*(?:de )?{_YEAR}"
    rf"|\d\d?[-/]{_WORD}\.?[-/]\d\d|{_WORD}\.?[-/ ]\d\d?[a-z]{{0,2}}[-/, ]+{_YEAR})"
    r"(?: ?г\.)?(?:\D{1,6}\d\d?[:.h]\d\d.{0,60})?"  # noqa: RUF001
    rf"|{_YEAR}\d{{4}}T\d{{6}}Z?|{_WORD} {_WORD} \d\d? \d\d:\d\d:\d\d(?: \S{{3,6}})? {_YEAR}"
)
# These come before the zone is read: 20240131T101500Z, and Mon Jan 15 10:30:00 UTC 2024.
_ORDER_STEPS = [
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^([A-Za-z]+ [A-Za-z]+) +(\d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$", r"\1 \2 \4 \3"),
]
_DATE_STEPS = [
    (r"[\s\x{a0}\x{202f}]+", " "),
    (r"(\d)t(\d)", r"\1 \2"),
    (r"^\pL+\.?,? (\d\d?\D+\pL.*\d{4}|\pL{3}|\d+[-/.]\d)", r"\1"),  # The day of the week.
    (r"(\d)(?:st|nd|rd|th|er)\b", r"\1"),
    (r" (?:de|of|at|à|um|-) | uhr$", " "),
    (r"([ap])\. ?m\.", r"\1m"),
    (r" ?г\.", ""),  # noqa: RUF001
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r" (\d\d?)[h.](\d\d)$", r" \1:\2"),
    (r" (\d\d?)\.(\d\d)\.(\d\d)$", r" \1:\2:\3"),
    (r"^(\d{4})[.年년] ?(\d\d?)[.月월] ?(\d\d?)[.日일]?", r"\1-\2-\3"),
    (r"^(\d\d?)\. ?(\d\d?)\. ?(\d{4})\.?", r"\1.\2.\3"),
]
_MONTH_STEPS = [
    *((rf"(^|\PL)(?:{names})\.?(\PL)", rf"\1{month}\2") for month, names in _MONTHS.items()),
    (r"^(\d{4})[-/. ]+(\pL{3})[-/. ]+(\d\d?)", r"\3 \2 \1"),
    (r"^(\d\d?)[-/. ]*(\pL{3})[-/., ]*(\d{4}|\d\d)[: ]?", r"\1 \2 \3 "),
    (r"^(\pL{3})[-/ ](\d\d?)[-/, ]+(\d{4})", r"\1 \2 \3"),
    (" ,", ","),
]


def find_spelling(cell: str, sample: Iterable[str | None], profile: Profile) -> Spelling | None:
    """The rewriting that a column seems to need, from its first cells and the examples of its profile."""
    if not profile.shapes & {"text", "named_day", "named_time"} and not profile.units:
        return None
    cells = dict.fromkeys(text.strip() for text in (*sample, *profile.examples.values()) if text)
    values = [text for text in cells if not _MISSING.fullmatch(text)]
    flags, debits = _flags(cell, values), _debits(cell, values)
    # `12.50 d` and `12.50 (Dr)` could be either.
    if debits and (not flags or "dr" in debits.example.lower() or any(map(_CREDITED.fullmatch, values))):
        return debits
    return flags or _dates(cell, values, profile)


def is_one_letter_throughout(sample: Iterable[str | None]) -> bool:
    """Whether all numbers have the same letters after them, which may be a unit, as in `12 s`."""
    values = [text.strip() for text in sample if text and not _MISSING.fullmatch(text.strip())]
    endings = {text.rpartition(" ")[2] for text in values}
    return len(endings) == 1 and endings.pop().isalpha()


def may_precede_numbers(sample: Iterable[str | None]) -> bool:
    """Whether the first cells of a column hold little but marks, such as `x`, that may mean "missing"."""
    values = {text.strip() for text in set(sample) if text and not _MISSING.fullmatch(text.strip())}
    return len(values) <= _MOST_MARKS + 1 and all(_MARK.fullmatch(v) or look(v) != "text" for v in values)


def unread_numbers(sample: Iterable[str | None]) -> str | None:
    """A cell that keeps a column of amounts as text: an unknown currency, or a frequent mark such as `<5`."""
    values = {text.strip() for text in sample if text and not _MISSING.fullmatch(text.strip())}
    others = sorted(text for text in values if not _BARE_NUMBER.fullmatch(text))
    if not others:
        return None
    marks = list(islice((text for text in others if look(text) == "text"), _MOST_MARKS + 1))
    if 0 < len(marks) <= _MOST_MARKS and len(values) - len(marks) > 1 and all(map(_MARK.fullmatch, marks)):
        return marks[0]
    are_bounds = len(others) < len(values) and all(map(_BOUNDED.fullmatch, others))
    return others[0] if are_bounds or all(map(_AMOUNT_AND_WORD.fullmatch, others)) else None


def _flags(cell: str, values: list[str]) -> Spelling | None:
    flagged = [text for text in values if _FLAGGED.fullmatch(text)]
    if not flagged or not all(_FLAGGED.fullmatch(text) or _BARE_NUMBER.fullmatch(text) for text in values):
        return None
    steps = [(f"(?:{_FLAG})$", ""), (f"{_JOINED_FLAG}$", r"\1")]
    return Spelling("flags", _replaced(f"trim({cell})", steps), flagged[0])


def _debits(cell: str, values: list[str]) -> Spelling | None:
    example = next((text for text in values if _DEBITED.fullmatch(text)), None)
    steps = [(rf"^(.*\d){_DEBIT}$", r"-\1"), ("^DR ", "-"), ("^CR ", "")]
    # A card's statement marks only its credits. With a small r, Cr is the Indian crore.
    if example is None and any(text.endswith("CR") and _CREDITED.fullmatch(text) for text in values):
        example = next((text for text in values if re.fullmatch(r"[$£€]?\d[\d.,\s]*", text)), None)
        steps = [(r"^([^-]*\d)$", r"-\1")]
    if example is None:
        return None
    steps.append((rf"(\d){_CREDIT}$", r"\1"))
    return Spelling("debits", _replaced(f"trim({cell})", steps), example)


def _dates(cell: str, values: list[str], profile: Profile) -> Spelling | None:
    if not values or not all(_LIKE_A_DATE.fullmatch(" ".join(text.split())) for text in values):
        return None
    if not profile.counts["text"] and all(map(_ENGLISH_MONTH.search, values)):
        return None
    for pattern, replacement in _ORDER_STEPS:
        if any(re.match(pattern, text) for text in values):
            cell = _replaced(f"trim({cell})", [(pattern, replacement)])
            values = [re.sub(pattern, replacement, text) for text in values]
    steps = [(_ZONE, r"\1"), *_DATE_STEPS]
    if any(re.search(_WORD, re.sub(_ZONE, "", text)) for text in values):
        steps += _MONTH_STEPS
    sql = f"trim({_replaced(f'lower(trim({cell}))', steps)})"
    has_zone = any(re.search(_ZONE, text) for text in values)
    return Spelling("dates", sql, profile.examples.get("text", values[0]), _offset(cell) if has_zone else "")


def _offset(cell: str) -> str:
    sign, hours, minutes, name = (f"regexp_extract(trim({cell}), {literal(_ZONE)}, {n})" for n in range(2, 6))
    named = " ".join(f"WHEN '{zone}' THEN {60 * ahead}" for zone, ahead in _ZONES.items())
    written = f"({sign} || '1')::INTEGER * (60 * ('0' || {hours})::INTEGER + ('0' || {minutes})::INTEGER)"
    return f"CASE lower({name}) {named} ELSE {written} END"


def _replaced(text: str, steps: Iterable[tuple[str, str]]) -> str:
    for pattern, replacement in steps:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)}, 'g')"
    return text
