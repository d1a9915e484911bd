"""Mending a new plan that names steps which it does not have.

The planner is shown the steps that failed or were skipped, and small models go on using those ids.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from portact.agents.planning.merging import unused_id, with_renamed_refs
from portact.agents.planning.step import PlanStep, dependencies
from portact.tools.toolkit import Toolkit


def mended(
    proposed: Sequence[PlanStep],
    finished: Sequence[PlanStep],
    undone: Mapping[str, PlanStep],
    skipped: set[str],
    actions: Toolkit,
) -> list[PlanStep]:
    """The steps, with each reference that has only one reading made good. Any other is left to the check.

    Args:
        undone: The steps of earlier plans that failed or were skipped, by id.
        skipped: The ids of those among them that never ran.
    """
    steps, done = list(proposed), {step.id for step in finished}
    ids = {step.id for step in steps} | done
    for position, step in enumerate(steps):  # It grows as skipped steps are taken over.
        renamed = {}
        for id in dependencies(step):
            if id in ids:
                continue
            others = [other for other in steps if other.id != step.id]
            if (meant := _step_meant(id, others, finished, undone)) is not None:
                renamed[id] = meant
            elif id in skipped:
                steps.append(_taken_over(undone[id], undone, actions))
                ids.add(id)
        step = with_renamed_refs(step, renamed)
        if _is_read_only(step, actions):  # It is safe in any order.
            step.after = [id for id in step.after if id in ids]
        steps[position] = step
    return _with_fresh_ids(steps[len(proposed) :] + steps[: len(proposed)], done)


def usable_steps(finished: Sequence[PlanStep], undone: Mapping[str, PlanStep]) -> str:
    """Tells the planner which ids it can use, after it has used another."""
    done = ", ".join(step.id for step in finished) or "none"
    return (
        f"Name only steps of this plan, or steps that are done ({done}). "
        f"These have no result, so write again any that is needed: {', '.join(undone)}."
    )


def _taken_over(step: PlanStep, undone: Mapping[str, PlanStep], actions: Toolkit) -> PlanStep:
    """A skipped step, without the old plan's order among reads. With the new order, that can make a cycle."""
    if not _is_read_only(step, actions):
        return step
    after = [id for id in step.after if id not in undone or not _is_read_only(undone[id], actions)]
    return step.model_copy(update={"after": after})


def _is_read_only(step: PlanStep, actions: Toolkit) -> bool:
    return step.action is not None and step.action in actions and actions[step.action].read_only


def _step_meant(
    id: str, others: Sequence[PlanStep], finished: Sequence[PlanStep], undone: Mapping[str, PlanStep]
) -> str | None:
    """The one step that tries an undone step again, or whose action's name was written in place of its id."""
    if id in undone:
        fitting = [step for step in others if step.action is not None and step.action == undone[id].action]
    else:
        fitting = [step for step in (*others, *finished) if step.action == id]
    return fitting[0].id if len({step.id for step in fitting}) == 1 else None


def _with_fresh_ids(steps: list[PlanStep], done: set[str]) -> list[PlanStep]:
    """A step that names its own id, which a finished step had too, means that one. It gets another id."""
    taken = done | {step.id for step in steps}
    fresh = {step.id: unused_id(step.id, taken) for step in steps if step.id in done & {*dependencies(step)}}
    result = []
    for step in steps:
        renamed = with_renamed_refs(step, {old: new for old, new in fresh.items() if old != step.id})
        result.append(renamed.model_copy(update={"id": fresh.get(step.id, step.id)}))
    return result
