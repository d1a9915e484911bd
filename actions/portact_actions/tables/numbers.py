"""Numbers as people write them: either decimal mark, thousands, units, and several kinds of minus."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from portact_actions.sql.schema import literal
from portact_actions.tables.reading import Reading, Unreadable
from portact_actions.tables.shapes import CURRENCY, MINUS, Profile

_PROOFS = {".": ("point", "point_whole"), ",": ("comma", "comma_whole")}
_OPEN = {".": "point_or_thousands", ",": "comma_or_thousands"}
NUMBER_SHAPES = {"whole", "power", *_OPEN.values(), *_PROOFS["."], *_PROOFS[","]}

# Other letters after a number are more often part of a code (12A, 4G) or a multiplier (5k).
_UNIT = re.compile(rf"{CURRENCY}|%|°[CF]|[km]?g|[kcm]?m[²³]?|lbs?|ha|m[lL]|[kMG]Wh?|km/h|ms|min|[KMGT]B")
_WIDE = "".join(map(chr, range(0xFF10, 0xFF1A))) + "\uff0e\uff0d\u2212\u2013"


@dataclass(frozen=True)
class Marks:
    """What a file says of its decimal mark, for columns such as 1,500 that do not tell by themselves.

    `given` is the caller's choice, `proven` the one that other columns agree on, and `usual` the one that
    goes with the format. `native` means that the format stores real numbers, written here with a point.
    """

    given: str | None
    proven: str | None
    usual: str | None
    native: bool


def proven_mark(profiles: Iterable[Profile]) -> str | None:
    """The decimal mark on which the unambiguous columns agree, or `None`."""
    marks = {mark for p in profiles if p.shapes <= NUMBER_SHAPES for mark in _proven(p)}
    return marks.pop() if len(marks) == 1 else None


def read_numbers(cell: str, profile: Profile, marks: Marks, forced: str | None, parentheses: str) -> Reading:
    """How to convert a column of written numbers. Raises `Unreadable` if that is not safe."""
    mark, warning = _choose_mark(profile, marks)
    fractions = [shape for shape in ("point", "comma", "power", _OPEN[mark]) if profile.counts[shape]]
    if fractions and forced == "integer":
        raise Unreadable(profile.examples[fractions[0]], "is not a whole number", "Ask for 'number'.")
    kind = "DOUBLE" if fractions or forced == "number" else "BIGINT"
    unit = _unit(profile, forced)
    notes = [f"in {unit}"] if unit else []
    if parentheses == "positive" and "parentheses" in profile.notations:
        notes.append(f"{profile.notations['parentheses']!r} is read as positive")
    elif "" in profile.units:
        notes.append(f"{profile.examples['+'].strip()!r} is read as a signed number")
    return Reading(kind, _sql(cell, mark, kind, parentheses), "; ".join(notes), warning)


def _proven(profile: Profile) -> dict[str, str]:
    return {
        mark: profile.examples[s] for mark, shapes in _PROOFS.items() for s in shapes if profile.counts[s]
    }


def _choose_mark(profile: Profile, marks: Marks) -> tuple[str, str]:
    proven = _proven(profile)
    if len(proven) == 2:
        problem = f"has a decimal comma, but {proven['.']!r} has a point"
        raise Unreadable(proven[","], problem, "Write them one way in the file.")
    if marks.given and set(proven) - {marks.given}:
        [example] = proven.values()
        raise Unreadable(example, f"does not fit decimal={marks.given!r}", "Leave that option out.")
    if settled := marks.given or next(iter(proven), None):
        if marks.native and settled == "," and not marks.given and profile.counts[_OPEN["."]]:
            raise Unreadable(proven[","], "is text among real numbers", "Type it again as a number.")
        return settled, ""
    written = [mark for mark, shape in _OPEN.items() if profile.counts[shape]]
    if not written:
        return ".", ""
    example = profile.examples[_OPEN[written[-1]]]
    remedy = "Pass decimal='.' or decimal=',' to name the decimal mark."
    mark = marks.proven or marks.usual
    if written == ["."] and marks.usual == "." and marks.proven != ",":
        return ".", ""
    if written == ["."] and (marks.native or mark is None):
        mark = "."
    if mark is None or (not marks.proven and mark == "," and "." in written):
        raise Unreadable(example, "could hold a decimal mark or a thousands mark", remedy)
    meaning = "a decimal mark" if mark == written[-1] else "a thousands mark"
    return mark, f"{example!r} was read as having {meaning}, but could have the other. {remedy}"


def _unit(profile: Profile, forced: str | None) -> str:
    units = [unit for unit, _ in profile.units.most_common() if unit]
    if not units:
        return ""
    example, remedy = profile.examples[f"+{units[-1]}"], "Give the column one unit in the file."
    if len(units) > 1:
        raise Unreadable(example, f"is in {units[-1]}, but other values are in {units[0]}", remedy)
    if profile.units[units[0]] < profile.values and not re.fullmatch(CURRENCY, units[0]):
        raise Unreadable(example, "is not a bare number as others are", remedy)
    if not forced and not _UNIT.fullmatch(units[0]):
        raise Unreadable(example, "could be a code or an amount", "Pass 'number' for it in types=.")
    return units[0]


def looks_like_codes(profile: Profile) -> bool:
    """Whether the values are codes such as 12A, 12B and 3rd, which are text and need no warning."""
    lettered = sum(count for unit, count in profile.units.items() if unit and not _UNIT.fullmatch(unit))
    return len(profile.units) > 1 and 2 * lettered > profile.values


def _sql(cell: str, mark: str, kind: str, parentheses: str) -> str:
    """Three attempts, each slower than the last and made only for the cells that are left."""
    plain = f"replace({cell}, ',', '')" if mark == "." else f"replace(replace({cell}, '.', ''), ',', '.')"
    narrow = f"trim(translate({plain}, '{_WIDE}', '0123456789.---'))"
    digits = f"regexp_replace({narrow}, '[^0-9.]', '', 'g')"
    negative = f"[({MINUS}]" if parentheses == "negative" else f"[{MINUS}]"
    sign = f"CASE WHEN regexp_matches({cell}, {literal(negative)}) THEN -1 ELSE 1 END"
    rest = f"coalesce(TRY_CAST({narrow} AS {kind}), {sign} * {digits}::{kind})"
    # Outside a CASE, DuckDB would compute the repeated `narrow` ahead, for every cell.
    return f"CASE WHEN TRY_CAST({plain} AS {kind}) IS NOT NULL THEN {plain}::{kind} ELSE {rest} END"
