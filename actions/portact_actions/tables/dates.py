"""Dates as people write them, and the order of day and month where the file settles it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from portact_actions.sql.schema import literal
from portact_actions.tables.reading import Reading, Unreadable
from portact_actions.tables.shapes import CLOCK, LOCAL_DAY, NAMED_DAY, YEAR_FIRST_DAY, Profile, matches

DATE_SHAPES = {"zoned", *(f"{day}_{part}" for day in ("iso", "local", "named") for part in ("day", "time"))}

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_NAMED = ["%d %b %y", "%d %b %Y", "%b %d %Y", "%d %B %y", "%d %B %Y", "%B %d %Y"]
_TIME_RANGE = re.compile(r".* (?P<start>\d\d?:\d\d) ?-(?P<end>\d\d?:\d\d)")
_BIRTH = re.compile(r"birth|born|\bdob\b|geb(?:urt|oorte)|naissance|nacimiento|nasci", re.IGNORECASE)
_SHORT_YEAR = re.compile(r"\d\d?[-/. ]\w+[-/. ](\d\d)")


@dataclass(frozen=True)
class Orders:
    """The caller's order of day and month, and the one that the rest of the file suggests."""

    given: str | None
    likely: str | None


def proven_order(profiles: Iterable[Profile]) -> str | None:
    """The order of day and month on which the unambiguous columns agree, or `None`."""
    fitting = [fitting_orders(p.days, ("dmy", "mdy")) for p in profiles if p.days and p.shapes <= DATE_SHAPES]
    orders = {order for fits in fitting if len(fits) == 1 for order in fits}
    return orders.pop() if len(orders) == 1 else None


def read_dates(cell: str, profile: Profile, orders: Orders, forced: str | None) -> Reading:
    """How to convert a column of written dates. Raises `Unreadable` if that is not safe."""
    timed = sorted(shape for shape in profile.shapes if not shape.endswith("_day"))
    if timed and forced == "date":
        raise Unreadable(profile.examples[timed[0]], "has a time of day", "Ask for 'timestamp'.")
    kind = "TIMESTAMP" if timed or forced == "timestamp" else "DATE"
    order, warning = _choose_order(profile, orders) if profile.days else ("", "")
    sql = _day(cell, profile, order) + (f" + {_time(cell)}" if timed else "")
    if profile.counts["iso_day"] or profile.counts["iso_time"]:
        # The cast is far quicker, but it would also take 01-02-13, for the year 1.
        is_iso = f"regexp_matches({cell}, '^\\d{{4}}-[^apAP]*$')"
        sql = f"CASE WHEN {is_iso} THEN coalesce(TRY_CAST({cell} AS {kind}), {sql}) ELSE {sql} END"
    if profile.counts["zoned"]:
        sql = f"CASE WHEN {matches(cell, 'zoned')} THEN trim({cell})::TIMESTAMPTZ::TIMESTAMP ELSE {sql} END"
    return Reading(kind, f"({sql})::{kind}", "in UTC" if profile.counts["zoned"] else "", warning)


def time_range(sample: Iterable[str | None]) -> str | None:
    """A cell such as `2024-01-31 10:00-11:00`, if the ends of the cells are later times and not offsets."""
    found = [match for text in sample if text and (match := _TIME_RANGE.fullmatch(text.strip()))]
    later = [match for match in found if match["end"].zfill(5) > match["start"].zfill(5)]
    return later[0][0] if 2 * len(later) > len(found) else None


def has_future_birth(name: str, sample: Iterable[str | None]) -> bool:
    """Whether these are dates of birth, and a year of two digits would be read as one still to come."""
    if not _BIRTH.search(name):
        return False
    years = (_SHORT_YEAR.fullmatch(text.strip()) for text in sample if text)
    return any(year and date.today().year % 100 < int(year[1]) < 69 for year in years)


