"""Runs the steps of a checked plan, each as soon as its own inputs are ready."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import Any

from portact.agents.fanout import Fanout
from portact.agents.planning.links import follow, replaced
from portact.agents.planning.questions import Questions
from portact.agents.planning.step import PlanStep, needs
from portact.core import call
from portact.core.action import BaseAction
from portact.core.budget import Budget
from portact.core.output import ActionOutput
from portact.core.records import ToolCall
from portact.core.references import Held
from portact.core.run import Run
from portact.core.toolkit import Toolkit
from portact.core.waiting import Waiter
from portact.core.watch import calling
from portact.errors import ActionError

AT_ONCE = 32

Outputs = Mapping[str, ActionOutput]


@dataclass
class Execution:
    """One pass over a plan, under a run of its own."""

    actions: Toolkit
    run: Run
    wait: Waiter
    questions: Questions | None
    at_once: int | None

    async def perform(self, steps: Sequence[PlanStep], finished: Outputs) -> dict[str, ActionOutput]:
        """The output of each step that ran, now or before. A step that is missing was skipped."""
        self.run.driven = True  # A plan cannot loop, so its equal calls are not counted as repeats.
        outputs = dict(finished)
        left = [step for step in steps if step.id not in finished]
        try:
            with self.run.entered():
                self._admit(left)
                await self._schedule(left, outputs)
        except BaseException as interruption:
            self.run.stop("error", interruption)
            raise
        finally:
            self.run.finish()
        return {step.id: outputs[step.id] for step in steps if step.id in outputs}

    def _admit(self, steps: list[PlanStep]) -> None:
        """Half a plan may be worse than none, so one that would pass a limit on calls does not start."""
        names = [self.actions[step.action].tool_name for step in steps if step.action is not None]
        with self.run._lock:
            self.run._enforce(Budget.admit_calls, names)

    async def _schedule(self, steps: list[PlanStep], outputs: dict[str, ActionOutput]) -> None:
        """A failed step is never marked as done, so whatever depends on it never becomes ready."""
        places = {step.id: place for place, step in enumerate(steps)}
        order = TopologicalSorter(
            {places[s.id]: [places[id] for id in needs(s) if id in places] for s in steps}
        )
        order.prepare()
        ready: list[int] = []
        with Fanout[int](self.run, self.wait) as running:
            while True:
                for place in order.get_ready():
                    heappush(ready, place)
                while ready and len(running) != self.at_once:
                    place = heappop(ready)
                    running.start(place, self._begin(steps[place], outputs))
                if not running:
                    return
                place, output = await running.next()
                outputs[steps[place].id] = output
                if output.ok:
                    order.done(place)

    def _begin(self, step: PlanStep, outputs: Outputs) -> Callable[[], Coroutine[Any, Any, ActionOutput]]:
        """Admit the call here, so that calls are listed in the plan's order, and give the rest of it."""
        values: dict[int, Any] = {}
        try:
            arguments = replaced(
                step.arguments, lambda link: values.setdefault(id(link), follow(link, outputs))
            )
        except ActionError as error:
            return partial(_ready, ActionOutput(step.action or step.id, str(error), 0))
        if step.action is None:
            assert self.questions is not None, "the plan was checked"
            return partial(self.questions.answer, step, {id: outputs[id] for id in step.after}, arguments)
        action = self.actions[step.action]
        record = self.run.before_tool(action.tool_name, arguments)
        held = replaced(step.arguments, lambda link: Held(values[id(link)]))
        return partial(self._call, step.id, action, held, record)

    async def _call(self, step: str, action: BaseAction, arguments: Any, record: ToolCall) -> ActionOutput:
        token = calling.set(step)
        try:
            output = await call.ainvoke(action, arguments, wait=self.wait)
        finally:
            calling.reset(token)
        self.run.after_tool(record, output.output_value if output.ok else output.text)
        return output


async def _ready(output: ActionOutput) -> ActionOutput:
    return output
