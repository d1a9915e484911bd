"""The text that tables hold, so that a query can spell a value as it is stored."""

from __future__ import annotations

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from portact.concurrency.cancel_scope import check_cancelled
from portact.errors import ActionError
from portact_actions.executor import SQLExecutor
from portact_actions.generating.secrets import is_secret_column, is_secret_value
from portact_actions.sql.schema import Column, Table, quote
from portact_actions.words import fold, sound, spelling, words

MAX_VALUES = 50_000
WHOLE = 0.8
"""The likeness from which a value counts as named."""
FEW = 50
"""Up to this many values, a column holds categories, which a word seldom equals by chance."""
_PARTLY = 0.25
_MISSPELLING_COST = 0.15
_MAX_SHARING = 4
_JSON_ROWS = 100
_MAX_KEYS = 30
_COMMON = 2_000
_MAX_VALUE_CHARS = 100
_MAX_WORDS = 100
_READING_SECONDS = 5.0
_FRESH_SECONDS = 600.0
_NOT_TEXT = re.compile(
    r"(?:u?(?:tiny|small|big|huge)?int(?:eger|erval)?|float|double|real|decimal|numeric|date|datetime"
    r"|time(?:stamp)?(?:tz)?|bool(?:ean)?|blob|bytea|uuid|struct|map)\b.*|.*\]",
    re.IGNORECASE,
)


class Match(NamedTuple):
    """A stored value, and how closely a text names it, from 0 to 1.

    Attributes:
        words: The words of the text that name it.
        misspelt: Those of them that only resemble a word of the value.
    """

    likeness: float
    value: str
    words: frozenset[str]
    misspelt: frozenset[str]


class Values:
    """The values of one column, the most frequent first. `complete` if there is no other.

    Of JSON objects, only the `keys` are kept. Values that look like secrets are not kept.
    """

    def __init__(self, found: Sequence[object]) -> None:
        paths = (path for value in found[:_JSON_ROWS] for path in _json_keys(value))
        self.keys = list(dict.fromkeys(paths))[:_MAX_KEYS]
        texts = (value for value in found if isinstance(value, str) and len(value) <= _MAX_VALUE_CHARS)
        self.all = [text for text in texts if not text.startswith(('{"', "[{")) and not is_secret_value(text)]
        self.complete = 0 < len(self.all) == len(found) < MAX_VALUES
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._by_sound: dict[str, list[str]] = defaultdict(list)
        self._by_start: dict[str, list[str]] = defaultdict(list)
        for value in self.all:
            for word in set(words(value)):
                self._by_word[word].append(value)
        for word in filter(str.isalpha, self._by_word):
            self._by_sound[sound(word)].append(word)
            self._by_start[word[:2]].append(word)

    @cached_property
    def distinct(self) -> frozenset[str]:
        """The values, as a set."""
        return frozenset(self.all)

    def spellings(self, text: str) -> list[str]:
        """The values that differ from `text` only by case, accents or what is between their words."""
        rarest = min((self._by_word.get(word, []) for word in words(text)), key=len, default=[])
        wanted = spelling(text)
        return [value for value in rarest if spelling(value) == wanted]

    def resembling(self, text: str) -> list[Match]:
        """The values that `text` seems to name, the best first. Each is the best for some word of it."""
        asked = list(dict.fromkeys(words(text)))[-_MAX_WORDS:]
        near = {other: word for word in asked for other in self._near(word)} | {word: word for word in asked}
        capitals = {fold(word) for word in re.findall(r"\w+", text) if word.isupper()}
        found, covered = set[Match](), set[Match]()
        for word in near:
            if len(holders := self._by_word.get(word, ())) > _COMMON:
                continue  # If one of them is named, a rarer word finds it.
            matches = [_match(value, near) for value in holders]
            if len(word) <= 3 and word.isascii() and word not in capitals:
                may_be_code = len(word) == 3 and len(self.all) <= FEW
                matches = [m for m in matches if m.likeness == 1 and (may_be_code or not _is_code(m.value))]
            if whole := [match for match in matches if match.likeness >= WHOLE]:
                found.update(whole)
                covered.update(_inside_another(whole[:_MAX_WORDS]))
            elif near[word] == word and len(matches) <= _MAX_SHARING:
                found.update(match for match in matches if match.likeness >= _PARTLY)
        return sorted(found - covered, key=lambda match: (-match.likeness, match.value))

    def _near(self, word: str) -> list[str]:
        """The stored words that this one may be a plural, a misspelling or a translation of."""
        if len(word) < 4 or word in self._by_word:
            return []
        close = get_close_matches(word, self._by_start.get(word[:2], ()), cutoff=0.82)
        close = close or get_close_matches(word, self._by_sound.get(sound(word), ()), n=1, cutoff=0.6)
        return [other for other in close if len(other) > 3]