def read_serials(cell: str, forced: str) -> Reading:
    """How to convert a spreadsheet's day counts, or digits such as 20240131, to dates."""
    seconds = f"round(replace({cell}, ',', '.')::DOUBLE * 86400)::BIGINT"
    sql = (
        f"CASE WHEN length(trim({cell})) = 8 AND NOT regexp_matches({cell}, '[.,]') "
        f"THEN strptime(trim({cell}), '%Y%m%d') ELSE TIMESTAMP '1899-12-30' + to_seconds({seconds}) END"
    )
    return Reading(forced.upper(), f"({sql})::{forced.upper()}")


def _parse(text: str, order: str) -> date | None:
    parts = dict(zip(order, re.split(r"[-/.]", text), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900
    with suppress(ValueError):
        return date(year, int(parts["m"]), int(parts["d"])) if len(parts["y"]) > 1 else None
    return None


def fitting_orders(days: set[str], orders: Iterable[str]) -> dict[str, list[date]]:
    """The dates that `days` are, in each of the `orders` in which all are valid."""
    readings = {order: [day for text in days if (day := _parse(text, order))] for order in orders}
    return {order: dates for order, dates in readings.items() if len(dates) == len(days)}


def _choose_order(profile: Profile, orders: Orders) -> tuple[str, str]:
    candidates = [orders.given] if orders.given else list(ORDERS)
    fits = fitting_orders(profile.days, candidates)
    if not fits:
        misfits = {o: sorted(text for text in profile.days if not _parse(text, o)) for o in candidates}
        nearest = min(misfits, key=lambda order: len(misfits[order]))
        raise Unreadable(misfits[nearest][0], f"is no date when read {ORDERS[nearest]}", "Correct it.")
    order = next(iter(fits))
    if all(dates == fits[order] for dates in fits.values()):
        return order, ""
    example = min(text for text in profile.days if len({_parse(text, o) for o in fits}) > 1)
    remedy = f"Pass {' or '.join(f'date_order={o!r}' for o in fits)}."
    if "dmy" in fits and "mdy" in fits and fits["dmy"] != fits["mdy"]:
        guess = _monthly(fits) or orders.likely or ("dmy" if "." in example else None)
        if guess is None:
            raise Unreadable(example, "could be day first or month first", remedy)
        order = guess
    return order, f"{example!r} was read {ORDERS[order]}, as {_parse(example, order)}, on a guess. {remedy}"


def _monthly(fits: dict[str, list[date]]) -> str | None:
    """The first of each month is a common series. The first days of each January are not."""
    for order in ("dmy", "mdy"):
        if all(day.day == 1 for day in fits[order]) and len({day.year for day in fits[order]}) > 1:
            return order
    return None


def _day(cell: str, profile: Profile, order: str) -> str:
    # %y comes first, as %Y would read 13 as the year 13.
    local = [" ".join(f"%{part}" for part in order).replace("y", year) for year in "yY"]
    styles = {
        "iso": (YEAR_FIRST_DAY, ["%Y %m %d"]),
        "local": (LOCAL_DAY, local),
        "named": (NAMED_DAY, _NAMED),
    }
    cases = []
    for style, (pattern, formats) in styles.items():
        if style == "iso" or profile.counts[f"{style}_day"] or profile.counts[f"{style}_time"]:
            start = literal(f"^(?:{pattern})")
            text = f"regexp_replace(regexp_extract(trim({cell}), {start}), '[-/., ]+', ' ', 'g')"
            text = f"regexp_replace({text}, '(?i)sept ', 'sep ')" if style == "named" else text
            cases.append(f"WHEN regexp_matches(trim({cell}), {start}) THEN strptime({text}, {formats})")
    return f"CASE {' '.join(cases)} END"


def _time(cell: str) -> str:
    clock = f"coalesce(nullif(regexp_extract({cell}, {literal(CLOCK)}), ''), '0:00')"
    hour = f"split_part({clock}, ':', 1)::INTEGER"
    shift = (
        f"CASE WHEN regexp_matches({cell}, '(?i)\\d\\W?pm') AND {hour} < 12 THEN 12 "
        f"WHEN regexp_matches({cell}, '(?i)\\d\\W?am') AND {hour} = 12 THEN -12 ELSE 0 END"
    )
    return f"to_microseconds(epoch_us({clock}::TIME)) + to_hours({shift})"
