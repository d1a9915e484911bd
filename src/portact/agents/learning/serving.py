"""Running a learned plan for one question, and wording its answer."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, Field

from portact.agents.learning.answers import agreed_patterns, has_usual_values, worded
from portact.agents.learning.callers import Asker
from portact.agents.learning.example import AnswerPattern, Scalar
from portact.agents.learning.known_route import KnownRoute
from portact.agents.learning.outlines import UsualResult, usual_results
from portact.agents.learning.tracing import outlines_of, picks_among_several
from portact.agents.planning import prompts
from portact.agents.planning.execution import DEFAULT_CONCURRENCY, Execution, Outputs
from portact.agents.planning.plan import Plan, PlanResult
from portact.agents.route_reply import RouteReply, Wording
from portact.agents.route_targets import plain_outcome
from portact.calls.result_data import result_data
from portact.calls.spec import parameters_of
from portact.concurrency.cancel_scope import CancelScope, active_scope
from portact.concurrency.waiting import Waiter
from portact.errors import ActionError, DefinitionError
from portact.guard.driver import Outcome
from portact.models.conversation import message
from portact.models.llm import LLM
from portact.run.run import Run, active_run
from portact.tools.toolkit import Toolkit


class FilledPlan(BaseModel):
    """All that is needed to answer one question. A saved request keeps it, as the router goes on learning.

    Attributes:
        route: The route's id.
        patterns: The agent's wording, if its runs agreed on one.
        had_choice: Whether the agent has taken an item from a list of several on this route.
        usual: What the results of its steps have been like, by id.
    """

    route: str
    plan: Plan
    values: dict[str, Scalar]
    patterns: list[AnswerPattern]
    had_choice: bool
    usual: dict[str, UsualResult] = Field(default_factory=dict)


class PlanRunner:
    """Fills, runs and words the plans of one router.

    Args:
        replies: The user's wording for the routes that end with an action, by that action's name.
    """

    def __init__(self, actions: Toolkit, replies: Mapping[str, Wording], llm: LLM | None) -> None:
        self._actions, self._llm = actions, llm
        if not isinstance(replies, Mapping):
            raise DefinitionError('reply is a dict, such as {"track": "It is in {result[city]}."}.')
        self._replies = {}
        nameable = actions if replies else ()  # A catalogue builds an action's parameters only on demand.
        names = {name for action in nameable for name in (action.name, *parameters_of(action).names)}
        for name, wording in replies.items():
            if name not in actions:
                raise DefinitionError(
                    f"reply names {name!r}, which is no action. Name a route's last action."
                )
            label = f"The reply for {name!r}"
            self._replies[actions[name].name] = RouteReply(
                wording, label, "result", sorted(names - {"result"})
            )

    def fill(self, route: KnownRoute, values: dict[str, Scalar], caller: Asker) -> FilledPlan | None:
        """The route's plan with these values, or `None` if they are not for this caller or these actions."""
        if not route.is_open_to(caller, values):
            return None
        plan = route.plan(values)
        if route.has_side_effect:
            for earlier, step in pairwise(plan.steps):  # Side effects keep the agent's order.
                step.after = [earlier.id]
        try:
            plan.check(self._actions)
        except DefinitionError:
            return None
        patterns = agreed_patterns(route.answers, caller) if has_usual_values(route.answers, values) else []
        return FilledPlan(
            route=route.id,
            plan=plan,
            values=values,
            patterns=patterns,
            had_choice=route.had_choice,
            usual=usual_results(route.examples),
        )

    def needs_a_person(self, filled: FilledPlan) -> bool:
        """Whether some action of the plan may have to pause for approval."""
        actions = (self._actions[step.action or ""] for step in filled.plan.steps)
        return any(action.requires_approval and action.approver is None for action in actions)

    async def answer(
        self, filled: FilledPlan, run: Run, query: str, wait: Waiter, *, as_text: bool
    ) -> Outcome:
        """Run the plan. Raises `ActionError` if it fails. Without `as_text`, no model words the answer."""
        steps = filled.plan.steps
        filled.plan.check(self._actions)  # Another worker may have filled it.
        check = partial(_check_results, filled, set())
        inner = Run(parent=active_run(), reports_tools=True)
        execution = Execution(self._actions, inner, wait, None, DEFAULT_CONCURRENCY, before_step=check)
        done = PlanResult(filled.plan, await execution.perform(steps, {}))
        run.answer_came_from(None)
        for id, failure in done.failed.items():
            raise ActionError(f"Step {id!r} failed: {failure.removeprefix('Error: ')}")
        check(done.outputs)
        results = {step.id: result_data(done[step.id]) for step in steps if filled.patterns}
        if (text := worded(filled.patterns, filled.values, results)) is not None:
            return Outcome(text, done)
        if (reply := self._replies.get(steps[-1].action or "")) is not None:
            values: dict[str, Any] = {**filled.values, **{id: done[id] for id in done}, "result": done.output}
            return Outcome(await reply.write(values, wait), done)
        if as_text and self._llm is not None and (text := await _written(self._llm, done, run, query, wait)):
            return Outcome(text, done)
        run.answer_came_from(None)
        return plain_outcome(run, done.outputs[steps[-1].id], done)


def _check_results(filled: FilledPlan, checked: set[str], outputs: Outputs) -> None:
    """Raise `ActionError` for a result after which the agent might not make the plan's next call."""
    steps = filled.plan.steps
    unread = [step.id for step in steps[:-1] if step.id in outputs and step.id not in checked]
    results = {id: result_data(outputs[id].output_value) for id in unread if outputs[id].ok}
    checked.update(results)
    if not filled.had_choice and picks_among_several(steps, results):
        raise ActionError("A result has several items, and the agent has only been seen with one.")
    for id, outline in outlines_of(steps, results).items():
        if id in filled.usual and not filled.usual[id].allows(outline):
            raise ActionError(f"The result of {id!r} is unlike those that the agent has been seen with.")


async def _written(llm: LLM, done: PlanResult, run: Run, query: str, wait: Waiter) -> str | None:
    """A model's wording, or `None` if it gives none in half the time left. The results are there already."""
    results = prompts.section("The steps:", prompts.report(done, in_full=True))
    asked = [message("system", prompts.WRITER), message("user", query, results)]
    scope = CancelScope(run.time_left and run.time_left / 2, active_scope())
    job = wait.job(partial(llm._complete, asked, wait))
    try:
        await wait.run_in_scope(scope, job)
    finally:
        scope.close()
    run.check()
    if scope.cancelled or job.future.exception() is not None:
        return None
    reply = job.future.result()
    return None if reply.truncated else reply.text.strip()
