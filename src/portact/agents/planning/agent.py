"""`PlanAndExecuteAgent`: one request plans, the plan runs, and one request writes the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Unpack

from portact.agents.driver import Outcome, Question
from portact.agents.llm import LLM
from portact.agents.messages import Calls, Message, message, standing_orders, without_tools
from portact.agents.planning import prompts
from portact.agents.planning.checks import MAX_STEPS, check
from portact.agents.planning.execution import AT_ONCE, Execution
from portact.agents.planning.merging import still_to_do
from portact.agents.planning.plan import Plan, PlanResult
from portact.agents.planning.questions import Questions
from portact.agents.planning.schema import plan_schema
from portact.agents.planning.step import PlanStep
from portact.agents.standalone import AgentLimits, StandaloneAgent, Typed, checked_llm
from portact.core.budget import check_amount
from portact.core.output import ActionOutput
from portact.core.rendering import render
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError


class PlanAndExecuteAgent(StandaloneAgent):
    """Has the model plan every call at once, and runs them in parallel. It needs no framework.

    `result.native` is a `PlanResult`. Its `plan` holds the steps that succeeded, and can be saved.

    Args:
        llm: The planner.
        actions: Actions, plain functions, any supported framework's tools, or a `Toolkit`.
        instructions: Given to every model request.
        writer: Writes the answer, and answers the steps that are questions. By default, `llm`.
        output_type: Any type that Pydantic can validate, which the answer then is. `run` takes it too.
        review: A function of the steps that are about to run, as a `Plan`, sync or async. It gives `True`
            to run them, or another `Plan` to run instead. Anything else ends the run as `"rejected"`.
        max_replans: How many more plans may follow a failed step. After that, the run fails.
        max_plan_steps: The most steps in one plan.
        max_concurrency: How many steps run at once.
        limits: Those of `SafeReactAgent`. By default `max_steps=10` model requests and `timeout=600`.
    """

    def __init__(
        self,
        llm: LLM,
        actions: Iterable[Any],
        instructions: str | None = None,
        *,
        writer: LLM | None = None,
        output_type: Any = None,
        review: Callable[[Plan], Any] | None = None,
        max_replans: int = 2,
        max_plan_steps: int = 100,
        max_concurrency: int | None = AT_ONCE,
        **limits: Unpack[AgentLimits],
    ) -> None:
        # A plan cannot loop, and looking for repeats would read every result that only passes through.
        super().__init__(llm, actions, instructions, output_type, {"max_repeats": None, **limits})
        check_amount("max_replans", max_replans, whole=True, least=0)
        check_amount("max_plan_steps", max_plan_steps, whole=True)
        check_amount("max_concurrency", max_concurrency, whole=True)
        if review is not None and not callable(review):
            raise DefinitionError(f"review is {review!r}. Give a function of the Plan.")
        self.writer = llm if writer is None else checked_llm("writer", writer)
        self._review, self._max_replans, self._at_once = review, max_replans, max_concurrency
        self._most_steps = min(max_plan_steps or MAX_STEPS, MAX_STEPS)
        self._guide, self._schema = prompts.planner(self.actions), plan_schema(self.actions)

    async def _work(self, run: Run, question: Question, typed: Typed | None, wait: Waiter) -> Outcome:
        task = _Task(self, run, question, wait)
        replans = 0
        while not (result := await task.carry_out(await task.reviewed(await task.plan()))).ok:
            if replans == self._max_replans:
                id, why = next(iter(result.failed.items()))
                run.refuse("error", f"step {id!r} failed, and no replan is left (max_replans). {why[:500]}")
            replans += 1
        return Outcome(await task.write(result, typed), result)


class _Task:
    """One run of the agent, and what it has finished so far."""

    def __init__(self, agent: PlanAndExecuteAgent, run: Run, question: Question, wait: Waiter) -> None:
        self._agent, self._run, self._query, self._wait = agent, run, question.query, wait
        self._orders = [agent.instructions, *standing_orders(question.history)]
        self._history = without_tools(Calls().mended(question.history))
        self._finished: list[PlanStep] = []
        self._outputs: dict[str, ActionOutput] = {}
        self._setbacks: list[str] = []

    async def plan(self) -> list[PlanStep]:
        so_far = PlanResult(Plan(steps=self._finished), self._outputs)
        progress = prompts.shown("So far:", prompts.report(so_far, in_full=False) + self._setbacks)
        asked = self._messages(self._agent._guide, progress, progress and prompts.REPLAN)
        steps: list[PlanStep] = await self._agent.llm._structured(
            asked, self._agent._schema, self._read, self._wait
        )
        return steps

    async def reviewed(self, steps: list[PlanStep]) -> list[PlanStep]:
        if self._agent._review is None or not steps:
            return steps
        shown = Plan(steps=steps).model_copy(deep=True)
        verdict = await self._wait.call(self._agent._review, shown)
        if verdict is not True and not isinstance(verdict, Plan):
            self._run.refuse("rejected", f"review gave {verdict!r:.200}, and not True or a Plan")
        return self._read(shown if verdict is True else verdict)  # It may have been changed in place.

    async def carry_out(self, steps: list[PlanStep]) -> PlanResult:
        agent, own, plan = self._agent, Run(parent=self._run), Plan(steps=[*self._finished, *steps])
        questions = Questions(agent.writer, self._wait, self._query, self._orders, self._history)
        execution = Execution(agent.actions, own, self._wait, questions, agent._at_once)
        outputs = await execution.perform(plan.steps, self._outputs)
        self._outputs = {id: output for id, output in outputs.items() if output.ok}
        self._finished = [step for step in plan.steps if step.id in self._outputs]
        if undone := [step for step in steps if step.id not in self._outputs]:
            self._setbacks += prompts.report(PlanResult(Plan(steps=undone), outputs), in_full=False)
            own.stop("error", "a step failed")  # The ledger holds the calls of a run that was given up.
        return PlanResult(plan, outputs)

    async def write(self, result: PlanResult, typed: Typed | None) -> Any:
        results = prompts.shown("The steps:", self._setbacks + prompts.report(result, in_full=True))
        guide, writer = results and prompts.WRITER, self._agent.writer
        if typed is None:
            return (await writer._complete(self._messages(guide, results), self._wait, speak=True)).text
        shape = f"Reply with only JSON that fits: {render(typed[0])}"
        return await writer._structured(self._messages(guide, results, shape), *typed, self._wait)

    def _read(self, written: Any) -> list[PlanStep]:
        steps = Plan.model_validate({"steps": written} if isinstance(written, list) else written).steps
        check(steps, self._agent.actions, finished=self._outputs, most=self._agent._most_steps)
        return still_to_do(steps, self._finished, self._outputs)

    def _messages(self, guide: str | None, *notes: str | None) -> list[Message]:
        system = [message("system", *self._orders, guide)] if guide or any(self._orders) else []
        return [*system, *self._history, message("user", self._query, *notes)]
