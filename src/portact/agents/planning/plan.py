"""`Plan`: steps as plain data, which can be saved, drawn, and run again with no model."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from portact.agents.builtin import as_toolkit, checked_llm
from portact.agents.planning.checks import check
from portact.agents.planning.execution import DEFAULT_CONCURRENCY, Execution
from portact.agents.planning.questions import Questions
from portact.agents.planning.step import PlanStep, dependencies, input_steps
from portact.amounts import check_amount
from portact.calls.output import ActionOutput
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import ActionError, DefinitionError
from portact.models.llm import LLM, describe_fault
from portact.run.run import Run, active_run

_VERSION = 1
_MARKUP = re.compile(r"[^\w .,?-]")


class Plan(BaseModel):
    """Steps in any order. Each starts as soon as those that it depends on have succeeded."""

    model_config = ConfigDict(extra="forbid")

    version: int = _VERSION
    steps: list[PlanStep]

    @field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != _VERSION:
            raise ValueError(f"this portact reads plans of version {_VERSION}, not {version}. Upgrade it")
        return version

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a saved plan. Raises `DefinitionError` if the file holds none."""
        try:
            return cls.model_validate_json(Path(path).read_bytes())
        except ValidationError as error:
            raise DefinitionError(f"{path} holds no plan: {describe_fault(error)}") from None

    def save(self, path: str | PathLike[str]) -> None:
        """Write the plan as JSON, with its version."""
        data = {"version": self.version, **self.model_dump(mode="json", exclude_defaults=True)}
        Path(path).write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")

    def check(self, actions: Iterable[Any]) -> None:
        """Raise one `DefinitionError` that lists every fault. Nothing runs."""
        check(self.steps, as_toolkit(actions))

    def run(
        self,
        actions: Iterable[Any],
        *,
        deps: Any = None,
        max_concurrency: int | None = DEFAULT_CONCURRENCY,
        llm: LLM | None = None,
        task: str = "",
    ) -> PlanResult:
        """Check the plan, and run it. A fault in the plan raises; a failed step is reported.

        Args:
            deps: Any object of the caller's, which actions find in their `ActionContext`.
            max_concurrency: How many steps run at once.
            llm: Answers the steps that are questions, if there are any.
            task: What that model is told the plan is for.
        """
        return complete(self._run(actions, deps, max_concurrency, llm, task, BLOCKING))

    async def arun(
        self,
        actions: Iterable[Any],
        *,
        deps: Any = None,
        max_concurrency: int | None = DEFAULT_CONCURRENCY,
        llm: LLM | None = None,
        task: str = "",
    ) -> PlanResult:
        """`run`, for async callers. Once it is cancelled, no further step starts."""
        return await self._run(actions, deps, max_concurrency, llm, task, AWAITING)

    def to_mermaid(self) -> str:
        """A flowchart. A solid arrow carries a result, and a dotted one only sets the order."""
        labels = {step.id: f"{step.id}: {step.action or step.question}" for step in self.steps}
        labels |= {id: id for step in self.steps for id in dependencies(step) if id not in labels}
        nodes = {id: f"n{number}" for number, id in enumerate(labels)}
        lines = [f'{nodes[id]}["{_as_text(label)}"]' for id, label in labels.items()]
        for step in self.steps:
            taken = set(input_steps(step))
            lines += (
                f"{nodes[id]} {'-->' if id in taken else '-.->'} {nodes[step.id]}"
                for id in dependencies(step)
            )
        return "\n    ".join(["flowchart TD", *lines])

    async def _run(
        self,
        actions: Iterable[Any],
        deps: Any,
        max_concurrency: int | None,
        llm: LLM | None,
        task: str,
        wait: Waiter,
    ) -> PlanResult:
        toolkit = as_toolkit(actions)
        check_amount("max_concurrency", max_concurrency, whole=True)
        questions = None if llm is None else Questions(checked_llm("llm", llm), wait, task)
        check(self.steps, toolkit, has_model=llm is not None)
        execution = Execution(
            toolkit, Run(parent=active_run(), deps=deps, reports_tools=True), wait, questions, max_concurrency
        )
        return PlanResult(self, await execution.perform(self.steps, {}))


@dataclass(frozen=True)
class PlanResult:
    """What became of each step. `result[id]` is a step's value, and raises `ActionError` if it has none.

    Attributes:
        outputs: By id, for each step that ran.
    """

    plan: Plan = field(repr=False)
    outputs: dict[str, ActionOutput]

    @property
    def ok(self) -> bool:
        """Whether every step succeeded."""
        return not self.failed

    @property
    def output(self) -> Any:
        """The value of the last step, or `None` if it has none."""
        last = self.outputs.get(self.plan.steps[-1].id) if self.plan.steps else None
        return last.output_value if last is not None and last.ok else None

    @property
    def failed(self) -> dict[str, str]:
        """The error text of each step that failed, by id."""
        return {id: output.text for id, output in self.outputs.items() if not output.ok}

    @property
    def skipped(self) -> list[str]:
        """The steps that did not run, as they depend on one that failed."""
        return [step.id for step in self.plan.steps if step.id not in self.outputs]

    def __iter__(self) -> Iterator[str]:
        """The ids of the steps that have a value."""
        return filter(self.__contains__, self.outputs)

    def __contains__(self, id: str) -> bool:
        return id in self.outputs and self.outputs[id].ok

    def __getitem__(self, id: str) -> Any:
        if id not in self.outputs and id in self.skipped:
            raise ActionError(f"Step {id!r} was skipped, as a step that it depends on failed.")
        if not (output := self.outputs[id]).ok:
            raise ActionError(f"Step {id!r} failed: {output.text.removeprefix('Error: ')}")
        return output.output_value


def _as_text(label: str) -> str:
    """Escape a label, so that nothing that a model wrote is read as Mermaid, Markdown or HTML."""
    name, colon, rest = label.partition(": ")
    return colon.join(_MARKUP.sub(lambda found: f"#{ord(found[0])};", part[:80]) for part in (name, rest))
