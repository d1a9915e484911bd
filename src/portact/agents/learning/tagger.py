"""`Tagger`: marks the words of a question that fill each placeholder, by a conditional random field.

One model serves all routes, so that what one route teaches about a `city` helps every other that has one.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from portact.agents.learning.vocabulary import Vocabulary
from portact.agents.learning.weights import Floats, Indexes, Weights
from portact.agents.learning.words import Slots, Words

_OUTSIDE = 0
_TRANSITION_RATE = 0.15
_SMALL_ERROR = 0.01  # A question that is tagged this well has nothing left to teach.


class Tagged(NamedTuple):
    """A question in the form that `Tagger.train` takes.

    Attributes:
        rows: Those of the features that any of its words has.
        features: For each word, the positions of its features in `rows`.
        labels: The right label of each word.
    """

    rows: Indexes
    features: Indexes
    labels: Indexes


class Tagger:
    """A linear-chain CRF. Each placeholder has an odd label for its first word, and the next for the rest."""

    def __init__(self) -> None:
        self._weights = Weights(rate=0.25)
        self._first_label: dict[str, int] = {}
        self._transitions: Floats = np.zeros((1, 1))
        self._allowed: Floats = np.ones((1, 1))

    def tag(self, features: list[list[str]], names: Iterable[str]) -> tuple[Slots, float]:
        """The likeliest places of the placeholders `names`, and the probability that all are right.

        The probability is 0 if a placeholder would be filled twice.
        """
        names = list(names)
        labels = self._labels_of(names)
        rows = self._weights.find(feature for word in features for feature in word)
        scores = self._weights.table[rows].reshape(len(features), len(features[0]), -1).sum(axis=1)
        chain = _Chain(scores[:, labels], self._transition_odds(labels))
        best = chain.marginals.argmax(axis=1)
        slots: dict[str, range] = {}
        for place, label in enumerate(best.tolist()):
            if label == _OUTSIDE:
                continue
            name, is_first = names[(label - 1) // 2], label % 2 == 1
            if is_first == (name in slots):
                return slots, 0.0
            slots[name] = range(place if is_first else slots[name].start, place + 1)
        return slots, chain.probability(best)

    def encode(self, features: list[list[str]], slots: Slots) -> Tagged:
        """A question and its right answer, for `train`."""
        labels = np.zeros(len(features), np.intp)
        for name, places in slots.items():
            first = self._first_label.get(name) or self._add_placeholder(name)
            labels[places.start : places.stop] = first + 1
            labels[places.start] = first
        found = self._weights.add((feature for word in features for feature in word), len(self._allowed))
        rows, positions = np.unique(found, return_inverse=True)
        return Tagged(rows, positions.reshape(len(features), -1), labels)

    def train(self, question: Tagged, names: Iterable[str]) -> None:
        """Take one step towards tagging the question rightly, given that its route has these placeholders."""
        labels, places = self._labels_of(names), np.arange(len(question.labels))
        has_feature = np.zeros((len(places), len(question.rows)), np.float32)
        has_feature[places[:, None], question.features] = 1
        scores = has_feature @ self._weights.table[question.rows]
        chain = _Chain(scores[:, labels], self._transition_odds(labels))
        errors = np.zeros((len(places), len(self._allowed)), np.float32)
        errors[:, labels] = chain.marginals
        errors[places, question.labels] -= 1
        if errors.min() > -_SMALL_ERROR:
            return
        self._weights.descend(question.rows, has_feature.T @ errors)
        self._transitions[labels[:, None], labels] -= _TRANSITION_RATE * chain.expected_transitions()
        np.add.at(self._transitions, (question.labels[:-1], question.labels[1:]), _TRANSITION_RATE)

    def _labels_of(self, names: Iterable[str]) -> Indexes:
        firsts = [self._first_label[name] for name in names]
        return np.array([_OUTSIDE, *(first + rest for first in firsts for rest in (0, 1))])

    def _transition_odds(self, labels: Indexes) -> Floats:
        pairs = labels[:, None], labels
        odds: Floats = np.exp(self._transitions[pairs]) * self._allowed[pairs]
        return odds

    def _add_placeholder(self, name: str) -> int:
        first = self._first_label[name] = len(self._allowed)
        self._transitions = np.pad(self._transitions, (0, 2))
        self._allowed = np.pad(self._allowed, (0, 2), constant_values=1)
        self._allowed[first:, 2::2] = 0  # The rest of a value follows only that value's own words.
        self._allowed[:first, first + 1] = 0
        self._allowed[first:, first + 1] = 1
        return first


class _Chain:
    """The forward-backward algorithm over one question.

    Attributes:
        marginals: For each word, the probability of each label.
    """

    def __init__(self, scores: Floats, transitions: Floats) -> None:
        odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -50), dtype=np.float64)
        odds[0, 2::2] = 0
        forward, backward = odds.copy(), np.ones_like(odds)
        for place in range(len(odds)):
            if place:
                forward[place] *= forward[place - 1].dot(transitions)
            total = forward[place].sum()
            forward[place] /= total
            odds[place] /= total
        for place in range(len(odds) - 1, 0, -1):
            backward[place - 1] = transitions.dot(odds[place] * backward[place])
        self._odds, self._transitions, self._forward, self._backward = odds, transitions, forward, backward
        self.marginals = forward * backward

    def probability(self, labels: Indexes) -> float:
        """The probability of one whole sequence of labels."""
        words = self._odds[np.arange(len(labels)), labels]
        return float(words[0] * (words[1:] * self._transitions[labels[:-1], labels[1:]]).prod())

    def expected_transitions(self) -> Floats:
        """How often each label is expected to follow each other."""
        expected: Floats = self._forward[:-1].T @ (self._odds * self._backward)[1:] * self._transitions
        return expected


def word_features(words: Words, vocabulary: Vocabulary) -> list[list[str]]:
    """What the tagger sees of each word: its neighbours, its letter case, and the known values."""
    lower = ["^", "^", *words.lower, "$", "$"]
    shapes = ["^", *words.shapes, "$"]
    roles = ["^", *(str(vocabulary.usual_role(word)) for word in words.lower), "$"]
    known = vocabulary.known_values_in(words)
    features, cue = [], "^"
    for place, word in enumerate(words.lower):
        second_last, last, _, following, second_next = lower[place : place + 5]
        shape, role = shapes[place + 1], roles[place + 1]
        is_joined = place > 0 and words.spans[place - 1][1] == words.spans[place][0]
        features.append(
            [
                "always",
                f"word {word}",
                f"ending {word[-3:]}",
                f"last {last}",
                f"next {following}",
                f"second last {second_last}",
                f"second next {second_next}",
                f"last two {second_last} {last}",
                f"last and shape {last} {shape}",
                f"next and shape {following} {shape}",
                f"shape {shape} {min(len(word), 5)} {is_joined}",
                f"shapes {shapes[place]} {shape} {shapes[place + 2]}",
                f"role {role}",
                f"last role {roles[place]} {role}",
                f"next role {role} {roles[place + 2]}",
                f"role before {role} {role in roles[: place + 1]} {role in roles[place + 2 :]}",
                f"value {known[place]}",
                f"cue {cue} {shape}",
            ]
        )
        if role == "":  # The latest word that is seldom part of a value, such as "by" or "in".
            cue = word
    return features
