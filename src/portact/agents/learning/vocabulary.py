"""`Vocabulary`: the words and the values that a scope's questions have had."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import groupby

from portact.agents.learning.words import Slots, Words

_LONGEST_KNOWN_VALUE = 8


class Vocabulary:
    """Counts of words and values, over all routes. A word's *role* is the placeholder that it helped to fill.

    The role of a word outside every value is the empty text.
    """

    def __init__(self) -> None:
        self._roles: dict[str, Counter[str]] = defaultdict(Counter)
        self._usual_roles: dict[str, str] = {}
        self._values: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        self._shapes: set[tuple[str, tuple[str, ...]]] = set()
        self._longest: Counter[str] = Counter()

    def add(self, words: Words, slots: Slots) -> None:
        """Count one question."""
        roles = [""] * len(words)
        for name, places in slots.items():
            roles[places.start : places.stop] = [name] * len(places)
            self._values[_value(words, places)][name] += 1
            self._shapes.add((name, _shape(words, places)))
            self._longest[name] = max(self._longest[name], len(places))
        for word, role in zip(words.lower, roles, strict=True):
            counts = self._roles[word]
            counts[role] += 1
            if counts[role] >= counts[self._usual_roles.get(word, role)]:
                self._usual_roles[word] = role

    def usual_role(self, word: str) -> str | None:
        """The word's most frequent role, or `None` for a new word."""
        return self._usual_roles.get(word)

    def has_had_role(self, word: str, name: str) -> bool:
        """Whether the word has been part of a value of this placeholder."""
        return name in self._roles.get(word, ())

    def times_seen(self, words: Words, name: str, places: range) -> tuple[int, int]:
        """How often these words have been the value of this placeholder, and how often of another."""
        counts = self._values.get(_value(words, places))
        return (0, 0) if counts is None else (counts[name], counts.total() - counts[name])

    def has_usual_form(self, words: Words, name: str, places: range) -> bool:
        """Whether earlier values had these kinds of character, and one had at least as many words."""
        return (name, _shape(words, places)) in self._shapes and len(places) <= self._longest[name]

    def known_values_in(self, words: Words) -> list[str]:
        """For each word, the placeholder of the longest known value that it is in, and where in it."""
        marks, start = [""] * len(words), 0
        while start < len(words):
            stop = min(len(words), start + _LONGEST_KNOWN_VALUE)
            while stop > start and tuple(words.lower[start:stop]) not in self._values:
                stop -= 1
            for place in range(start, stop):
                counts = self._values[tuple(words.lower[start:stop])]
                marks[place] = f"{max(counts, key=counts.__getitem__)} {place == start} {place == stop - 1}"
            start = max(stop, start + 1)
        return marks


def _value(words: Words, places: range) -> tuple[str, ...]:
    return tuple(words.lower[places.start : places.stop])


def _shape(words: Words, places: range) -> tuple[str, ...]:
    return tuple(shape for shape, _ in groupby(words.shapes[places.start : places.stop]))
