"""Everything that can be known to be wrong with a plan before any of it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from portact.agents.planning.step import PlanStep, needs
from portact.agents.planning.step_refs import STEP, is_sound, links_in
from portact.calls.arguments.faults import InvalidArguments
from portact.calls.spec import parameters_of
from portact.errors import ActionError, DefinitionError
from portact.schema.size_limits import MAX_ARGUMENT_SIZE, excess
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit

MAX_STEPS = 10_000
_MOST_FAULTS = 100
_MOST_CYCLES = 10


def check(
    steps: Sequence[PlanStep],
    actions: Toolkit,
    *,
    has_model: bool = True,
    finished: Collection[str] = (),
    most: int = MAX_STEPS,
) -> None:
    """Raise one `DefinitionError` with every fault. `finished` are steps of an earlier plan."""
    found = list(islice(_faults(steps, actions, has_model, finished, most), _MOST_FAULTS + 1))
    if len(found) > _MOST_FAULTS:
        found[-1] = "and more"
    if found:
        raise DefinitionError("\n- ".join(["The plan cannot run:", *found]))


def _faults(
    steps: Sequence[PlanStep], actions: Toolkit, has_model: bool, finished: Collection[str], most: int
) -> Iterator[str]:
    if len(steps) > most:
        yield f"it has {len(steps):,} steps, and the limit is {most:,}. Use fewer"
        steps, finished = steps[:most], {*finished, *(step.id for step in steps)}
    ids = Counter(step.id for step in steps)
    yield from (
        f"{count} steps have the id {id!r}. Give each its own" for id, count in ids.items() if count > 1
    )
    graph: dict[str, list[str]] = {id: [] for id in ids}
    for step in steps:
        graph[step.id] += (needed := needs(step))
        unknown = (f"there is no step {id[:200]!r}" for id in needed if id not in ids and id not in finished)
        yield from (f"step {step.id!r}: {fault}" for fault in (*_own(step, actions, has_model), *unknown))
    yield from islice(_cycles(graph), _MOST_CYCLES)


def _own(step: PlanStep, actions: Toolkit, has_model: bool) -> Iterator[str]:
    if (step.action is None) == (not step.question):
        yield 'give either "action" or "question"'
    elif step.action is None and not has_model:
        yield "it is a question for a model, and there is none. Pass llm="
    elif step.action is not None and step.action not in actions:
        known = ", ".join(action.tool_name for action in actions) or "none"
        yield f"there is no action {step.action[:100]!r}. The actions are: {known}"
    if fault := excess(step.arguments, MAX_ARGUMENT_SIZE):
        yield f"the arguments are {fault}"
    elif STEP in step.arguments:
        yield f'"arguments" needs the names of parameters, as in {{"name": {{"{STEP}": "a"}}}}'
    else:
        if not all(map(is_sound, links_in(step.arguments))):
            yield 'write a result as {"$step": "a"}, and a part of it as {"$step": "a", "path": "rows.0"}'
        if step.action is not None and step.action in actions:
            yield from _literals(step, actions[step.action])


def _literals(step: PlanStep, action: BaseAction) -> list[str]:
    """The call path's own verdict, less what it says of arguments whose values are still to come."""
    parameters = parameters_of(action)
    names = {name: name for name in parameters.names} | {a: n for n, a in parameters.aliases.items()}
    is_open = parameters.schema.get("additionalProperties") is not False
    to_come = {k for k, value in step.arguments.items() if (k in names or is_open) and any(links_in(value))}
    try:
        parameters.bind({key: value for key, value in step.arguments.items() if key not in to_come})
    except InvalidArguments as error:
        meant = {names.get(key, key) for key in to_come}
        unknowable = {label for label, name in names.items() if name in meant} | to_come
        if to_come:
            unknowable.add("arguments")
        return [f"{field}: {problem}" for field, problem in error.problems.items() if field not in unknowable]
    except ActionError as error:
        return [str(error)]
    except Exception:  # The author's validator tripped. The call reports that, as `mask_errors` allows.
        return []
    return []


def _cycles(graph: dict[str, list[str]]) -> Iterator[str]:
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle: list[str] = error.args[1]
            yield f"steps wait for each other in a cycle: {' -> '.join(cycle)[:500]}"
            graph = graph | {id: [] for id in cycle}
        else:
            return
