"""A query's result as JSON rows, within caps on their number and their size."""

from __future__ import annotations

import base64
import math
import sys
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any

from portact_actions.sql.cancellation import QueryCanceller
from portact_actions.sql.engine import Fetch
from portact_actions.sql.schema import distinct_names

_PLAIN = {int, str, bool, type(None)}
_BATCH_BYTES = 4_000_000
_CUT = "the result has more, and was truncated"


def says_rows_are_cut(note: str | None) -> bool:
    """Whether the note of a `Result` tells of rows that are left out."""
    return _CUT in (note or "")


class Result:
    """The rows of a query, fetched when this is made, up to the limits.

    Attributes:
        originals: With `keep_originals`, each row as the driver gave it, with its dates and decimals.
        cut_by: The limit that left rows out: "row", "memory" or `None`.
    """

    def __init__(
        self,
        names: list[str],
        fetch: Fetch,
        canceller: QueryCanceller,
        max_rows: int,
        max_bytes: int,
        keep_originals: bool = False,
    ) -> None:
        self.names = distinct_names(names)
        self.originals: list[Sequence[Any]] = []
        self.cut_by: str | None = None
        self.rows: list[dict[str, Any]] = []
        self._notes: dict[str, None] = {}
        self._size = 0
        wanted = 16
        while batch := fetch(min(wanted, max_rows + 1 - len(self.rows))):
            canceller.check()
            for values in batch:
                row = dict(zip(self.names, map(self._plain, values), strict=True))
                self._size += sys.getsizeof(row)
                if len(self.rows) == max_rows or self._size > max_bytes:
                    self._note_cap("row" if len(self.rows) == max_rows else "memory")
                    return
                self.rows.append(row)
                if keep_originals:
                    self.originals.append(values)
            wanted = max(1, min(4 * wanted, _BATCH_BYTES * len(self.rows) // self._size))

    @property
    def note(self) -> str | None:
        """What the model should know about the rows, such as that some are left out."""
        return " ".join(self._notes) or None

    def _note_cap(self, limit: str) -> None:
        self.cut_by = limit
        self._notes[
            f"Only the first {len(self.rows):,} rows are returned: {_CUT} at the {limit} limit. "
            "Aggregate, filter or select less."
        ] = None

    def _plain(self, value: Any) -> Any:
        self._size += sys.getsizeof(value)
        if type(value) in _PLAIN:
            return value
        if isinstance(value, Decimal):
            value = int(value) if value.is_finite() and value.as_tuple().exponent == 0 else float(value)
        if isinstance(value, int | float):
            if isinstance(value, int) or math.isfinite(value):
                return value
            self._notes["Values that are infinite or not a number, as from dividing by 0, are null."] = None
            return None
        if isinstance(value, Mapping):
            return {str(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        if isinstance(value, bytes | memoryview):
            return base64.b64encode(value).decode()
        return value.isoformat() if isinstance(value, date | time) else str(value)
