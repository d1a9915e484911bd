"""`Tally`: a plain count of how often one kind of guess agreed with the agent."""

from __future__ import annotations

import math
from collections import deque


def checks_needed(precision: float) -> int:
    """The fewest checks from which a `Tally` is trusted: 20 at 0.99, and never under 3."""
    return max(3, math.ceil(round(0.2 / (1 - precision), 6)))


class Tally:
    """The latest checks of one kind of guess, which is served or refused as a whole."""

    def __init__(self, precision: float) -> None:
        self._precision = precision
        self._checks: deque[tuple[bool, float]] = deque()
        self._weight = self._wrong_weight = 0.0

    def __len__(self) -> int:
        return len(self._checks)

    @property
    def agreed(self) -> int:
        """How many of the checks were passed."""
        return sum(is_right for is_right, _ in self._checks)

    @property
    def is_failing(self) -> bool:
        """Whether more guesses were wrong than the precision allows."""
        return self._wrong_weight > (1 - self._precision) * self._weight + 1e-6

    @property
    def is_proven(self) -> bool:
        """Whether there are enough checks, and they meet the precision."""
        return len(self) >= checks_needed(self._precision) and not self.is_failing

    def add(self, is_right: bool, weight: float) -> None:
        """Count one check, which stands for `weight` questions."""
        self._checks.append((is_right, weight))
        self._count(is_right, weight)
        if len(self) > max(200, 25 * checks_needed(self._precision)):
            was_right, old_weight = self._checks.popleft()
            self._count(was_right, -old_weight)

    def _count(self, is_right: bool, weight: float) -> None:
        self._weight += weight
        if not is_right:
            self._wrong_weight += weight
