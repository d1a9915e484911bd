"""`Classifier`: chooses a question's route, by a softmax over its words and pairs of words."""

from __future__ import annotations

from itertools import groupby, pairwise

import numpy as np

from portact.agents.learning.vocabulary import Vocabulary
from portact.agents.learning.weights import Floats, Indexes, Weights
from portact.agents.learning.words import Words

_STEM = 5
_KEPT_FEATURES = 0.5  # Training on a random part of the features keeps it from relying on a single word.


class Classifier:
    """Logistic regression that learns one question at a time. Its labels are numbers from 0."""

    def __init__(self) -> None:
        self._weights = Weights(rate=0.4)
        self._labels = 1
        self._random = np.random.default_rng(0)

    def probabilities(self, features: list[str]) -> Floats:
        """The probability of each label."""
        return self._softmax(self._weights.find(features))

    def encode(self, features: list[str], label: int) -> Indexes:
        """A question in the form that `train` takes."""
        self._labels = max(self._labels, label + 1)
        return self._weights.add(features, self._labels)

    def train(self, rows: Indexes, label: int) -> None:
        """Take one step towards giving the question this label."""
        kept = rows[self._random.random(len(rows)) < _KEPT_FEATURES]
        gradient = self._softmax(kept)
        gradient[label] -= 1
        self._weights.descend(kept, gradient)

    def _softmax(self, rows: Indexes) -> Floats:
        scores = self._weights.table[rows, : self._labels].sum(axis=0)
        odds: Floats = np.exp(scores - scores.max())
        odds /= odds.sum()
        return odds


def question_features(words: Words, vocabulary: Vocabulary) -> list[str]:
    """What the classifier sees. A word that seems to be part of a value counts only as its kind."""
    features, kinds = ["always"], []
    for place, (word, shape) in enumerate(zip(words.lower, words.shapes, strict=True)):
        role = vocabulary.usual_role(word)
        if role:
            kinds.append(f"<{role}>")
            features.append(f"value {shape}")
            continue
        features += [f"word {word}", f"stem {word[:4]}"]
        if role is None:
            features.append(f"new {shape}")
        if role is None and shape != "a" and (place or shape != "Aa"):
            kinds.append(f"<{shape}>")
            features.append(f"value {shape}")
        else:
            kinds.append(word[:_STEM])
    kinds = [kind for kind, _ in groupby(kinds)]
    features += [f"{kind} {kinds[:place].count(kind)}" for place, kind in enumerate(kinds) if kind[0] == "<"]
    features += [f"pair {first} {second}" for first, second in pairwise(["^", *kinds, "$"])]
    # A word may point to one route beside a date, and to another beside a name.
    if values := " ".join(sorted(kind for kind in kinds if kind[0] == "<")):
        features += [f"all {values}", *(f"{kind} with {values}" for kind in kinds if kind[0] != "<")]
    return list(dict.fromkeys(features))
