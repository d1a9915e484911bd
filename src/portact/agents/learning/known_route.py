"""`KnownRoute`: a plan that runs have agreed on, and what its questions have looked like."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise

from portact.agents.learning.callers import MIN_CALLERS, Agreement, Asker
from portact.agents.learning.example import Example, Scalar
from portact.agents.learning.words import Slots, Words
from portact.agents.planning.placeholders import filled
from portact.agents.planning.plan import Plan
from portact.text.mentions import number_in

MIN_RUNS = 3
MIN_QUESTIONS_FOR_CONSTANTS = 10
PROBATION = 10
"""How many checks in a row a route must pass after it has failed an audit."""

_RECENT_ANSWERS = 20


def _digits(text: str) -> str | None:
    number = number_in(text)
    return None if number is None else str(number)


SPELLINGS: dict[str, Callable[[str], Scalar | None]] = {
    "as written": str,
    "number": number_in,
    "lower case": str.lower,
    "upper case": str.upper,
    "title case": str.title,
    "digits": _digits,
}
"""The ways in which an agent turns the words of a question into a value."""


class KnownRoute:
    """One route of a scope.

    Args:
        side_effects: For the name of each action that is not read-only, whether it may be served.

    Attributes:
        obstacle: Why it is never served, if there is a reason.
        answers: Its latest runs that came with an answer.
        steps: Its plan, with every placeholder that any of its runs had.
        placeholders: How many runs had each.
        words: How often its questions had each word, with values masked.
        pairs: The neighbouring words of its questions.
        combinations: How often each set of placeholders was filled.
        checks: How often it was guessed for a question that the agent then answered.
        agreed: How many of those guesses were the agent's own calls.
        probation: How many more checks it must pass before it is served again.
    """

    def __init__(self, first: Example, side_effects: Mapping[str, bool]) -> None:
        self.id, self.has_constants = first.route_id, first.has_constants
        self.obstacle = first.obstacle
        for name in first.tools:
            if not side_effects.get(name, True):
                self.obstacle = f"{name} is not read-only, and is not named in allow="
        self.has_side_effect = any(name in side_effects for name in first.tools)
        self.steps = [step.model_copy(deep=True) for step in first.steps]
        self.name = first.route_name
        self.examples: list[Example] = []
        self.questions: set[tuple[str, ...]] = set()
        self.callers = Agreement()
        self.placeholders: Counter[str] = Counter()
        self.words: Counter[str] = Counter()
        self.pairs: set[tuple[str, str]] = set()
        self.combinations: Counter[frozenset[str]] = Counter()
        self.answers: deque[Example] = deque(maxlen=_RECENT_ANSWERS)
        self.had_choice = False
        self.checks = self.agreed = self.probation = 0
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._times_in_deps: Counter[str] = Counter()

    def add(self, example: Example) -> None:
        """Count one more run of this route."""
        words, slots = example.words, example.slots
        masked = words.masked(slots)
        self.examples.append(example)
        self.questions.add(tuple(words.lower))
        self.callers.add(example)
        self._times_in_deps.update(name for name, each in example.values.items() if each.is_in_deps)
        self.placeholders.update(slots.keys())
        self.words.update(masked)
        self.pairs.update(pairs_of(masked))
        self.combinations[frozenset(slots)] += 1
        self.had_choice |= example.had_choice
        if example.answer is not None:
            self.answers.append(example)
        for own, step in zip(self.steps, example.steps, strict=True):
            own.arguments = own.arguments | step.arguments
        for name, value in example.arguments.items():
            text = words.between(slots[name])
            self._spellings[name].update({way: int(spell(text) == value) for way, spell in SPELLINGS.items()})

    @property
    def required(self) -> list[str]:
        """The placeholders that all of its runs had."""
        return [name for name, runs in self.placeholders.items() if runs == len(self.examples)]

    def is_filled_by(self, names: Collection[str]) -> bool:
        """Whether these placeholders include all the required ones."""
        return all(name in names for name in self.required)

    def values_in(self, words: Words, slots: Slots) -> dict[str, Scalar] | None:
        """The values that these words give, spelt as the agent mostly does. `None` if one cannot be read."""
        values = {}
        for name, places in slots.items():
            ways = self._spellings[name]
            value = SPELLINGS[max(ways, key=ways.__getitem__)](words.between(places))
            if value is None:
                return None
            values[name] = value
        return values

    def is_open_to(self, asker: Asker, values: Mapping[str, Scalar]) -> bool:
        """Whether each value that has mostly been the caller's own, such as a user's id, is so again."""
        return all(
            2 * self._times_in_deps[name] <= self.placeholders[name] or str(value).lower() in asker.values
            for name, value in values.items()
        )

    def plan(self, values: Mapping[str, Scalar]) -> Plan:
        """Its plan with these values written in."""
        return Plan(steps=filled(self.steps, values))

    def fault(self, caller: Asker) -> str | None:
        """Why the plan may not be run for this caller, whatever the question is."""
        if self.obstacle is not None:
            return self.obstacle
        if len(self.examples) < MIN_RUNS:
            return f"it needs {MIN_RUNS} runs that agree, and has {len(self.examples)}"
        if self.has_constants and len(self.questions) < MIN_QUESTIONS_FOR_CONSTANTS:
            return (
                f"an argument is not in the question, so it needs {MIN_QUESTIONS_FOR_CONSTANTS} different "
                f"questions that agree on it, and has {len(self.questions)}"
            )
        if self.has_constants and not self.callers.holds_for(caller):
            return f"an argument may come from deps, so it needs {MIN_CALLERS} callers that agree on it"
        if self.probation:
            return f"it disagreed with the agent, and must first pass {self.probation} more checks"
        return None


def pairs_of(words: list[str]) -> list[tuple[str, str]]:
    """Each two neighbouring words, with marks for the start and the end."""
    return list(pairwise(["<start>", *words, "<end>"]))
