"""What `add_table` read, and what it had to guess."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class LoadReport:
    """How a table was read. `str(report)` is a summary for a person.

    Attributes:
        columns: The SQL type of each column.
        header_row: The row that held the column names, counted from 1.
        files: The files that were read, if the source was an archive, a folder or a pattern.
        notes: Choices that the file itself settled.
        warnings: What the file left open, each with the option that settles it.
    """

    table: str
    rows: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        settings = ("encoding", "delimiter", "sheet", "header_row")
        how = ", ".join(f"{name}={value!r}" for name in settings if (value := getattr(self, name)))
        lines = [
            f"{self.table}: {self.rows:,} rows, {len(self.columns)} columns" + (f" ({how})" if how else ""),
            *(f"  Note: {note}" for note in self.notes),
            *(f"  Warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join(lines)


def listed(items: Sequence[object], most: int = 5) -> str:
    """The first few items, quoted for a message."""
    shown = ", ".join(repr(item)[:80] for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