def _json_keys(value: object, depth: int = 3) -> list[str]:
    """The paths in a JSON object, such as `address.city`. A key that is no plain word may be data."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return []
    if not isinstance(value, dict) or not depth:
        return []
    paths = []
    for key, item in value.items():
        if re.fullmatch(r"[^\W\d][\w -]{0,39}", key) and not is_secret_value(key):
            paths += [f"{key}.{path}" for path in _json_keys(item, depth - 1)] or [key]
    return paths


def _inside_another(matches: list[Match]) -> list[Match]:
    """The matches whose words are all part of a longer match, as "Sudan" is of "South Sudan"."""
    parts = {match: set(words(match.value)) for match in matches}
    return [match for match in matches if any(parts[match] < other for other in parts.values())]


def _is_code(value: str) -> bool:
    """Whether a value looks like a code. In a question "EST" is Estonia, but "est" is only a word."""
    return len(value) <= 2 or (value.isupper() and value.isalpha())


def _match(value: str, near: dict[str, str]) -> Match:
    """`near` maps a stored word to the word of the text that equals or resembles it."""
    parts = words(value)
    named = [part for part in parts if part in near]
    misspelt = [near[part] for part in named if near[part] != part]
    # A short word or a number may be all that sets "Client 07" apart, so each word weighs the same.
    likeness = (len(named) - _MISSPELLING_COST * len(misspelt)) / len(parts)
    return Match(likeness, value, frozenset(near[part] for part in named), frozenset(misspelt))


Stored = dict[tuple[str, str], Values]
"""By a table's `sql_name` and a column's name."""


class ValueCache:
    """Reads each text column once, and again when its table is replaced or may have changed."""

    def __init__(self, executor: SQLExecutor) -> None:
        self._executor = executor
        self._known: dict[tuple[str, str], tuple[Table, float, Values]] = {}
        self._lock = threading.Lock()

    def of(self, tables: Sequence[Table]) -> Stored:
        """The values of the tables' text columns. Those not read in time are left for the next question."""
        stored: Stored = {}
        deadline = time.monotonic() + _READING_SECONDS
        for table in tables:
            for column in table.columns:
                if not _NOT_TEXT.fullmatch(column.type) and not is_secret_column(table, column):
                    with self._lock:
                        if values := self._column(table, column, deadline):
                            stored[table.sql_name, column.name] = values
        return stored

    def _column(self, table: Table, column: Column, deadline: float) -> Values | None:
        seen, when, values = self._known.get((table.sql_name, column.name), (None, 0.0, None))
        now = time.monotonic()
        if seen is table and (now < when + _FRESH_SECONDS or now > deadline):
            return values
        if now > deadline:
            return None
        try:
            values = Values(self._read(table, column))
        except ActionError:
            check_cancelled()  # It was the run that ended, and the column is not to blame.
            values = Values([])
        self._known[table.sql_name, column.name] = table, now, values
        return values

    def _read(self, table: Table, column: Column) -> list[object]:
        executor = self._executor.with_options(timeout=_READING_SECONDS)
        if column.type.lower() not in ("json", "jsonb"):
            return executor.distinct_values(table.sql_name, column.name, MAX_VALUES)
        name = quote(column.name)
        sql = f"SELECT {name} AS v FROM {table.sql_name} WHERE {name} IS NOT NULL LIMIT {_JSON_ROWS}"
        output = executor.execute(sql)
        if not output.ok:
            raise ActionError(output.text)
        return [row["v"] for row in output.output_value if str(row["v"]).startswith("{")]

    def __deepcopy__(self, memo: dict[int, object]) -> ValueCache:
        """Frameworks copy their tools, and a lock cannot be copied."""
        return self
