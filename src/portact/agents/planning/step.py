"""One step of a plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from portact.agents.planning.step_refs import is_valid_ref, named_part, referenced_id, refs_in, resolve_ref
from portact.calls.output import ActionOutput
from portact.calls.spec import parameters_of
from portact.tools.toolkit import Toolkit


class PlanStep(BaseModel):
    """A call of an action, or a question for a model.

    Attributes:
        id: The name by which other steps take its result.
        question: In place of `action`. The model is shown the task, `arguments`, and the results of `after`.
        arguments: At any depth, `{"$step": id}` stands for that step's result, and
            `{"$step": id, "path": "rows.0.year"}` for a part of it.
        after: Steps that must succeed first, besides those whose results it takes.
    """

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: str = Field(min_length=1, max_length=200)
    action: str | None = None
    question: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    after: list[str] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Models write null for what they leave out."""
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


def input_steps(step: PlanStep) -> list[str]:
    """The steps whose results `step` takes as arguments."""
    return [referenced_id(ref) for ref in refs_in(step.arguments) if is_valid_ref(ref)]


def dependencies(step: PlanStep) -> list[str]:
    """Every step that `step` waits for, once."""
    return list(dict.fromkeys([*input_steps(step), *step.after]))


def referenced_values(
    step: PlanStep, outputs: Mapping[str, ActionOutput], actions: Toolkit
) -> dict[int, Any]:
    """The value of each of the step's references, by the reference's identity. Raises `ActionError`."""
    values = {id(ref): resolve_ref(ref, outputs) for ref in refs_in(step.arguments)}
    if step.action is not None:
        parameters = parameters_of(actions[step.action])
        for name, given in step.arguments.items():
            if id(given) in values:
                values[id(given)] = named_part(values[id(given)], name, parameters.types_of(name))
    return values
