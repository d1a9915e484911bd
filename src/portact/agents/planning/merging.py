"""Merging a new plan with the steps that have finished, so that none of those runs again."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter

from portact.agents.planning.step import PlanStep, dependencies, input_steps, referenced_values
from portact.agents.planning.step_refs import STEP, referenced_id, replaced
from portact.calls.output import ActionOutput
from portact.errors import ActionError
from portact.schema.names import tool_name
from portact.stores.keys import call_key
from portact.tools.toolkit import Toolkit

Outputs = Mapping[str, ActionOutput]


def remaining_steps(
    proposed: Sequence[PlanStep], finished: Sequence[PlanStep], outputs: Outputs, actions: Toolkit
) -> list[PlanStep]:
    """The steps of `proposed` that repeat no finished step, with new ids where theirs are taken.

    Planners write the whole plan again, or start their ids afresh. So a step is known by what it does.
    """
    if not finished:
        return list(proposed)
    done = {_step_key(step, outputs, actions): step.id for step in finished}
    done.pop(None, None)
    by_id = {step.id: step for step in proposed}
    taken = {*outputs, *by_id}
    renamed: dict[str, str] = {}
    kept: dict[str, PlanStep] = {}
    order = TopologicalSorter(
        {step.id: [id for id in dependencies(step) if id in by_id] for step in proposed}
    )
    for id in order.static_order():
        step = with_renamed_refs(by_id[id], renamed)
        if (same := done.get(_step_key(step, outputs, actions))) is not None:
            renamed[id] = same
        else:
            step.id = unused_id(id, taken) if id in outputs else id
            renamed[id] = step.id
            kept[id] = step
    return [kept[step.id] for step in proposed if step.id in kept]


def _step_key(step: PlanStep, outputs: Outputs, actions: Toolkit) -> Hashable | None:
    """A key for what a step does, or `None` if that depends on a result that is still to come."""
    seen = step.after if step.action is None else ()
    if not all(id in outputs for id in (*input_steps(step), *seen)):
        return None
    try:
        values = referenced_values(step, outputs, actions)
        arguments = replaced(step.arguments, lambda ref: values[id(ref)])
    except (ActionError, RecursionError):
        return None
    return call_key(tool_name(step.action or ""), arguments), step.question, frozenset(seen)


def with_renamed_refs(step: PlanStep, renamed: Mapping[str, str]) -> PlanStep:
    """A copy of `step` that names other steps by their new ids."""
    arguments = replaced(
        step.arguments, lambda ref: {**ref, STEP: renamed.get(referenced_id(ref), ref[STEP])}
    )
    return step.model_copy(
        update={"arguments": arguments, "after": [renamed.get(id, id) for id in step.after]}
    )


def unused_id(id: str, taken: set[str]) -> str:
    """`id` with a number that makes it new. It is added to `taken`."""
    number = 2
    while (fresh := f"{id}_{number}") in taken:
        number += 1
    taken.add(fresh)
    return fresh
