"""A new plan joined to what has finished, so that nothing finished runs again, whatever the planner wrote."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter

from portact.agents.planning.step import PlanStep, needs, sources
from portact.agents.planning.step_refs import STEP, follow, replaced, source
from portact.calls.output import ActionOutput
from portact.errors import ActionError
from portact.schema.names import tool_name
from portact.stores.keys import call_key

Outputs = Mapping[str, ActionOutput]


def remaining_steps(
    proposed: Sequence[PlanStep], finished: Sequence[PlanStep], outputs: Outputs
) -> list[PlanStep]:
    """The checked steps of `proposed`, less those that `finished` stand for, and under ids of their own.

    Planners write the whole plan again, or start their ids afresh. So a step is known by what it does.
    """
    if not finished:
        return list(proposed)
    done = {_step_key(step, outputs): step.id for step in finished}
    done.pop(None, None)
    by_id = {step.id: step for step in proposed}
    taken = {*outputs, *by_id}
    renamed: dict[str, str] = {}
    kept: dict[str, PlanStep] = {}
    order = TopologicalSorter({step.id: [id for id in needs(step) if id in by_id] for step in proposed})
    for id in order.static_order():
        step = _rewired(by_id[id], renamed)
        if (same := done.get(_step_key(step, outputs))) is not None:
            renamed[id] = same
        else:
            renamed[id] = step.id = _fresh(id, taken) if id in outputs else id
            kept[id] = step
    return [kept[step.id] for step in proposed if step.id in kept]


def _step_key(step: PlanStep, outputs: Outputs) -> Hashable | None:
    """What a step does. `None` while that depends on a result that is still to come."""
    seen = step.after if step.action is None else ()
    if not all(id in outputs for id in (*sources(step), *seen)):
        return None
    try:
        arguments = replaced(step.arguments, lambda link: follow(link, outputs))
    except (ActionError, RecursionError):
        return None
    return call_key(tool_name(step.action or ""), arguments), step.question, frozenset(seen)


def _rewired(step: PlanStep, renamed: Mapping[str, str]) -> PlanStep:
    arguments = replaced(step.arguments, lambda link: {**link, STEP: renamed.get(source(link), link[STEP])})
    return step.model_copy(
        update={"arguments": arguments, "after": [renamed.get(id, id) for id in step.after]}
    )


def _fresh(id: str, taken: set[str]) -> str:
    number = 2
    while (fresh := f"{id}_{number}") in taken:
        number += 1
    taken.add(fresh)
    return fresh
