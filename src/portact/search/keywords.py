"""Scoring documents by the words that they share with a query: BM25F, and similar spellings."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from portact.search.terms import terms

_SATURATION = 2.0  # BM25's k1.
_LENGTH_PENALTY = 0.75  # BM25's b.
_LEAST_SIMILARITY = 0.5
_LONGEST_TITLE = 8  # In terms.
_TITLE_BONUS = 0.5
_NOWHERE = array("I"), array("d")

_Fields = list[list[list[str]]]
"""For each field, the terms that each document has there."""


class KeywordIndex:
    """An inverted index, so that a query reads only the documents that have one of its terms.

    Args:
        documents: For each document, the text of each of its fields.
        weights: How much a word counts in each field.
    """

    def __init__(self, documents: Sequence[Sequence[str]], weights: Sequence[float]) -> None:
        self._size = len(documents)
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._by_trigram: dict[str, list[str]] = {}
        fields = [[terms(document[field]) for document in documents] for field in range(len(weights))]
        self._titles = _titles(fields, weights)
        for term, counts in _weighted_counts(fields, weights).items():
            strengths = [count / (_SATURATION + count) for count in counts.values()]
            self._postings[term] = array("I", counts), array("d", strengths)
            for trigram in _trigrams(term):
                self._by_trigram.setdefault(trigram, []).append(term)

    def scores(self, query: str) -> dict[int, float]:
        """The score of each document that matches at all, by its position."""
        totals: dict[int, float] = defaultdict(float)
        wanted = dict.fromkeys(terms(query))
        for term in wanted:
            for position, score in self._scores_for(term).items():
                totals[position] += score
        for position in self._with_whole_title(wanted):
            totals[position] *= 1 + _TITLE_BONUS
        return totals

    def _with_whole_title(self, wanted: Collection[str]) -> set[int]:
        """The documents with a title whose every term is wanted.

        BM25 alone cannot tell "List pull requests" from the many longer titles that have those words too.
        """
        titles = (each for term in wanted for each in self._titles.get(term, ()))
        return {position for position, title in titles if all(term in wanted for term in title)}

    def _scores_for(self, term: str) -> dict[int, float]:
        """Each document's score for `term`, or for a similar one if that is higher."""
        rarity = self._rarity(term)
        positions, strengths = self._postings.get(term, _NOWHERE)
        best = {position: rarity * strength for position, strength in zip(positions, strengths, strict=True)}
        for other, similarity in self._similar(term):
            # A rare misspelling of a common word must not count for more than the word.
            weight = similarity**2 * min(rarity, self._rarity(other))
            for position, strength in zip(*self._postings[other], strict=True):
                if weight * strength > best.get(position, 0.0):
                    best[position] = weight * strength
        return best

    def _rarity(self, term: str) -> float:
        """BM25's inverse document frequency."""
        holding = len(self._postings.get(term, _NOWHERE)[0])
        return math.log(1 + (self._size - holding + 0.5) / (holding + 0.5))

    def _similar(self, term: str) -> Iterator[tuple[str, float]]:
        """Each other term that is spelt much like `term`, with their Dice coefficient.

        That finds other forms of a word in any language, the parts of a compound, and typing errors.
        """
        trigrams = _trigrams(term)
        shared: Counter[str] = Counter()
        for trigram in trigrams:
            shared.update(self._by_trigram.get(trigram, ()))
        del shared[term]
        for other, count in shared.items():
            similarity = 2 * count / (len(term) + len(other))  # A term has as many trigrams as letters.
            only_rhymes = count < 3 and term.isascii() and term[0] != other[0]  # As "list" and "fist" do.
            if similarity >= _LEAST_SIMILARITY and not only_rhymes:
                yield other, similarity


def _titles(fields: _Fields, weights: Sequence[float]) -> dict[str, list[tuple[int, list[str]]]]:
    """Each short text in a field of full weight, with its document's position, by its first term."""
    titles = defaultdict(list)
    for split, weight in zip(fields, weights, strict=True):
        for position, found in enumerate(split):
            if weight >= 1 and 1 < len(found) <= _LONGEST_TITLE:
                titles[found[0]].append((position, found))
    return titles


def _weighted_counts(fields: _Fields, weights: Sequence[float]) -> dict[str, dict[int, float]]:
    """How often each term occurs in each document. An occurrence counts for less in a longer field."""
    counts: dict[str, dict[int, float]] = defaultdict(dict)
    for split, weight in zip(fields, weights, strict=True):
        average_length = sum(map(len, split)) / max(1, sum(map(bool, split)))
        for position, found in enumerate(split):
            if not found:
                continue
            share = weight / (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(found) / average_length)
            for term, times in Counter(found).items():
                of_term = counts[term]
                of_term[position] = of_term.get(position, 0.0) + times * share
    return counts


def _trigrams(term: str) -> list[str]:
    shortest = 4 if term.isascii() else 3  # Scripts that write no vowels have shorter words.
    if len(term) < shortest or term.isdigit():
        return []
    padded = f" {term} "
    return list(dict.fromkeys(padded[start : start + 3] for start in range(len(term))))
