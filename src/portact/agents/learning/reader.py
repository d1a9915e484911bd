"""`Reader`: the classifier and the tagger together, which read a question as a route and its values."""

from __future__ import annotations

import random
from typing import NamedTuple

from portact.agents.learning.classifier import Classifier, question_features
from portact.agents.learning.known_route import MIN_RUNS, KnownRoute
from portact.agents.learning.tagger import Tagged, Tagger, word_features
from portact.agents.learning.vocabulary import Vocabulary
from portact.agents.learning.weights import Indexes
from portact.agents.learning.words import Slots, Words

MAX_ROUTES = 500
MAX_PLACEHOLDERS = 250
"""The models have a column for each route and two for each placeholder's name, so these bound their size."""

_NO_ROUTE = 0
# With each new run, the models also go over this many earlier ones.
_CLASSIFIER_REPLAYS = 15
_TAGGER_REPLAYS = 4


class Reading(NamedTuple):
    """The likeliest route and places of its values, each with its probability."""

    route: KnownRoute
    slots: Slots
    route_chance: float
    slots_chance: float


class _Lesson(NamedTuple):
    route: KnownRoute | None
    question: Indexes
    tagged: Tagged | None


class Reader:
    """Learns one run at a time. Runs with no call, and rare routes with constants, count as no route."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._classifier, self._tagger = Classifier(), Tagger()
        self._labels: dict[KnownRoute | None, int] = {None: _NO_ROUTE}
        self._routes: list[KnownRoute | None] = [None]
        self._placeholders: set[str] = set()
        self._lessons: list[_Lesson] = []
        self._random = random.Random(0)

    def has_room_for(self, route: KnownRoute) -> bool:
        """Whether the models know the route and its placeholders, or could still take them."""
        has_label = route in self._labels or len(self._routes) <= MAX_ROUTES
        return has_label and len(self._placeholders.union(route.placeholders)) <= MAX_PLACEHOLDERS

    def read(self, words: Words) -> Reading | None:
        """The likeliest reading, or `None` if that is no route."""
        chances = self._classifier.probabilities(question_features(words, self._vocabulary))
        route = self._routes[chances.argmax()]
        if route is None:
            return None
        if not (names := self._names_of(route)):
            return Reading(route, {}, float(chances.max()), 1.0)
        slots, chance = self._tagger.tag(word_features(words, self._vocabulary), names)
        return Reading(route, slots, float(chances.max()), chance)

    def nearest(self, words: Words) -> list[KnownRoute]:
        """The routes, likeliest first."""
        chances = self._classifier.probabilities(question_features(words, self._vocabulary))
        return [
            route for label in (-chances).argsort().tolist() if (route := self._routes[label]) is not None
        ]

    def train(self, words: Words, route: KnownRoute | None, slots: Slots) -> None:
        """Learn one run. The vocabulary must not have it yet, or every value would seem to be known."""
        tagged = None
        if route is not None and self.has_room_for(route):
            if route not in self._labels and (not route.has_constants or len(route.examples) >= MIN_RUNS):
                self._labels[route] = len(self._routes)
                self._routes.append(route)
            if route.placeholders:
                self._placeholders.update(slots)
                tagged = self._tagger.encode(word_features(words, self._vocabulary), slots)
        question = self._classifier.encode(question_features(words, self._vocabulary), len(self._routes) - 1)
        self._lessons.append(_Lesson(route, question, tagged))
        lessons = [self._lessons[-1], *self._random.choices(self._lessons, k=_CLASSIFIER_REPLAYS)]
        for lesson in lessons:
            self._classifier.train(lesson.question, self._labels.get(lesson.route, _NO_ROUTE))
        for lesson in lessons[: 1 + _TAGGER_REPLAYS]:
            if lesson.route is not None and lesson.tagged is not None:
                self._tagger.train(lesson.tagged, self._names_of(lesson.route))

    def _names_of(self, route: KnownRoute) -> list[str]:
        return [name for name in route.placeholders if name in self._placeholders]
