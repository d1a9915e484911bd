"""Answering the steps of a plan that are questions for a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from portact.agents.planning.step import PlanStep
from portact.calls.output import ActionOutput
from portact.calls.truncation import Presenter
from portact.concurrency.waiting import Waiter
from portact.errors import ModelError
from portact.models.conversation import clipped, message
from portact.tools.action import BaseAction
from portact.types.messages import Message

if TYPE_CHECKING:
    from portact.models.llm import LLM

MAX_RESULT_CHARS = 200_000
"""The characters of results that one request shows."""

_INSTRUCTIONS = "You do one step of a larger task. Reply with only the result of that step."
_PRESENTER = Presenter(BaseAction.max_output_chars)


@dataclass(frozen=True)
class Questions:
    """Answers question steps. The model is always shown the task, since a step's wording assumes it."""

    llm: LLM
    wait: Waiter
    task: str
    system_parts: Sequence[str | None] = ()
    history: Sequence[Message] = ()

    async def answer(
        self, step: PlanStep, earlier: Mapping[str, ActionOutput], arguments: Mapping[str, Any]
    ) -> ActionOutput:
        """Ask the model the step's question. An error, or an empty or cut-off reply, fails the step."""
        inputs = [f"The result of step {id}: {output.text}" for id, output in earlier.items()]
        inputs += [f"{key}: {_PRESENTER.success(value)}" for key, value in arguments.items()]
        task = self.task and f"The task: {self.task}"
        asked = message(
            "user", task, "\n".join(clipped(inputs, MAX_RESULT_CHARS)), f"Your step: {step.question}"
        )
        system = message("system", *self.system_parts, _INSTRUCTIONS)
        try:
            reply = await self.llm._complete([system, *self.history, asked], self.wait)
        except ModelError as error:
            return ActionOutput(step.id, str(error), 0)
        if reply.truncated or not reply.text.strip():
            problem = "cut off" if reply.truncated else "empty"
            return ActionOutput(step.id, f"The model's reply was {problem}.", 0)
        return ActionOutput(step.id, reply.text.strip())
