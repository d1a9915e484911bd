"""The rules by which a guess is refused, however confident the models are.

A classifier is as sure of "Don't cancel order 2" as of "Cancel order 2", and a tagger lets a value swallow an
added condition. Ordinary traffic has too few such questions to learn from, so these rules are fixed.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from portact.agents.learning.known_route import KnownRoute, pairs_of
from portact.agents.learning.vocabulary import Vocabulary
from portact.agents.learning.words import (
    ENGLISH_LOGIC_WORDS,
    FILLERS,
    LIKELY_ENGLISH,
    OTHER_LOGIC_WORDS,
    PLAIN_ENGLISH,
    PRONOUNS,
    QUALIFIERS,
    QUESTION_WORDS,
    Slots,
    Words,
)

_SENTENCE_ENDS = frozenset(".?!")
_ROUTES_OF_A_COMMON_WORD = 3
_MOST_COMMON_WORDS = 2
_MOSTLY = 0.6
_MOST_WITHOUT_ENGLISH = 0.15  # Even in English, some questions are as terse as "Credit limit".


class Gates:
    """Judges whether a question says anything that a route's earlier questions did not."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._routes_with: dict[str, set[str]] = defaultdict(set)
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._seem_english: Counter[bool] = Counter()

    def add(self, route: KnownRoute, masked: list[str]) -> None:
        """Note the wording of a question that the agent answered with this route."""
        for word in masked:
            self._routes_with[word].add(route.id)
        self._pairs.update(pairs_of(masked))
        self._seem_english[not LIKELY_ENGLISH.isdisjoint(masked)] += 1

    def allow(self, route: KnownRoute, words: Words, slots: Slots) -> bool:
        """Whether the route may answer this question with these values."""
        masked = words.masked(slots)
        is_foreign = self._may_be_foreign(words, masked)
        # "Do I need to cancel order 2?" adds only fillers to a command.
        if (is_foreign or route.has_side_effect) and not route.pairs.issuperset(pairs_of(masked)):
            return False
        if is_foreign and any(self._may_swallow_a_word(words, *slot) for slot in slots.items()):
            return False
        return (
            self._has_known_words(route, masked)
            and self._has_known_ending(masked)
            and not _may_be_a_command(route, masked)
            and self._has_known_logic(route, masked)
            and all(self._is_likely_value(words, name, places) for name, places in slots.items())
        )

    def _may_be_foreign(self, words: Words, masked: list[str]) -> bool:
        """Whether the question may be in a language in which any word could be a negation."""
        if not PLAIN_ENGLISH.isdisjoint(masked):
            return False
        counts = self._seem_english
        is_usual = counts[False] > _MOST_WITHOUT_ENGLISH * counts.total()
        return is_usual or not OTHER_LOGIC_WORDS.isdisjoint(words.lower)

    def _may_swallow_a_word(self, words: Words, name: str, places: range) -> bool:
        """Whether a value of several words has a new one with no capital or digit, as "Kaffee nicht" does."""
        return len(places) > 1 and any(
            words.shapes[place] == "a" and not self._vocabulary.has_had_role(words.lower[place], name)
            for place in places
        )

    def _has_known_words(self, route: KnownRoute, masked: list[str]) -> bool:
        """A word that is new to the route passes only if so many routes have it that it means little."""
        new = [word for word in masked if word not in route.words and word not in FILLERS]
        if route.has_constants:  # Any word may be the one that the constant depends on.
            return not new
        are_common = all(
            word.isalpha() and len(self._routes_with.get(word, ())) >= _ROUTES_OF_A_COMMON_WORD
            for word in new
        )
        return are_common and len(new) <= _MOST_COMMON_WORDS

    def _has_known_ending(self, masked: list[str]) -> bool:
        """An addition mostly comes last, so the last word must have ended some question before."""
        return masked[-1] in FILLERS or pairs_of(masked)[-1] in self._pairs

    def _has_known_logic(self, route: KnownRoute, masked: list[str]) -> bool:
        """Words such as "not", "and" and "if" must have the neighbours that they have had before."""
        pairs = pairs_of(masked)
        for word, before, after in zip(masked, pairs, pairs[1:], strict=False):
            if word in QUALIFIERS and before not in route.pairs and after not in route.pairs:
                return False
        for pair in pairs:
            if pair in route.pairs:
                continue
            if pair[0] in ENGLISH_LOGIC_WORDS or pair[1] in ENGLISH_LOGIC_WORDS:
                return False
            if pair[1] in _SENTENCE_ENDS and self._pairs[pair] < _ROUTES_OF_A_COMMON_WORD:  # Unlike "Dr."
                return False
        return True

    def _is_likely_value(self, words: Words, name: str, places: range) -> bool:
        """A new value must look like earlier ones, and have no word that belongs outside it."""
        vocabulary = self._vocabulary
        if vocabulary.times_seen(words, name, places)[0]:
            return True
        for place in places:
            word = words.lower[place]
            if word in ENGLISH_LOGIC_WORDS:
                return False
            is_plain_word = words.shapes[place] == "a" and vocabulary.usual_role(word) == ""
            is_suspect = is_plain_word or word in PRONOUNS or word in QUALIFIERS
            if is_suspect and not vocabulary.has_had_role(word, name):
                return False
        return vocabulary.has_usual_form(words, name, places)


def _may_be_a_command(route: KnownRoute, masked: list[str]) -> bool:
    """The command "Freeze my account" has only words of "Why did you freeze my account?"."""
    if route.placeholders:  # The words around a value tell more, and the rule would refuse many rewordings.
        return False
    is_mostly_asked = sum(route.words[word] for word in QUESTION_WORDS) >= _MOSTLY * len(route.examples)
    return (
        is_mostly_asked and QUESTION_WORDS.isdisjoint(masked) and not route.pairs.issuperset(pairs_of(masked))
    )
