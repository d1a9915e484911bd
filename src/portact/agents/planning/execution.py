"""Runs the steps of a checked plan, each as soon as its own inputs are ready."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import Any

from portact.agents.planning.questions import Questions
from portact.agents.planning.step import PlanStep, dependencies, referenced_values
from portact.agents.planning.step_refs import replaced
from portact.calls.dispatch import inner_call
from portact.calls.origin import Origin, call_label
from portact.calls.output import ActionOutput
from portact.calls.path import ainvoke
from portact.concurrency.fanout import Fanout
from portact.concurrency.waiting import Waiter
from portact.errors import ActionError
from portact.run.journal import Suspended
from portact.run.reports import ToolReport
from portact.run.run import Run
from portact.stores.references import InlineRef
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit

DEFAULT_CONCURRENCY = 32

Outputs = Mapping[str, ActionOutput]


@dataclass
class Execution:
    """Runs a plan's steps once. It reports their calls to `run`, and ends that run.

    Attributes:
        before_step: Is given the outputs so far, and may raise to stop the plan.
    """

    actions: Toolkit
    run: Run
    wait: Waiter
    questions: Questions | None
    max_concurrency: int | None
    before_step: Callable[[Outputs], None] | None = None

    async def perform(self, steps: Sequence[PlanStep], finished: Outputs) -> dict[str, ActionOutput]:
        """Run the steps that are not `finished`, and return all outputs by id. A skipped step has none."""
        outputs = dict(finished)
        left = [step for step in steps if step.id not in finished]
        try:
            with self.run.entered():
                self._check_call_limits(left)
                await self._schedule(left, outputs)
            if self.run.is_waiting:  # The steps that do not depend on the waiting one have run.
                raise Suspended
        except BaseException as interruption:
            self.run.stop("error", interruption)
            raise
        finally:
            self.run.finish()
        return {step.id: outputs[step.id] for step in steps if step.id in outputs}

    def _check_call_limits(self, steps: list[PlanStep]) -> None:
        """Stop the run before any step if the plan would exceed a limit on calls. Half a plan may do harm."""
        calls = [inner_call(self.actions[step.action], step.arguments) for step in steps if step.action]
        self.run.check_calls([call.action.tool_name for call in calls])

    async def _schedule(self, steps: list[PlanStep], outputs: dict[str, ActionOutput]) -> None:
        """Run each step when it is ready. Whatever depends on a failed step never becomes ready."""
        positions = {step.id: position for position, step in enumerate(steps)}
        order = TopologicalSorter(
            {positions[s.id]: [positions[id] for id in dependencies(s) if id in positions] for s in steps}
        )
        order.prepare()
        ready: list[int] = []
        with Fanout[int, ActionOutput](self.wait) as running:
            while True:
                for position in order.get_ready():
                    heappush(ready, position)
                while ready and len(running) != self.max_concurrency:
                    if self.before_step is not None:
                        self.before_step(outputs)
                    position = heappop(ready)
                    running.start(position, self._begin(steps[position], outputs))
                if not running:
                    return
                position, output = await running.next()
                outputs[steps[position].id] = output
                if output.ok:
                    order.done(position)

    def _begin(self, step: PlanStep, outputs: Outputs) -> Callable[[], Coroutine[Any, Any, ActionOutput]]:
        """Report the call now, so that calls are listed in the plan's order, and return the work."""
        try:
            values = referenced_values(step, outputs, self.actions)
        except ActionError as error:
            return partial(_ready, ActionOutput(step.action or step.id, str(error), 0))
        arguments = replaced(step.arguments, lambda ref: values[id(ref)])
        if step.action is None:
            assert self.questions is not None, "the plan was checked"
            return partial(self.questions.answer, step, {id: outputs[id] for id in step.after}, arguments)
        action = self.actions[step.action]
        report = self.run.tool_call(action.tool_name, arguments)
        inlined = replaced(step.arguments, lambda ref: InlineRef(values[id(ref)]))
        return partial(self._call, step.id, action, inlined, report)

    async def _call(self, step: str, action: BaseAction, arguments: Any, report: ToolReport) -> ActionOutput:
        token = call_label.set(step)
        try:
            with report:
                output = await ainvoke(action, arguments, Origin(call_id=report.call.id), self.wait)
                report.result(output.output_value if output.ok else output.text)
        finally:
            call_label.reset(token)
        return output


async def _ready(output: ActionOutput) -> ActionOutput:
    return output
