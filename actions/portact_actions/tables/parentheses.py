"""Numbers such as (12.5), which are negative in accounts, and unreliable in official statistics."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from portact_actions.sql.schema import quote
from portact_actions.tables.figures import SAMPLE_ROWS
from portact_actions.tables.report import LoadReport, listed
from portact_actions.tables.shapes import CURRENCY, Profile

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_COLUMNS = 20
_HALF_A_CENT = 0.005


def proven_sign(profiles: Collection[Profile]) -> str | None:
    """The sign of numbers in parentheses, if the way that the file writes numbers shows it.

    A plain minus elsewhere shows nothing: statistics have them, and so do accounts that were edited by hand.
    """
    signs = set()
    for profile in profiles:
        has_currency = any(re.fullmatch(CURRENCY, unit) for unit in profile.units)
        if "minus in parentheses" in profile.notations:
            signs.add("positive")
        if "parentheses" in profile.notations and (has_currency or "trailing minus" in profile.notations):
            signs.add("negative")
    return signs.pop() if len(signs) == 1 else None


def report_parentheses(db: DuckDBPyConnection, numbers: Mapping[str, Profile], report: LoadReport) -> None:
    """Warn that parentheses were read as a minus, unless a sum or a running balance in `t` confirms it.

    Args:
        numbers: The profile of each column of numbers.
    """
    doubtful = [name for name, profile in numbers.items() if "parentheses" in profile.notations]
    if not doubtful:
        return
    rows = db.execute(f"SELECT {', '.join(map(quote, numbers))} FROM t LIMIT {SAMPLE_ROWS}").fetchall()
    sample = dict(zip(numbers, zip(*rows, strict=True), strict=True))
    balances = list(sample.values())[-_MOST_COLUMNS:]
    for name in doubtful[:_MOST_COLUMNS]:
        for step in (1, -1):
            amounts = sample[name][::step]
            if _ends_in_sum(amounts) or any(_moves_by(amounts, balance[::step]) for balance in balances):
                return
    report.warnings.append(
        f"In {listed(doubtful)}, numbers such as {numbers[doubtful[0]].notations['parentheses']!r} were read "
        "as negative, as in accounts, but statistics mark an unreliable value so. "
        "Pass parentheses='negative' to confirm, or parentheses='positive'."
    )


def _ends_in_sum(amounts: Sequence[Any]) -> bool:
    """Whether the last amount adds up the others. It takes both signs to show which is meant."""
    parts = [amount for amount in amounts[:-1] if amount]
    if not amounts[-1] or not parts or not min(parts) < 0 < max(parts):
        return False
    return bool(abs(sum(parts) - amounts[-1]) < _HALF_A_CENT)


def _moves_by(amounts: Sequence[Any], balances: Sequence[Any]) -> bool:
    """Whether the balance always changes by the amount, and falls at least once."""
    moves = [
        (amount, after - before)
        for amount, (before, after) in zip(amounts[1:], pairwise(balances), strict=True)
        if amount and before is not None and after is not None
    ]
    if len(moves) < 2 or all(amount > 0 for amount, _ in moves):
        return False
    return all(abs(amount - change) < _HALF_A_CENT for amount, change in moves)
