"""Scoring documents by the words that they share with a query: BM25F, and similar spellings."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from portact.search.terms import terms

_SATURATION = 2.0  # BM25's k1.
_LENGTH_PENALTY = 0.75  # BM25's b.
_LEAST_SIMILARITY = 0.5


class KeywordIndex:
    """An inverted index. Each term's score in each document is worked out once, so a query only adds.

    Args:
        documents: For each document, the text of each of its fields.
        weights: How much a word counts in each field.
    """

    def __init__(self, documents: Sequence[Sequence[str]], weights: Sequence[float]) -> None:
        self._postings: dict[str, tuple[array[int], array[float]]] = {}
        self._by_trigram: dict[str, list[str]] = {}
        for term, counts in _weighted_counts(documents, weights).items():
            rarity = math.log(1 + (len(documents) - len(counts) + 0.5) / (len(counts) + 0.5))
            scores = [rarity * count / (_SATURATION + count) for count in counts.values()]
            self._postings[term] = array("I", counts), array("d", scores)
            for trigram in _trigrams(term):
                self._by_trigram.setdefault(trigram, []).append(term)

    def scores(self, query: str) -> dict[int, float]:
        """The score of each document that matches at all, by its position."""
        wanted = dict.fromkeys(terms(query), 1.0)
        for term in list(wanted):
            for other, similarity in self._similar(term):
                wanted[other] = max(wanted.get(other, 0.0), similarity**2)
        totals: dict[int, float] = defaultdict(float)
        for term, weight in wanted.items():
            positions, scores = self._postings.get(term, ((), ()))
            for position, score in zip(positions, scores, strict=True):
                totals[position] += weight * score
        return totals

    def _similar(self, term: str) -> Iterator[tuple[str, float]]:
        """Each term that is spelt much like `term`, with their Dice coefficient.

        That finds other forms of a word in any language, the parts of a compound, and typing errors.
        """
        trigrams = _trigrams(term)
        shared: Counter[str] = Counter()
        for trigram in trigrams:
            shared.update(self._by_trigram.get(trigram, ()))
        for other, count in shared.items():
            similarity = 2 * count / (len(term) + len(other))  # A term has as many trigrams as letters.
            only_rhymes = count < 3 and term.isascii() and term[0] != other[0]  # As "list" and "fist" do.
            if similarity >= _LEAST_SIMILARITY and not only_rhymes:
                yield other, similarity


def _weighted_counts(
    documents: Sequence[Sequence[str]], weights: Sequence[float]
) -> dict[str, dict[int, float]]:
    """How often each term occurs in each document. An occurrence counts for less in a longer field."""
    counts: dict[str, dict[int, float]] = defaultdict(dict)
    for field, weight in enumerate(weights):
        split = [terms(document[field]) for document in documents]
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
