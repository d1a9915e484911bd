"""A plan's placeholders: each `{"$step": name}` whose name is no step's. A route fills them.

Such a plan cannot run by itself, so no plan that runs has any, and the saved format needs no new syntax.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from portact.agents.planning.step import PlanStep
from portact.agents.planning.step_refs import STEP, Link, is_sound, links_in, replaced, source
from portact.errors import DefinitionError


def placeholders(steps: Sequence[PlanStep]) -> list[str]:
    """The names of the placeholders, each once."""
    ids = {step.id for step in steps}
    links = [link for step in steps for link in links_in(step.arguments) if is_sound(link)]
    open_links = [link for link in links if source(link) not in ids]
    for link in open_links:
        if link.get("path") not in (None, ""):
            raise DefinitionError(f"The plan has no step {source(link)!r}, and a placeholder takes no path.")
    return list(dict.fromkeys(map(source, open_links)))


def filled(steps: Sequence[PlanStep], values: Mapping[str, Any]) -> list[PlanStep]:
    """The steps with `values` written in. An argument whose placeholder has no value is left out."""
    names = set(placeholders(steps))

    def value_of(link: Link) -> Any:
        return values.get(source(link)) if source(link) in names else link

    def is_left_out(argument: Any) -> bool:
        return isinstance(argument, dict) and STEP in argument and value_of(argument) is None

    result = []
    for step in steps:
        arguments = {name: argument for name, argument in step.arguments.items() if not is_left_out(argument)}
        after = [id for id in step.after if id not in names]
        result.append(step.model_copy(update={"arguments": replaced(arguments, value_of), "after": after}))
    return result
