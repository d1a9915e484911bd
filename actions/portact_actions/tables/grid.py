"""Rows of text cells, as every untyped source gives them, and what a cell looks like at a glance."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from portact_actions.tables.shapes import MISSING

Look = Literal["missing", "year", "number", "date", "text"]

_LOOKS: dict[Look, re.Pattern[str]] = {
    "missing": re.compile(f"|{MISSING}", re.IGNORECASE),
    "year": re.compile(r"(?:1[89]|2[01])\d\d"),
    "date": re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:[T ].*)?"),
    "number": re.compile(r"[-+\u2212($€£¥ ]*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[-%)$€£¥ ]*"),
}


class Row(NamedTuple):
    """One row of text cells. `number` is the line or spreadsheet row. Cells are stripped."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]

    @property
    def excerpt(self) -> str:
        """The start of the row, quoted for a message."""
        return repr(" | ".join(self.filled)[:60])

    def at(self, index: int) -> str:
        """The cell at `index`, or empty text past the end of the row."""
        return self.cells[index] if index < len(self.cells) else ""

    def follows_gap(self, previous: Row) -> bool:
        """Whether there are blank lines between `previous` and this row."""
        return self.number > previous.number + 1 + sum(cell.count("\n") for cell in previous.cells)


def look(cell: str) -> Look:
    """Classify a cell roughly.

    Enough to tell a header or a note from data. A column's type is decided on all its cells.
    """
    return next((name for name, pattern in _LOOKS.items() if pattern.fullmatch(cell)), "text")
