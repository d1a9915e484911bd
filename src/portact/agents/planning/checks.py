"""Validating a plan before any of it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from portact.agents.planning.step import PlanStep, dependencies
from portact.agents.planning.step_refs import STEP, is_valid_ref, refs_in
from portact.calls.arguments.faults import InvalidArguments
from portact.calls.spec import parameters_of
from portact.errors import ActionError, DefinitionError
from portact.schema.size_limits import MAX_ARGUMENT_SIZE, size_violation
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit

MAX_STEPS = 10_000
_MAX_FAULTS = 100
_MAX_CYCLES = 10


def check(
    steps: Sequence[PlanStep],
    actions: Toolkit,
    *,
    has_model: bool = True,
    finished: Collection[str] = (),
    max_steps: int = MAX_STEPS,
) -> None:
    """Raise one `DefinitionError` with every fault. `finished` are steps of an earlier plan."""
    found = list(islice(_faults(steps, actions, has_model, finished, max_steps), _MAX_FAULTS + 1))
    if len(found) > _MAX_FAULTS:
        found[-1] = "and more"
    if found:
        raise DefinitionError("\n- ".join(["The plan cannot run:", *found]))


def _faults(
    steps: Sequence[PlanStep], actions: Toolkit, has_model: bool, finished: Collection[str], max_steps: int
) -> Iterator[str]:
    if len(steps) > max_steps:
        yield f"it has {len(steps):,} steps, and the limit is {max_steps:,}. Use fewer"
        steps, finished = steps[:max_steps], {*finished, *(step.id for step in steps)}
    ids = Counter(step.id for step in steps)
    for id, count in ids.items():
        if count > 1:
            yield f"{count} steps have the id {id!r}. Give each its own"
    graph: dict[str, list[str]] = {id: [] for id in ids}
    for step in steps:
        needed = dependencies(step)
        graph[step.id] += needed
        unknown = (_no_step(id, actions) for id in needed if id not in ids and id not in finished)
        yield from (
            f"step {step.id!r}: {fault}" for fault in (*_step_faults(step, actions, has_model), *unknown)
        )
    yield from islice(_cycles(graph), _MAX_CYCLES)


def _step_faults(step: PlanStep, actions: Toolkit, has_model: bool) -> Iterator[str]:
    if (step.action is None) == (not step.question):
        yield 'give either "action" or "question"'
    elif step.action is None and not has_model:
        yield "it is a question for a model, and there is none. Pass llm="
    elif step.action is not None and step.action not in actions:
        known = ", ".join(action.tool_name for action in actions) or "none"
        yield f"there is no action {step.action[:100]!r}. The actions are: {known}"
    if fault := size_violation(step.arguments, MAX_ARGUMENT_SIZE):
        yield f"the arguments are {fault}"
    elif STEP in step.arguments:
        yield f'"arguments" needs the names of parameters, as in {{"name": {{"{STEP}": "a"}}}}'
    else:
        if not all(map(is_valid_ref, refs_in(step.arguments))):
            yield 'write a result as {"$step": "a"}, and a part of it as {"$step": "a", "path": "rows.0"}'
        if step.action is not None and step.action in actions:
            yield from _argument_faults(step, actions[step.action])


def _argument_faults(step: PlanStep, action: BaseAction) -> list[str]:
    """The faults in a step's literal arguments. Those that refer to other steps cannot be checked yet."""
    parameters = parameters_of(action)
    names = {name: name for name in parameters.names} | {a: n for n, a in parameters.aliases.items()}
    is_open = parameters.schema.get("additionalProperties") is not False
    deferred = {
        key for key, value in step.arguments.items() if (key in names or is_open) and any(refs_in(value))
    }
    try:
        parameters.bind({key: value for key, value in step.arguments.items() if key not in deferred})
    except InvalidArguments as error:
        meant = {names.get(key, key) for key in deferred}
        unknowable = {label for label, name in names.items() if name in meant} | deferred
        if deferred:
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


def _no_step(id: str, actions: Toolkit) -> str:
    advice = ". That is an action: start with a step that calls it, and name that step's id"
    return f"there is no step {id[:200]!r}{advice if id in actions else ''}"
