"""Rows that add up the rows next to them, or all other rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean
from typing import Any

from portact_actions.sql.schema import literal, quote
from portact_actions.tables.figures import LARGE_TABLE, SAMPLE_ROWS, TOLERANCE, Figures, Totals
from portact_actions.tables.sums import find_sums, in_steps, is_pattern, is_precise, shared_sums
from portact_actions.tables.total_labels import IN_LABEL

_SPREADSHEET_ROWS = 1_048_576
_FAR_ABOVE_AVERAGE = 20
_SHORT_TABLE = 500


def find_subtotals(figures: Figures) -> Iterator[Totals]:
    """Rows that add up the rows just above them, or just below."""
    label = f"concat_ws(' ', {', '.join(map(quote, figures.texts[:3])) or 'NULL'})"
    columns = ", ".join(["rowid", label, *map(quote, figures.measures)])
    rows = figures.select(columns, f"LIMIT {SAMPLE_ROWS}")
    for index, name in enumerate(figures.measures, 2):
        found = _in_sequence(rows, index)
        if found and len(rows) == SAMPLE_ROWS and figures.size <= LARGE_TABLE:
            found = _in_sequence(figures.select(columns), index) or found
        if figures.size <= _SPREADSHEET_ROWS:
            found = sorted({*found, *_by_mark(figures, quote(name), found)})
        if found:
            yield figures.rows(found, name)
            return
    if len(rows) <= _SHORT_TABLE and (found := _in_two_columns(rows)):
        yield figures.rows(found, figures.measures[0])


def _in_two_columns(rows: list[Any]) -> list[int]:
    """Subtotals whose numbers are too small to trust in one column, and that another column confirms."""
    best: list[int] = []
    for ordered in (rows, rows[::-1]):
        columns = [in_steps(column) for column in list(zip(*ordered, strict=True))[2:6]]
        for first, second in combinations(columns, 2):
            best = max(best, sorted(ordered[row][0] for row in shared_sums(first, second)), key=len)
    return best


def _in_sequence(rows: list[Any], index: int) -> list[int]:
    """The ids of the subtotals in column `index`. Each row starts with its id and its label."""
    best: list[int] = []
    for ordered in (rows, rows[::-1]):
        values = in_steps([row[index] for row in ordered])
        sums = find_sums(values)
        if not is_pattern(values, sums):
            sums = [s for s in sums if IN_LABEL.search(ordered[s.row][1]) or is_precise(values, s)]
        best = max(best, sorted(ordered[found.row][0] for found in sums), key=len)
    return best


def _by_mark(figures: Figures, measure: str, found: list[int]) -> list[int]:
    """Subtotals of very long groups, and of a single row. They look like those `found`, or the largest."""
    marks = []
    if not found and figures.size > 2 * _FAR_ABOVE_AVERAGE:
        [(average, largest)] = figures.select(f"avg(abs({measure})), max(abs({measure}))")
        if average and _FAR_ABOVE_AVERAGE * average < largest < math.inf:
            marks.append(f"abs({measure}) > {_FAR_ABOVE_AVERAGE * average!r}")
            largest = figures.select("rowid", f"AND {marks[0]} ORDER BY abs({measure}) DESC LIMIT 4")
            found = [row for (row,) in largest]
    if found:
        marks += _shared_marks(figures, found)
    if figures.size > SAMPLE_ROWS:
        marks = [mark for mark in marks if _repeats_the_rest(figures, measure, mark)]
    sums = (_marked_sums(figures, measure, mark, is_below) for mark in marks for is_below in (True, False))
    return max(sums, key=len, default=[])


def _repeats_the_rest(figures: Figures, measure: str, mark: str) -> bool:
    """A quick test that the marked rows add up to the others. A grand total may double either side."""
    [(own, rest)] = figures.select(
        f"sum({measure}) FILTER ({mark}), sum({measure}) FILTER (({mark}) IS NOT TRUE)"
    )
    return bool(own and rest) and any(math.isclose(own / rest, ratio, rel_tol=0.05) for ratio in (0.5, 1, 2))


def _shared_marks(figures: Figures, rows: list[int]) -> Iterator[str]:
    """SQL conditions for what most of these rows share and others lack: a word, or an empty cell."""
    for name in figures.texts[:3]:
        labels = figures.select(quote(name), f"AND rowid IN (SELECT unnest({rows[:100]}))")
        words = Counter(word for (text,) in labels for word in _words(text))
        for word, count in words.most_common(2):
            share = fmean(word in _words(text) for text in figures.sample[name])
            if share > 0.6 or 2 * count < len(labels):
                continue
            if word:
                yield f"list_contains(string_split({quote(name)}, ' '), {literal(word)})"
            else:
                yield f"{quote(name)} IS NULL"


def _words(text: str | None) -> list[str]:
    return (text or "").split(" ")


def _marked_sums(figures: Figures, measure: str, mark: str, is_below: bool) -> list[int]:
    """The rows with `mark` that add up the rows since the last such row, if most of them do."""
    rows = figures.db.execute(f"""
        SELECT max(id) FILTER (marked), max(v) FILTER (marked), sum(v) FILTER (NOT marked), count(*) FROM (
            SELECT rowid AS id, {measure} AS v, ({mark}) IS TRUE AS marked,
                count_if(({mark}) IS TRUE) OVER (ORDER BY rowid {"DESC" if is_below else "ASC"}) AS block
            FROM t WHERE {figures.remaining} AND {measure} IS NOT NULL
        ) WHERE block > 0 GROUP BY block
    """).fetchall()
    sums = [row for row in rows if row[2] and math.isclose(row[1], row[2], rel_tol=TOLERANCE / 10)]
    if len(sums) < 2 or 2 * len(sums) <= len(rows) or all(size == 2 for *_, size in sums):
        return []
    return [row[0] for row in sums]


def find_grand_total(figures: Figures) -> Iterator[Totals]:
    """One row, in any place, that adds up all others."""
    for name in figures.measures:
        if (row := _grand_total(figures, quote(name))) is not None:
            yield figures.rows([row], name)
            return


def _grand_total(figures: Figures, measure: str) -> int | None:
    [(total, count, lowest, highest, first, last)] = figures.select(
        f"sum({measure}), count_if({measure} <> 0), min({measure}), max({measure}), min(rowid), max(rowid)"
    )
    if not total or count < 3 or not math.isfinite(total) or 3 * max(highest, -lowest) < abs(total):
        return None
    nearest = figures.select(
        f"rowid, abs(2 * {measure} - {total!r})", f"AND {measure} <> 0 ORDER BY 2 LIMIT 2"
    )
    [(row, error), (_, next_error)] = nearest
    is_at_an_end = row in (first, last)
    values = [value for (value,) in figures.select(measure, f"AND {measure} <> 0 LIMIT {SAMPLE_ROWS}")]
    steps = max(map(abs, in_steps(values)))
    # Rounding moves a sum by at most half a unit for each of its parts.
    allowed = min(TOLERANCE * abs(total), count) / 2 if abs(total) >= 20 else 0
    if lowest >= 0 and count > 3 and steps >= (60 if is_at_an_end else 600):
        step = max(values) / steps
        allowed = max(allowed, min(1.01 * step * max(1, math.sqrt(count) / 2), abs(total) / 100))
    if not allowed or not error <= allowed < next_error:
        return None
    if lowest < 0 and (not is_at_an_end or abs(total) < 10 * count):
        return None  # Gains and losses nearly cancel, so any one of them may equal the rest.
    if count < 20 and steps < (4 if is_at_an_end else 20):
        return None  # Small or round numbers add up by chance, as 10, 20 and 30 do.
    return int(row)
