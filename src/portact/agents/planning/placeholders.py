"""A plan's placeholders: each `{"$step": name}` whose name is no step's. A route fills them.

Such a plan cannot run by itself, so no plan that runs has any, and the saved format needs no new syntax.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from portact.agents.planning.step import PlanStep
from portact.agents.planning.step_refs import STEP, StepRef, is_valid_ref, referenced_id, refs_in, replaced
from portact.errors import DefinitionError


def placeholders(steps: Sequence[PlanStep]) -> list[str]:
    """The names of the placeholders, each once."""
    ids = {step.id for step in steps}
    refs = [ref for step in steps for ref in refs_in(step.arguments) if is_valid_ref(ref)]
    open_refs = [ref for ref in refs if referenced_id(ref) not in ids]
    for ref in open_refs:
        if ref.get("path") not in (None, ""):
            raise DefinitionError(
                f"The plan has no step {referenced_id(ref)!r}, and a placeholder takes no path."
            )
    return list(dict.fromkeys(map(referenced_id, open_refs)))


def filled(steps: Sequence[PlanStep], values: Mapping[str, Any]) -> list[PlanStep]:
    """The steps with `values` written in. An argument whose placeholder has no value is left out."""
    names = set(placeholders(steps))

    def value_of(ref: StepRef) -> Any:
        return values.get(referenced_id(ref)) if referenced_id(ref) in names else ref

    def is_left_out(argument: Any) -> bool:
        return isinstance(argument, dict) and STEP in argument and value_of(argument) is None

    result = []
    for step in steps:
        arguments = {name: argument for name, argument in step.arguments.items() if not is_left_out(argument)}
        after = [id for id in step.after if id not in names]
        result.append(step.model_copy(update={"arguments": replaced(arguments, value_of), "after": after}))
    return result
