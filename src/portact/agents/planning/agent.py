"""`PlanAndExecuteAgent`: one request plans, the plan runs, and one request writes the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Unpack

from typing_extensions import TypeForm

from portact.agents.builtin import AgentLimits, BuiltinAgent, Task, checked_llm
from portact.agents.lookups import lookups_for
from portact.agents.planning import prompts
from portact.agents.planning.checks import MAX_STEPS, check
from portact.agents.planning.execution import DEFAULT_CONCURRENCY, Execution
from portact.agents.planning.mending import mended, usable_steps
from portact.agents.planning.merging import remaining_steps
from portact.agents.planning.plan import Plan, PlanResult
from portact.agents.planning.questions import Questions
from portact.agents.planning.schema import plan_schema
from portact.agents.planning.step import PlanStep
from portact.amounts import check_amount
from portact.calls.availability import is_available
from portact.calls.output import ActionOutput
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Outcome
from portact.models.conversation import CallNormalizer, message, system_prompts, without_tools
from portact.models.llm import LLM
from portact.run.run import Run
from portact.text.rendering import render
from portact.types.messages import Message
from portact.types.results import OutputT


class PlanAndExecuteAgent(BuiltinAgent[OutputT]):
    """An agent whose model plans every call at once, so that they run in parallel. It needs no framework.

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
        output_type: TypeForm[OutputT] | None = None,
        review: Callable[[Plan], Any] | None = None,
        max_replans: int = 2,
        max_plan_steps: int = 100,
        max_concurrency: int | None = DEFAULT_CONCURRENCY,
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
        self._review, self._max_replans, self._max_concurrency = review, max_replans, max_concurrency
        self._max_plan_steps = min(max_plan_steps or MAX_STEPS, MAX_STEPS)
        self._planner_prompt, self._schema = prompts.planner(self.actions), plan_schema(self.actions)

    async def _work(self, run: Run, task: Task, wait: Waiter) -> Outcome:
        planning = _Planning(self, run, task, wait)
        replans = 0
        while True:
            steps = await planning.reviewed(await planning.plan())
            result = await planning.execute(steps)
            if result.ok:
                return Outcome(await planning.write(result), result)
            if replans == self._max_replans:
                id, why = next(iter(result.failed.items()))
                run.refuse("error", f"step {id!r} failed, and no replan is left (max_replans). {why[:500]}")
            replans += 1


class _Planning:
    """One run of the agent, and what it has finished so far."""

    def __init__(self, agent: PlanAndExecuteAgent, run: Run, task: Task, wait: Waiter) -> None:
        self._agent, self._run, self._query, self._wait = agent, run, task.query, wait
        self._output = task.output
        self._system_parts = [agent.instructions, *system_prompts(task.history)]
        self._history = without_tools(CallNormalizer().repair_history(task.history))
        self._media = task.media
        made = "\n".join(each.text for each in without_tools(task.progress))
        self._made_before = made and f"Another agent has made these calls for this task already:\n{made}"
        self._finished: list[PlanStep] = []
        self._outputs: dict[str, ActionOutput] = {}
        self._failures: list[str] = []
        self._undone: dict[str, PlanStep] = {}
        self._skipped: set[str] = set()
        self._advice: str | None = None

    async def plan(self) -> list[PlanStep]:
        """Ask the planner for the steps that are left to do."""
        so_far = PlanResult(Plan(steps=self._finished), self._outputs)
        progress = prompts.section("So far:", prompts.report(so_far, in_full=False) + self._failures)
        prompt, schema = self._agent._planner_prompt, self._agent._schema
        offered = list(filter(is_available, self._agent.actions))
        if len(offered) < len(self._agent.actions):
            prompt, schema = prompts.planner(offered), plan_schema(offered)
        asked = self._messages(prompt, progress, progress and prompts.REPLAN, self._advice)
        steps: list[PlanStep] = await self._agent.llm._structured(
            asked, schema, self._read, self._wait, is_in_prompt=True
        )
        return steps

    async def reviewed(self, steps: list[PlanStep]) -> list[PlanStep]:
        """The steps that the `review` function allows. Stops the run if it rejects them."""
        if self._agent._review is None or not steps:
            return steps
        proposed = Plan(steps=steps).model_copy(deep=True)
        verdict = await self._wait.call(self._agent._review, proposed)
        if verdict is not True and not isinstance(verdict, Plan):
            self._run.refuse("rejected", f"review gave {verdict!r:.200}, and not True or a Plan")
        return self._read(proposed if verdict is True else verdict)  # It may have been changed in place.

    async def execute(self, steps: list[PlanStep]) -> PlanResult:
        """Run the steps, and record which succeeded and which failed."""
        agent = self._agent
        plan_run = Run(parent=self._run, reports_tools=True, label="plan")
        plan = Plan(steps=[*self._finished, *steps])
        questions = Questions(agent.writer, self._wait, self._query, self._system_parts, self._history)
        execution = Execution(agent.actions, plan_run, self._wait, questions, agent._max_concurrency)
        outputs = await execution.perform(plan.steps, self._outputs)
        self._outputs = {id: output for id, output in outputs.items() if output.ok}
        self._finished = [step for step in plan.steps if step.id in self._outputs]
        undone = [step for step in steps if step.id not in self._outputs]
        self._undone = {id: step for id, step in self._undone.items() if id not in self._outputs}
        self._undone |= {step.id: step for step in undone}
        self._skipped = (self._skipped | {step.id for step in undone}) - outputs.keys()
        lookups = lookups_for(outputs.values(), agent.actions)
        self._advice = lookups and f"Start with {lookups}, if it can find that value, and pass its result on."
        if undone:
            self._failures += prompts.report(PlanResult(Plan(steps=undone), outputs), in_full=False)
            # The ledger keeps the side effects of a stopped run from being repeated.
            plan_run.stop("error", "a step failed")
        return PlanResult(plan, outputs)

    async def write(self, result: PlanResult) -> Any:
        """Ask the writer for the final answer."""
        results = prompts.section("The steps:", self._failures + prompts.report(result, in_full=True))
        prompt, writer = results and prompts.WRITER, self._agent.writer
        if self._output is None:
            return (
                await writer._complete(self._messages(prompt, results), self._wait, stream_text=True)
            ).text
        shape = f"Reply with only JSON that fits: {render(self._output.schema)}"
        asked = self._messages(prompt, results, shape)
        return await writer._structured(asked, *self._output, self._wait, is_in_prompt=True)

    def _read(self, written: Any) -> list[PlanStep]:
        if isinstance(written, dict):
            written = {key: value for key, value in written.items() if key != "thought"}
        steps = Plan.model_validate({"steps": written} if isinstance(written, list) else written).steps
        actions, max_steps = self._agent.actions, self._agent._max_plan_steps
        if self._undone and len(steps) <= max_steps:
            steps = mended(steps, self._finished, self._undone, self._skipped, actions)
        try:
            check(steps, actions, finished=self._outputs, max_steps=max_steps)
        except DefinitionError as error:
            if not self._undone:
                raise
            raise DefinitionError(f"{error}\n{usable_steps(self._finished, self._undone)}") from None
        return remaining_steps(steps, self._finished, self._outputs, actions)

    def _messages(self, prompt: str | None, *notes: str | None) -> list[Message]:
        system = [message("system", *self._system_parts, prompt)] if prompt or any(self._system_parts) else []
        text = message("user", self._query, self._made_before, *notes).text
        return [*system, *self._history, Message.with_media("user", text, self._media)]
