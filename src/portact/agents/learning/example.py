"""`Example`: what is kept of one run. All that the router knows is worked out from a list of these."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from portact.agents.learning.words import Slots, Words, is_learnable
from portact.agents.planning.step import PlanStep
from portact.agents.planning.step_refs import STEP, referenced_id, refs_in
from portact.stores.keys import value_key
from portact.text.mentions import leaves

Scalar = str | int | float

ANYONE = ""
"""The caller of a run that had no `deps`."""


def short_hash(value: Any) -> str:
    """Eight characters that are equal for equal data."""
    return value_key(value)[:8]


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Filling(_Data):
    """A placeholder's value in one run, and the words of the question that gave it.

    Attributes:
        is_in_deps: The run's `deps` held the value too.
    """

    start: int
    stop: int
    value: Scalar
    is_in_deps: bool = False


class AnswerPattern(_Data):
    """An answer with the values of its run taken out.

    Attributes:
        texts: The fixed text before, between and after the values. Empty if the answer cannot be reused.
        sources: For each value, every place that it may have come from, with the formats that give it.
        hashes: A hash of each value in the results, by its path.
        kinds: The kind of each value in the results, such as zero, true or text.
        borrowed: The words of the fixed text that are also in the results, as a first name may be.
    """

    texts: list[str] = Field(default_factory=list)
    sources: list[dict[str, list[str]]] = Field(default_factory=list)
    hashes: dict[str, str] = Field(default_factory=dict)
    kinds: dict[str, str] = Field(default_factory=dict)
    borrowed: list[str] = Field(default_factory=list)


class Example(_Data):
    """One run. It holds the question and the plan, and no result.

    Attributes:
        steps: The calls, with placeholders and links. A run with no call has none.
        values: What filled each placeholder.
        tools: A hash of each action's definition, by name.
        obstacle: Why the plan must never be served, if there is a reason.
        has_constants: Some argument came neither from the question nor from a result.
        had_choice: Some argument was taken from a list of several results.
        outlines: For each step but the last, the kind of each value in its result. See `outline_of`.
        caller: A hash of the run's `deps`.
        caller_parts: A hash of each value in them.
        requests: How many model requests the agent made.
        weight: How many questions this one stands for. That is more than 1 for an audit.
        llm_agreed: Whether the router's `llm` chose the same calls, if it was asked and did not decline.
    """

    query: str
    steps: list[PlanStep] = Field(default_factory=list)
    values: dict[str, Filling] = Field(default_factory=dict)
    tools: dict[str, str] = Field(default_factory=dict)
    obstacle: str | None = None
    has_constants: bool = False
    had_choice: bool = False
    outlines: dict[str, dict[str, str]] = Field(default_factory=dict)
    caller: str = ANYONE
    caller_parts: list[str] = Field(default_factory=list)
    answer: AnswerPattern | None = None
    requests: int = Field(default=0, ge=0)
    weight: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    llm_agreed: bool | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not is_learnable(self.query):
            raise ValueError("the question is empty or too long")
        if not all(0 <= each.start < each.stop <= len(self.words) for each in self.values.values()):
            raise ValueError("a value lies outside the question")
        if {step.action for step in self.steps} != self.tools.keys():
            raise ValueError("the steps and the tools name different actions")
        return self

    def has_text(self, text: str) -> bool:
        """Whether the question, a constant or the answer's fixed text has this text, in any letter case."""
        arguments = [step.arguments for step in self.steps]
        constants = [str(value) for path, value in leaves(arguments) if path[-1] not in (STEP, "path")]
        kept = [self.query, *constants, *(self.answer.texts if self.answer else ())]
        return any(text.casefold() in each.casefold() for each in kept)

    def to_data(self) -> dict[str, Any]:
        """The example as JSON data, for a file or a store."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @cached_property
    def words(self) -> Words:
        """The question's words."""
        return Words(self.query)

    @property
    def slots(self) -> Slots:
        """Where each value stands."""
        return {name: range(each.start, each.stop) for name, each in self.values.items()}

    @property
    def arguments(self) -> dict[str, Scalar]:
        """Each placeholder's value."""
        return {name: each.value for name, each in self.values.items()}

    @property
    def route_name(self) -> str:
        """Its actions, in order."""
        return " > ".join(step.action or "" for step in self.steps)

    @cached_property
    def route_id(self) -> str:
        """Equal for runs that made the same calls. Their questions may fill different parameters."""
        used = [referenced_id(ref) for step in self.steps for ref in refs_in(step.arguments)]
        optional = [{STEP: name} for name in self.values if used.count(name) == 1]
        calls = [
            [step.action, {name: value for name, value in step.arguments.items() if value not in optional}]
            for step in self.steps
        ]
        return short_hash([calls, self.obstacle])
