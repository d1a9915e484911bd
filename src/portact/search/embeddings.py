"""Scoring texts by their meaning, with an embedding function that the user gives."""

from __future__ import annotations

import inspect
import math
from array import array
from collections.abc import Callable, Sequence
from operator import mul
from typing import Any

from portact.concurrency.job import block_on
from portact.errors import DefinitionError

Embed = Callable[[list[str]], Any]
"""A function, sync or async, that takes a list of texts and gives one vector for each."""

# Hosted models limit both the texts in a request and the length of each.
_BATCH = 96
_LONGEST_TEXT = 2_000


class EmbeddingIndex:
    """The vectors of some texts, which are embedded once."""

    def __init__(self, texts: Sequence[str], embed: Embed) -> None:
        self.embed = embed
        self._vectors: list[array[float]] = []
        for start in range(0, len(texts), _BATCH):
            self._vectors += self._unit_vectors(texts[start : start + _BATCH])

    def scores(self, query: str) -> list[float]:
        """The cosine similarity of each text to `query`."""
        (wanted,) = self._unit_vectors([query])
        if any(len(vector) != len(wanted) for vector in self._vectors):
            raise DefinitionError("embed gave vectors of different lengths. Use one model for all texts.")
        return [sum(map(mul, wanted, vector)) for vector in self._vectors]

    def _unit_vectors(self, texts: Sequence[str]) -> list[array[float]]:
        given = self.embed([text[:_LONGEST_TEXT] for text in texts])
        if inspect.isawaitable(given):
            given = block_on(given)
        try:
            vectors = [[float(number) for number in vector] for vector in given]
        except (TypeError, ValueError):
            vectors = []
        lengths = [math.hypot(*vector) or 1.0 for vector in vectors]
        if len(vectors) != len(texts) or not all(map(math.isfinite, lengths)):
            raise DefinitionError(
                f"embed gave {given!r:.60} for {len(texts)} texts. Give one vector of numbers for each text."
            )
        pairs = zip(vectors, lengths, strict=True)
        return [array("f", [number / length for number in vector]) for vector, length in pairs]
