"""What the agents that need no framework share: a model, actions, and the guard's limits."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from portact.agents.attempt import attempt
from portact.agents.base import Agent
from portact.agents.driver import Driver, Outcome, Question
from portact.agents.llm import LLM, typed_output
from portact.agents.messages import check_history
from portact.agents.result import RunResult
from portact.core.action import BaseAction
from portact.core.budget import Limits
from portact.core.job import Job
from portact.core.run import Run
from portact.core.schema.walk import Schema
from portact.core.toolkit import Toolkit
from portact.core.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.judge import Acceptance
from portact.guard.ledger import Ledger

Typed = tuple[Schema, Callable[[Any], Any]]
"""The schema of an `output_type`, and the reader of what fits it."""

_DEFAULTS = Limits(max_steps=10, timeout=600, max_repeats=3)


class AgentLimits(TypedDict, total=False):
    """Each means what it does for `SafeReactAgent`."""

    max_steps: int | None
    timeout: float | None
    max_tokens: int | None
    max_cost: float | None
    prices: tuple[float, float] | None
    max_tool_calls: int | None
    max_calls_per_tool: int | Mapping[str, int] | None
    max_repeats: int | None
    required_tools: Iterable[str | BaseAction]
    accept: Callable[[RunResult], Any] | None


class StandaloneAgent(Agent):
    _takes_options = True

    def __init__(
        self,
        llm: LLM,
        actions: Iterable[Any],
        instructions: str | None,
        output_type: Any,
        limits: AgentLimits,
    ) -> None:
        if unknown := limits.keys() - AgentLimits.__optional_keys__:
            raise DefinitionError(
                f"{type(self).__name__} takes no {', '.join(sorted(unknown))}. "
                f"Its limits are: {', '.join(AgentLimits.__annotations__)}."
            )
        if not isinstance(instructions, str | None):
            raise DefinitionError(f"instructions is a {type(instructions).__name__}. Give text.")
        amounts: dict[str, Any] = dict(limits)
        self.llm = checked_llm("llm", llm)
        self.actions = as_toolkit(actions)
        self.instructions = instructions
        self._typed = _typed(output_type)
        self._judge = Acceptance(amounts.pop("required_tools", ()), amounts.pop("accept", None))
        self._limits = replace(_DEFAULTS, **amounts)

    @abstractmethod
    async def _work(self, run: Run, question: Question, typed: Typed | None, wait: Waiter) -> Outcome:
        """Answer under `run`, which enforces the limits."""

    async def _respond(self, run: Run, question: Question, wait: Waiter) -> RunResult:
        Ledger.keep(run)
        tried = await attempt(_Working(self), Run(self._limits, parent=run), question, wait, self._judge)
        return tried.result(run)

    def _question(
        self, query: str, history: Sequence[Any] | None, deps: Any, options: dict[str, Any]
    ) -> Question:
        question = super()._question(query, history, deps, options)
        _check(question)
        return question


class _Working(Driver):
    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        async def work() -> Outcome:
            agent: StandaloneAgent = self.agent
            _check(question)  # A guard or a router hands on a question that it made itself.
            options = question.options
            typed = _typed(options["output_type"]) if "output_type" in options else agent._typed
            return await agent._work(run, question, typed, wait)

        return wait.job(work)


def checked_llm(name: str, llm: Any) -> LLM:
    if not isinstance(llm, LLM):
        raise DefinitionError(f'{name} is a {type(llm).__name__}. Give an LLM("provider/model").')
    return llm


def as_toolkit(actions: Iterable[Any]) -> Toolkit:
    if not isinstance(actions, Iterable) or isinstance(actions, str):
        raise DefinitionError(f"actions is {actions!r}. Give a list of actions, or a Toolkit.")
    return actions if isinstance(actions, Toolkit) else Toolkit(actions)


def _check(question: Question) -> None:
    if unknown := question.options.keys() - {"output_type"}:
        raise DefinitionError(f"A run takes no {', '.join(sorted(unknown))}. Give limits to the constructor.")
    check_history(question.history)


def _typed(output_type: Any) -> Typed | None:
    return None if output_type in (None, str) else typed_output(output_type)
