"""Finding the values in a column that are the sums of their neighbours."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

_SHUFFLED_VALUES = 10_000
_SIGNIFICANCE = 0.02
_MOST_SUBSETS = 2000


class Sum(NamedTuple):
    """A value that adds up the values next to it. `size` counts the rows of its block, itself included."""

    row: int
    parts: list[int]
    size: int


def in_steps(values: Sequence[float | None]) -> list[int]:
    """The values as whole multiples of their largest common step: 1, 3 and 0 for 0.5, 1.5 and `None`."""
    whole = [round(value * 10**4) if value and abs(value) < 1e18 else 0 for value in values]
    step = math.gcd(*whole) or 1
    return [value // step for value in whole]


def find_sums(values: Sequence[int]) -> list[Sum]:
    """Each value that is the sum of two or more just before it. Sums of such sums are found too."""
    found = []
    # A block that has been added up counts as one value from then on.
    blocks: list[Sum] = []
    running, starts = [0], {0: 0}
    for row, value in enumerate(values):
        if not value:
            continue
        block = Sum(row, [], 1)
        for total in _before_rounding(value):
            start = starts.get(running[-1] - total, len(blocks))
            if start <= len(blocks) - 2 and running[start] == running[-1] - total:
                parts = blocks[start:]
                block = Sum(row, [values[part.row] for part in parts], 1 + sum(part.size for part in parts))
                found.append(block)
                del blocks[start:], running[start + 1 :]
                break
        blocks.append(block)
        running.append(running[-1] + value)
        starts[running[-1]] = len(blocks)
    return found


def is_pattern(values: Sequence[int], sums: list[Sum]) -> bool:
    """Whether the sums are too many to be chance: the same values, shuffled, seldom give as many."""
    filled = [value for value in values if value]
    covered = _covered(sums)
    if len(sums) < 2 or 2 * covered < len(filled) or median(abs(values[s.row]) for s in sums) < 5:
        return False
    shuffler, trials = random.Random(0), max(20, min(300, _SHUFFLED_VALUES // len(filled)))
    as_good = 0
    for _ in range(trials):
        shuffler.shuffle(filled)
        by_chance = find_sums(filled)
        # In a long column chance gives many sums, so only clearly more of them is a pattern.
        margin = 3 * math.sqrt(len(by_chance)) if len(filled) > 30 else 0
        as_good += len(by_chance) + margin >= len(sums) and (margin > 0 or _covered(by_chance) >= covered)
        if as_good > _SIGNIFICANCE * trials:
            return False
    return True


def is_precise(values: Sequence[int], found: Sum) -> bool:
    """Whether one sum agrees in so many digits that chance would not give it in this many rows."""
    parts = found.parts
    if min(parts) < 0 or len(set(parts)) < len(parts):
        return False  # Refunds cancel payments, and two of one price make another.
    step = math.gcd(*parts)
    chances = len(values) * (1 if sum(parts) == values[found.row] else 5)
    roundness = math.gcd(step, 10**9)
    return min(parts) // step > 10 and median(parts) // roundness > 200 * chances


def shared_sums(first: Sequence[int], second: Sequence[int]) -> list[int]:
    """The rows that are sums of the same rows in two columns, in more digits than chance would give."""
    others = {(found.row, len(found.parts)): found for found in find_sums(second)}
    rows = []
    for found in find_sums(first):
        other = others.get((found.row, len(found.parts)))
        if other is None or min(found.parts + other.parts) < 0:
            continue
        # The second column is evidence only as far as it is no multiple of the first, as a tax is.
        ratio = second[found.row] / first[found.row]
        departure = max(abs(b - ratio * a) for a, b in zip(found.parts, other.parts, strict=True))
        if departure > max(1, ratio) and median(found.parts) * departure > 100 * len(first):
            rows.append(found.row)
    return rows


def sums_of_series(series: list[list[float]]) -> list[int]:
    """The places of the series that add up two or more later ones, at every point. The largest come first."""
    length = len(series[0])
    values = in_steps([value for one in series for value in one])
    steps = [values[start : start + length] for start in range(0, len(values), length)]
    return [index for index, one in enumerate(steps) if _is_sum_of_some(one, steps[index + 1 :])]


def _is_sum_of_some(target: list[int], others: list[list[int]]) -> bool:
    # Each subset is first tried on the first point alone.
    after = list(accumulate(other[0] for other in reversed(others)))[::-1]
    pending: list[tuple[int, int, tuple[list[int], ...]]] = [(0, target[0], ())]
    for tried in range(1, _MOST_SUBSETS):
        if not pending:
            break
        index, rest, parts = pending.pop()
        error = len(parts) // 2
        if len(parts) > 1 and abs(rest) <= error:
            agrees = all(abs(own - sum(point)) <= error for own, *point in zip(target, *parts, strict=True))
            if agrees and tried * _chance(target, error) < _SIGNIFICANCE / 100:
                return True
        if index < len(others) and 0 < rest <= after[index] + len(others) // 2:
            pending.append((index + 1, rest, parts))
            pending.append((index + 1, rest - others[index][0], (*parts, others[index])))
    return False


def _chance(target: list[int], error: int) -> float:
    """Roughly how likely an unrelated sum is to follow every move of `target`."""
    moves = (higher - lower for lower, higher in pairwise(sorted([0, *target])))
    return math.prod(min(1, (2 * error + 1) / move) for move in moves if move)


def _before_rounding(value: int) -> Iterator[int]:
    """A large sum may be off by a step or two, if its parts were rounded after they were added."""
    yield value
    for error in range(1, min(2, abs(value) // 1000) + 1):
        yield value - error
        yield value + error


def _covered(sums: list[Sum]) -> int:
    """The number of rows that are a sum or a part of one."""
    outermost: list[int] = []
    for found in sums:
        in_inner_sums = found.size - 1 - len(found.parts)
        while in_inner_sums > 0:
            in_inner_sums -= outermost.pop() - 1
        outermost.append(found.size)
    return sum(outermost)
