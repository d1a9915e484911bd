"""The stored values that a question names, without those that resemble its words by chance.

A column of 10,000 surnames has one like almost any word. Shown those, a model filters on them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from portact.search.english import STOP_WORDS
from portact_actions.generating.values import FEW, WHOLE, Match, Stored
from portact_actions.sql.schema import Table
from portact_actions.words import fold, stems

_MANY = 1_000
_PER_COLUMN = 12
_QUESTION_WORDS = """
    all average best between every highest last least lowest many never number over per show total under
    au aux avec ce ces cette chaque combien comment dans de des donne du en entre est et la le les leur
    moins moyen moyenne nom nombre ont ou par pas plus pour quel quelle quelles quels que qui sans sont sur
    un une
"""
_COMMON_WORDS = frozenset([*STOP_WORDS, *_QUESTION_WORDS.split()])


class NamedValue(NamedTuple):
    """A stored value that the question names. `table` is a `sql_name`."""

    table: str
    column: str
    match: Match


def named_values(
    question: str, stored: Stored, tables: Sequence[Table], concerned: Sequence[Table]
) -> list[NamedValue]:
    """The values that the question names, the best first.

    Args:
        concerned: A value of any other table is shown only if the question holds it, or a name in it.
    """
    wording = _Wording(question, tables)
    about = {table.sql_name for table in concerned}
    found = []
    for (table, column), values in sorted(stored.items(), key=lambda item: len(item[1].all)):
        likely = [m for m in values.resembling(question) if wording.is_likely(m, len(values.all))]
        if about and table not in about:
            likely = [m for m in likely if m.likeness >= WHOLE or m.words & wording.names]
        found += [NamedValue(table, column, match) for match in likely[:_PER_COLUMN]]
    whole = {(wording.telling(m), m.likeness) for _, _, m in found if m.likeness >= WHOLE}
    best = [each for each in found if not _is_outdone(wording.telling(each.match), each.match, whole)]
    # The sort keeps equals in order, so the smaller column comes first.
    return sorted(best, key=lambda each: -each.match.likeness if each.match.likeness >= WHOLE else 0)


def _is_outdone(words: frozenset[str], match: Match, whole: set[tuple[frozenset[str], float]]) -> bool:
    """Whether another value explains the same words better, or more of them: "York" in "New York"."""
    return bool(words) and any(
        words < others or (words == others and match.likeness < likeness) for others, likeness in whole
    )


class _Wording:
    """Which words of a question could name a value.

    Attributes:
        names: The words that have a capital, though they start no sentence.
    """

    def __init__(self, question: str, tables: Sequence[Table]) -> None:
        capitalised = (m[1] for m in re.finditer(r"(?<=[^\s.?!])[\s'\"(\u2019]+(\w+)", question))
        self.names = {fold(word) for word in capitalised if word[0].isupper()}
        self.names |= {fold(word) for word in re.findall(r"\w{2,}", question) if word.isupper()}
        spelled = [name for table in tables for name in (table.name, *(c.name for c in table.columns))]
        self._schema = stems(" ".join(spelled))

    def telling(self, match: Match) -> frozenset[str]:
        """The match's words, less the common ones and those that name a table or a column."""
        return frozenset(
            word for word in match.words if not self._is_common(word) and not stems(word) & self._schema
        )

    def is_likely(self, match: Match, count: int) -> bool:
        """Whether the question is likely to mean this value, of `count` in its column."""
        telling = self.telling(match)
        if not telling:  # It may still be meant, as "refund" is where a table is called `refunds`.
            is_spelled_out = match.likeness == 1 and not all(map(self._is_common, match.words))
            return is_spelled_out and (count <= FEW or len(match.words) > 1 or match.words <= self.names)
        if telling - match.misspelt or telling & self.names or count <= FEW:
            return True
        # Whoever writes other names with a capital did not mean this word as one.
        return count <= _MANY and not self.names

    def _is_common(self, word: str) -> bool:
        return word in _COMMON_WORDS and word not in self.names
