"""Categories that add up other categories of their column, such as a country among its regions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from portact_actions.sql.schema import quote
from portact_actions.tables.figures import (
    LARGE_TABLE,
    MOST_LABELS,
    SAMPLE_ROWS,
    TOLERANCE,
    Figures,
    Label,
    Totals,
)
from portact_actions.tables.sums import sums_of_series

_MOST_NESTED = 24
_COMPARED_GROUPS = 12


def find_categories(figures: Figures) -> Iterator[Totals]:
    """Rows are compared within the groups that the other columns make, such as each year."""
    is_large = figures.size > LARGE_TABLE
    for label in figures.labels[:MOST_LABELS] + ([] if is_large else figures.codes):
        if is_large and not label.part and len(set(figures.sample[label.column])) > 200:
            continue
        measures = [quote(name) for name in figures.measures if name != label.column][:3]
        for measure in measures:
            if totals := _sum_of_all(figures, label, measure):
                yield totals
                break
        if measures and not is_large and (totals := _sums_of_some(figures, label, measures[-1])):
            yield totals


def _shares(figures: Figures, label: Label, measure: str, limit: int) -> list[Any]:
    """The largest categories, each with its number of values and its share of their sum."""
    return figures.select(
        f"{label.sql}, count({measure}), sum(abs({measure})) / sum(sum(abs({measure}))) OVER ()",
        f"GROUP BY 1 ORDER BY 3 DESC NULLS LAST LIMIT {limit}",
    )


def _sum_of_all(figures: Figures, label: Label, measure: str) -> Totals | None:
    shares = _shares(figures, label, measure, 3)
    if len(shares) < 3:
        return None
    value, count, share = shares[0]
    if count < 2 or not share or not 0.3 < share < 0.7:
        return None
    if figures.size > SAMPLE_ROWS and share < 1.2 * count / figures.size:
        return None  # It is large only by having many rows. This spares a long table the queries below.
    totals = label.totals([value])
    for grouping in figures.groupings(label, totals.condition, measure):
        [(groups, agreeing, largest)] = figures.db.execute(f"""
            SELECT count(*), count_if(abs(own - others) <= {TOLERANCE} * abs(own)), max(abs(own)) FROM (
                SELECT sum({measure}) FILTER ({totals.condition}) AS own,
                    sum({measure}) FILTER (({totals.condition}) IS NOT TRUE) AS others
                FROM t WHERE {figures.remaining} GROUP BY {grouping}
                HAVING count({measure}) FILTER ({totals.condition}) = 1 AND count_if({measure} <> 0) > 2
            )
        """).fetchall()
        if groups > 1 and agreeing >= max(2, groups / 3) and largest >= 10:
            return totals
    return None


def _sums_of_some(figures: Figures, label: Label, measure: str) -> Totals | None:
    """Categories that lie within each other, as the ages 15-64 do beside 15-24 and 25-64."""
    shares = _shares(figures, label, measure, _MOST_NESTED + 1)
    values, counts = [row[0] for row in shares], [row[1] for row in shares]
    if not 3 <= len(values) <= _MOST_NESTED or None in values or min(counts) < max(3, 0.8 * max(counts)):
        return None
    for grouping in figures.groupings(label, label.totals(values[:1]).condition, measure):
        groups = figures.select(
            f"list({label.sql}), list({measure})",
            f"AND {measure} >= 0 GROUP BY {grouping} HAVING count(*) = {len(values)} "
            f"AND count(DISTINCT {label.sql}) = count(*) "
            f"ORDER BY sum({measure}) DESC LIMIT {_COMPARED_GROUPS}",
        )
        series = [[numbers[labels.index(value)] for labels, numbers in groups] for value in values]
        if len(groups) > 2 and (found := sums_of_series(series)):
            return label.totals([values[index] for index in found])
    return None
