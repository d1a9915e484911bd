"""`Weights`: the table of a linear model that gains features and labels as it learns."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indexes = NDArray[np.intp]

_GROWTH = 1.4


class Weights:
    """A row for each feature and a column for each label, trained by AdaGrad with one step size a row.

    Row 0 stands for every feature that training has not met, and stays zero.
    """

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._rows: dict[str, int] = {}
        self.table = np.zeros((64, 1), np.float32)
        self._squares = np.zeros(64, np.float32)

    def find(self, features: Iterable[str]) -> Indexes:
        """The row of each feature."""
        rows = self._rows
        return np.array([rows.get(feature, 0) for feature in features], np.intp)

    def add(self, features: Iterable[str], labels: int) -> Indexes:
        """`find`, after making room for new features, and for this many labels."""
        rows = self._rows
        found = [rows.setdefault(feature, len(rows) + 1) for feature in features]
        height, width = self.table.shape
        more_rows, more_columns = _extra(height, len(rows) + 1), _extra(width, labels)
        if more_rows or more_columns:
            self.table = np.pad(self.table, ((0, more_rows), (0, more_columns)))
            self._squares = np.pad(self._squares, (0, more_rows))
        return np.array(found, np.intp)

    def descend(self, rows: Indexes, gradient: Floats) -> None:
        """Take one step. `rows` has no repeats, and `gradient` has a line for each, or one for all."""
        squares = self._squares[rows] + (gradient * gradient).sum(axis=-1)
        self._squares[rows] = squares
        steps = self._rate / np.sqrt(squares + 0.5)
        self.table[rows, : gradient.shape[-1]] -= steps[:, None] * gradient


def _extra(size: int, needed: int) -> int:
    return 0 if needed <= size else int(needed * _GROWTH) - size
