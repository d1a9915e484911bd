"""`Knowledge`: all that one scope has learned. It guesses each run before it learns it, as a check."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from portact.agents.learning.callers import Asker
from portact.agents.learning.example import Example, Scalar
from portact.agents.learning.gates import Gates
from portact.agents.learning.known_route import MIN_RUNS, PROBATION, KnownRoute, pairs_of
from portact.agents.learning.reader import MAX_PLACEHOLDERS, MAX_ROUTES, Reader, Reading
from portact.agents.learning.record import ScoredRecord
from portact.agents.learning.tally import Tally, checks_needed
from portact.agents.learning.vocabulary import Vocabulary
from portact.agents.learning.words import Words


class Guess(NamedTuple):
    """A reading of a question that has passed the gates.

    Attributes:
        evidence: The numbers from which the record scores it.
        value_kinds: Each value's placeholder, and whether the value is a known one.
        has_known_wording: But for its values, the question has been asked before, and always took this route.
    """

    route: KnownRoute
    values: dict[str, Scalar]
    evidence: list[float]
    value_kinds: list[tuple[str, bool]]
    has_known_wording: bool


class Knowledge:
    """The routes of one scope, its models and its records. The same examples in the same order give the same.

    It is not safe for threads.

    Attributes:
        known_wordings: The record of guesses whose wording was known. It fills up first.
        scored: The record of all guesses.
        llm_record: That of the router's `llm`.
    """

    def __init__(self, precision: float, side_effects: Mapping[str, bool]) -> None:
        self.examples: list[Example] = []
        self.routes: dict[str, KnownRoute] = {}
        self.known_wordings, self.llm_record = Tally(precision), Tally(precision)
        self.scored = ScoredRecord(precision)
        self._precision, self._side_effects = precision, side_effects
        self._vocabulary = Vocabulary()
        self._reader, self._gates = Reader(self._vocabulary), Gates(self._vocabulary)
        self._routes_of_wording: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._value_checks: Counter[tuple[tuple[str, bool], bool]] = Counter()

    def match(self, words: Words, caller: Asker) -> Guess | None:
        """The guess for a question, if it is sure enough to be served."""
        guess = self._guess(words)
        if guess is None or not self._is_sure(guess) or self.why_not_served(guess.route, caller):
            return None
        return guess

    def nearest(self, words: Words, caller: Asker) -> list[KnownRoute]:
        """The routes that may be run for this caller, likeliest first."""
        return [route for route in self._reader.nearest(words) if route.fault(caller) is None]

    def why_not_served(self, route: KnownRoute, caller: Asker) -> str | None:
        """Why no question at all is answered with this route."""
        if (fault := route.fault(caller)) is not None:
            return fault
        if not self._reader.has_room_for(route):
            return f"a scope has room for {MAX_ROUTES} routes and {MAX_PLACEHOLDERS} names of placeholders"
        if route.agreed < MIN_RUNS:
            return f"it needs {MIN_RUNS} guesses that agree with the agent, and has {route.agreed}"
        if self.scored.is_proven or self.known_wordings.is_proven:
            return None
        record = self.known_wordings
        if record.is_failing:
            return (
                f"only {record.agreed} of {len(record)} guesses of known wordings agreed with the agent, "
                f"and no other guesses reach a precision of {self._precision:g} yet"
            )
        needed = checks_needed(self._precision)
        return f"a precision of {self._precision:g} needs {needed} checks, and has {len(record)}"

    def learn(self, example: Example) -> None:
        """Check the guess for a run's question, and then learn the run."""
        words, slots = example.words, example.slots
        if (guess := self._guess(words)) is not None:
            self._check(guess, example)
        if example.llm_agreed is not None:
            self.llm_record.add(example.llm_agreed, 1.0)
        self.examples.append(example)
        masked, route = words.masked(slots), None
        if example.steps:
            route = self.routes.get(example.route_id) or KnownRoute(example, self._side_effects)
            self.routes[route.id] = route
            route.add(example)
            self._gates.add(route, masked)
        self._reader.train(words, route, slots)
        self._vocabulary.add(words, slots)
        self._routes_of_wording[tuple(masked)].add(example.route_id)

    def _guess(self, words: Words) -> Guess | None:
        reading = self._reader.read(words)
        if reading is None or reading.route.obstacle is not None or not reading.slots_chance:
            return None
        route, slots = reading.route, reading.slots
        if not route.is_filled_by(slots) or not self._gates.allow(route, words, slots):
            return None
        if (values := route.values_in(words, slots)) is None:
            return None
        masked = words.masked(slots)
        seen = {name: self._vocabulary.times_seen(words, name, places) for name, places in slots.items()}
        kinds = [(name, here > 0) for name, (here, _) in seen.items()]
        is_known = self._routes_of_wording.get(tuple(masked)) == {route.id}
        evidence = [
            *_wording_evidence(reading, masked),
            is_known,
            *self._value_evidence(kinds, seen.values()),
        ]
        return Guess(route, values, evidence, kinds, is_known)

    def _value_evidence(self, kinds: list[tuple[str, bool]], seen: Iterable[tuple[int, int]]) -> list[float]:
        """How often such values were guessed rightly before, and how often they filled other placeholders."""
        checks = self._value_checks
        error_rates = [_share(checks[kind, False], checks[kind, True]) for kind in kinds]
        return [
            _log_odds(1 - max(error_rates)) if kinds else 0.0,
            bool(kinds),
            sum(not is_known for _, is_known in kinds),
            max((elsewhere / (here + elsewhere + 1) for here, elsewhere in seen), default=0.0),
        ]

    def _is_sure(self, guess: Guess) -> bool:
        if guess.has_known_wording and self.known_wordings.is_proven:
            return True
        return self.scored.is_sure(guess.evidence)

    def _check(self, guess: Guess, example: Example) -> None:
        route, values = guess.route, example.arguments
        is_right = route.id == example.route_id and guess.values == values
        if is_right:
            route.probation = max(0, route.probation - 1)
        elif self._is_sure(guess):
            route.probation = PROBATION
        route.checks += 1
        route.agreed += is_right
        for kind in guess.value_kinds:
            self._value_checks[kind, guess.values[kind[0]] == values.get(kind[0])] += 1
        self.scored.add(guess.evidence, is_right, example.weight)
        if guess.has_known_wording:
            self.known_wordings.add(is_right, example.weight)


def _wording_evidence(reading: Reading, masked: list[str]) -> list[float]:
    """The models' confidence, how much of the wording is new to the route, and the route's own record."""
    route, pairs = reading.route, pairs_of(masked)
    new_pairs = sum(pair not in route.pairs for pair in pairs)
    return [
        _log_odds(reading.route_chance * reading.slots_chance),
        1.0,
        _log_odds(reading.route_chance) / 4,
        sum(word not in route.words for word in masked),
        new_pairs / len(pairs),
        new_pairs / 4,
        route.combinations[frozenset(reading.slots)] == 0,
        _log_odds(_share(route.agreed, route.checks - route.agreed)),
    ]


def _share(some: int, others: int) -> float:
    """`some` as a share of both, drawn towards a half while there are few."""
    return (some + 0.5) / (some + others + 1)


def _log_odds(chance: float) -> float:
    bounded = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(bounded / (1 - bounded))
