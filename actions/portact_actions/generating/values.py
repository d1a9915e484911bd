"""The text that tables hold, so that a query can spell a value as it is stored."""

from __future__ import annotations

import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher, get_close_matches
from typing import NamedTuple

from portact.core.run import active_run
from portact.errors import ActionError
from portact_actions.executor import SQLExecutor
from portact_actions.generating.words import fold, words
from portact_actions.sql.schema import Table

MAX_VALUES = 50_000
_MAX_VALUE_CHARS = 100
_MAX_WORDS = 100
_READING_SECONDS = 5.0
_FRESH_SECONDS = 600.0
_NOT_TEXT = re.compile(
    r"(?:u?(?:tiny|small|big|huge)?int(?:eger|erval)?|float|double|real|decimal|numeric|date|datetime"
    r"|time(?:stamp)?(?:tz)?|bool(?:ean)?|blob|bytea|jsonb?|uuid|struct|map)\b.*|.*\]",
    re.IGNORECASE,
)


class Match(NamedTuple):
    likeness: float
    value: str


class Values:
    """The values of one column, the most frequent first. `complete` if there is no other."""

    def __init__(self, found: Sequence[object]) -> None:
        self.all = [value for value in found if isinstance(value, str) and len(value) <= _MAX_VALUE_CHARS]
        self.complete = 0 < len(self.all) == len(found) < MAX_VALUES
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._by_initial: dict[str, list[str]] = defaultdict(list)
        for value in self.all:
            for word in set(words(value)):
                self._by_word[word].append(value)
        for word in filter(str.isalpha, self._by_word):
            self._by_initial[word[0]].append(word)

    def spellings(self, text: str) -> list[str]:
        """The values that differ from `text` only by case, accents or punctuation."""
        rarest = min((self._by_word.get(word, []) for word in words(text)), key=len, default=[])
        return [value for value in rarest if fold(value) == fold(text)]

    def resembling(self, text: str) -> list[Match]:
        """The values that `text` seems to name, wholly or in part, the best first."""
        asked = list(dict.fromkeys(words(text)))[-_MAX_WORDS:]
        near = dict(pair for word in asked for pair in self._near(word)) | dict.fromkeys(asked, 1.0)
        # "FR" in a question is a code, but "de" or "in" is only a word.
        codes = {fold(word) for word in re.findall(r"\w+", text) if word.isupper()}
        telling = [word for word in near if len(word) > 3 or word in codes or not word.isascii()]
        candidates = {value for word in telling for value in self._by_word.get(word, ())}
        for word in near.keys() - telling:
            candidates.update(v for v in self._by_word.get(word, ()) if _is_named(v, word, near))
        matches = [Match(_likeness(value, near), value) for value in candidates]
        return sorted((m for m in matches if m.likeness >= 0.3), key=lambda m: (-m.likeness, m.value))

    def _near(self, word: str) -> Iterable[tuple[str, float]]:
        if len(word) < 4 or word in self._by_word:
            return []
        close = get_close_matches(word, self._by_initial.get(word[0], ()), cutoff=0.72)
        return [(other, SequenceMatcher(None, word, other).ratio()) for other in close]


def _is_named(value: str, word: str, near: dict[str, float]) -> bool:
    """A short word counts if the whole value is there, unless that is a code, as "EST" is for Estonia."""
    parts = words(value)
    return all(part in near for part in parts) and (len(parts) > 1 or (len(word) > 2 and not value.isupper()))


def _likeness(value: str, near: dict[str, float]) -> float:
    parts = words(value)
    return sum(len(part) * near.get(part, 0) for part in parts) / sum(map(len, parts))


Stored = dict[tuple[str, str], Values]
"""By a table's `sql_name` and a column's name."""


class ValueCache:
    """Reads each text column once, and again when its table is replaced or may have changed."""

    def __init__(self, executor: SQLExecutor) -> None:
        self._executor = executor
        self._known: dict[tuple[str, str], tuple[Table, float, Values]] = {}
        self._lock = threading.Lock()

    def of(self, tables: Sequence[Table]) -> Stored:
        """Columns that there was no time to read are left for the next question."""
        stored: Stored = {}
        deadline = time.monotonic() + _READING_SECONDS
        for table in tables:
            for column in table.columns:
                if not _NOT_TEXT.fullmatch(column.type):
                    with self._lock:
                        if values := self._column(table, column.name, deadline):
                            stored[table.sql_name, column.name] = values
        return stored

    def _column(self, table: Table, column: str, deadline: float) -> Values | None:
        seen, when, values = self._known.get((table.sql_name, column), (None, 0.0, None))
        now = time.monotonic()
        if seen is table and (now < when + _FRESH_SECONDS or now > deadline):
            return values
        if now > deadline:
            return None
        try:
            executor = self._executor.with_options(timeout=_READING_SECONDS)
            values = Values(executor.distinct_values(table.sql_name, column, MAX_VALUES))
        except ActionError:
            if (run := active_run()) is not None:
                run.check()  # It was the run that ended, and the column is not to blame.
            values = Values([])
        self._known[table.sql_name, column] = table, now, values
        return values

    def __deepcopy__(self, memo: dict[int, object]) -> ValueCache:
        """Frameworks copy their tools, and a lock cannot be copied."""
        return self
