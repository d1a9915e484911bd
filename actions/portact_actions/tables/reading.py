"""How one column of text is to be read."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Reading:
    """How to convert one column of text.

    `sql` converts the column. `note` is for the report and the model; `warning` is a guess to confirm.
    """

    type: str
    sql: str
    note: str = ""
    warning: str = ""


class Unreadable(Exception):
    """A column cannot safely have the type that most of it suggests. `example` is a cell that shows why."""

    def __init__(self, example: str, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.example = example
        self.remedy = remedy
