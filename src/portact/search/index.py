"""`TextIndex`: ranks a fixed list of documents for any number of queries."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence

from portact.search.embeddings import Embed, EmbeddingIndex
from portact.search.keywords import KeywordIndex

LONGEST_QUERY = 2_000
"""How many characters of a query are read."""


class TextIndex:
    """Ranks documents by their words and, given an embedding function, by their meaning too.

    Any thread may use it.

    Args:
        documents: For each document, the text of each of its fields, such as a title and a body.
        weights: How much a word counts in each field.
    """

    def __init__(self, documents: Iterable[Sequence[str]], weights: Sequence[float] = (1.0,)) -> None:
        self._documents = list(documents)
        self._keywords = KeywordIndex(self._documents, weights)
        self._embeddings: EmbeddingIndex | None = None
        self._lock = threading.Lock()

    def rank(self, query: str, embed: Embed | None = None) -> list[int]:
        """The positions of the documents, best first, and equals in their own order.

        Without `embed`, a document that shares no word with the query is left out. With it, the score for
        words and the score for meaning are each scaled to between 0 and 1, and added.
        """
        query = query[:LONGEST_QUERY]
        scores = self._keywords.scores(query)
        if embed is not None and self._documents and query.strip():
            by_words = _scaled([scores.get(position, 0.0) for position in range(len(self._documents))])
            by_meaning = _scaled(self._embedded_with(embed).scores(query))
            scores = dict(enumerate(map(sum, zip(by_words, by_meaning, strict=True))))
        return sorted(sorted(scores), key=scores.__getitem__, reverse=True)

    def _embedded_with(self, embed: Embed) -> EmbeddingIndex:
        with self._lock:  # Embedding may cost money, so callers that come together share one pass.
            if self._embeddings is None or self._embeddings.embed != embed:
                texts = ["\n".join(filter(None, fields)) for fields in self._documents]
                self._embeddings = EmbeddingIndex(texts, embed)
            return self._embeddings


def _scaled(scores: list[float]) -> list[float]:
    lowest = min(scores)
    spread = max(scores) - lowest or 1.0
    return [(score - lowest) / spread for score in scores]
