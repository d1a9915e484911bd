"""`BuiltinAgent`: what `ReActAgent` and `PlanAndExecuteAgent` share: a model, actions and limits."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar, Unpack, overload

from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.acceptance import Acceptance
from portact.guard.agent import Agent, Query
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.engine import Candidate
from portact.guard.listener import OnEvent
from portact.models.conversation import read_history
from portact.models.llm import LLM, CutOffReply, TypedOutput, typed_output
from portact.run.budget import Limits
from portact.run.run import Run
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit
from portact.types.media import Media
from portact.types.messages import Message
from portact.types.results import OutputT, RunResult

T = TypeVar("T")

_DEFAULT_LIMITS = Limits(max_steps=10, timeout=600, max_repeats=3)


class AgentLimits(TypedDict, total=False):
    """The limits that a built-in agent takes. Each means what it does for `SafeReactAgent`."""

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


class _RunKeywords(TypedDict, total=False):
    history: Sequence[Any] | None
    deps: Any
    on_event: OnEvent | None


class Task(NamedTuple):
    """What a built-in agent is asked, checked and converted.

    Attributes:
        output: The shape that the answer must have. `None` for text.
        progress: The calls that have been made for the query so far, with their results.
    """

    query: str
    history: list[Message]
    output: TypedOutput[Any] | None
    media: Sequence[Media]
    progress: Sequence[Message]


class BuiltinAgent(Agent[OutputT]):
    """An agent that needs no framework. The engine runs it as it does a guarded one, with no fallback."""

    _takes_options = True
    _can_continue = False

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
        self.llm = checked_llm("llm", llm)
        self.actions = as_toolkit(actions)
        self.instructions = instructions
        self._output_type, self._output = output_type, _output_shape(output_type)
        amounts: dict[str, Any] = dict(limits)
        self._acceptance = Acceptance(amounts.pop("required_tools", ()), amounts.pop("accept", None))
        self._limits = replace(_DEFAULT_LIMITS, **amounts)

    if TYPE_CHECKING:  # These agents take one further keyword, which changes the type of the answer.

        @overload  # type: ignore[override]
        def run(self, query: Query, **keywords: Unpack[_RunKeywords]) -> RunResult[OutputT]: ...
        @overload
        def run(
            self, query: Query, *, output_type: type[T], **keywords: Unpack[_RunKeywords]
        ) -> RunResult[T]: ...
        @overload
        def run(self, query: Query, *, output_type: Any, **keywords: Unpack[_RunKeywords]) -> RunResult: ...
        def run(self, query: Query, **keywords: Any) -> RunResult: ...

        @overload  # type: ignore[override]
        async def arun(self, query: Query, **keywords: Unpack[_RunKeywords]) -> RunResult[OutputT]: ...
        @overload
        async def arun(
            self, query: Query, *, output_type: type[T], **keywords: Unpack[_RunKeywords]
        ) -> RunResult[T]: ...
        @overload
        async def arun(
            self, query: Query, *, output_type: Any, **keywords: Unpack[_RunKeywords]
        ) -> RunResult: ...
        async def arun(self, query: Query, **keywords: Any) -> RunResult: ...

    @abstractmethod
    async def _work(self, run: Run, task: Task, wait: Waiter) -> Outcome:
        """Answer under `run`, which enforces the limits."""

    def _candidates(self) -> Iterable[Candidate]:
        return [Candidate(_BuiltinDriver(self), self._limits, self._acceptance)]

    def _check(self, question: Question) -> None:
        self._task(question)

    def _task(self, question: Question) -> Task:
        options = question.options
        if unknown := options.keys() - {"output_type"}:
            raise DefinitionError(
                f"A run takes no {', '.join(sorted(unknown))}. Give limits to the constructor."
            )
        output = _output_shape(options["output_type"]) if options else self._output
        return Task(question.query, read_history(question.history), output, question.media, question.progress)


class _BuiltinDriver(Driver):
    agent: BuiltinAgent

    def __init__(self, agent: BuiltinAgent) -> None:
        super().__init__(agent)
        self.can_continue = agent._can_continue

    def _held(self) -> Iterable[Any]:
        return self.agent.actions

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return wait.job(lambda: self._work(run, question, wait))

    async def _work(self, run: Run, question: Question, wait: Waiter) -> Outcome:
        try:
            return await self.agent._work(run, self.agent._task(question), wait)
        except CutOffReply as error:
            run.refuse("truncated", str(error))


def checked_llm(name: str, llm: Any) -> LLM:
    """`llm`, or a `DefinitionError` that names the parameter if it is no `LLM`."""
    if not isinstance(llm, LLM):
        raise DefinitionError(f'{name} is a {type(llm).__name__}. Give an LLM("provider/model").')
    return llm


def as_toolkit(actions: Iterable[Any]) -> Toolkit:
    """A list of actions, functions or tools as a `Toolkit`."""
    if not isinstance(actions, Iterable) or isinstance(actions, str):
        raise DefinitionError(f"actions is {actions!r}. Give a list of actions, or a Toolkit.")
    return actions if isinstance(actions, Toolkit) else Toolkit(actions)


def _output_shape(output_type: Any) -> TypedOutput[Any] | None:
    return None if output_type in (None, str) else typed_output(output_type)
