"""The order of months and weekdays that are written as names, in English or French."""

from __future__ import annotations

from collections.abc import Sequence

_CYCLES = (
    "january february march april may june july august september october november december",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
    "monday tuesday wednesday thursday friday saturday sunday",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
)


def calendar_ranks(names: Sequence[str]) -> list[int] | None:
    """The calendar position of each month or weekday. `None` for other names, or if already in order.

    `names` are distinct, in lower case and without accents. A fiscal year from April is in order.
    """
    for cycle in map(str.split, _CYCLES):
        found = [
            [n for n, full in enumerate(cycle) if len(name) > 2 and full.startswith(name)] for name in names
        ]
        if names and all(len(places) == 1 for places in found):
            ranks = [rank for [rank] in found]
            falls = sum(a > b for a, b in zip(ranks, ranks[1:] + ranks[:1], strict=True))
            return ranks if falls > 1 else None
    return None
