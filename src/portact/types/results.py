"""The result of a run, which is the same for every agent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from portact.types.records import PendingApproval, Step, StopReason, ToolCall, Usage, total

OutputT = TypeVar("OutputT", default=Any, covariant=True)

Status = Literal["answered", "fallback", "paused", "failed"]


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One agent's try at the query. It answered, or paused, if it has no `stop_reason`."""

    agent: str
    stop_reason: StopReason | None = None
    error: BaseException | None = field(default=None, compare=False)
    usage: Usage = field(default_factory=Usage)
    seconds: float = field(default=0.0, compare=False)


@dataclass(frozen=True, kw_only=True)
class RunResult(Generic[OutputT]):
    """How a run ended. It is the same for every agent. `==` leaves out exceptions, `native`, ids and times.

    Attributes:
        output: The answer, of the agent's `output_type`. Check `status` first: for a failed run it is
            `None`, and for a paused one it is what the framework asks a person.
        stop_reason: Why the first agent was stopped, if it was. `"blocked"` if any agent was blocked.
        error: The exception behind `stop_reason`.
        steps: Every model request, the fallbacks' included.
        tool_calls: Every tool call that started, and how it ended.
        attempts: The agent, and then each fallback that was tried.
        artifacts: What actions made for the user, such as charts.
        native: The framework's own result, from the agent that answered or paused.
        approvals: The calls that a paused run waits for a decision on.
        token: For a paused run that is saved in a store, the text by which any worker can resume it.
        learned: The answer came from a `LearnedRouter`'s plan.
    """

    status: Status
    output: OutputT = None  # type: ignore[assignment]
    stop_reason: StopReason | None = None
    error: BaseException | None = field(default=None, compare=False)
    steps: list[Step] = field(default_factory=list, repr=False)
    tool_calls: list[ToolCall] = field(default_factory=list, repr=False)
    attempts: list[Attempt] = field(default_factory=list, repr=False)
    usage: Usage = field(default_factory=Usage)
    artifacts: list[Any] = field(default_factory=list, repr=False)
    native: Any = field(default=None, repr=False, compare=False)
    approvals: Sequence[PendingApproval] = field(default=(), repr=False, compare=False)
    token: str | None = field(default=None, repr=False, compare=False)
    learned: bool = field(default=False, repr=False)
    _pause: object = field(default=None, repr=False, compare=False)
    _messages: Callable[[], list[dict[str, Any]]] = field(default=list, repr=False, compare=False)

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """The whole conversation as JSON data: the history, the query, each call with its result, the answer.

        It is in the Chat Completions form, and any agent takes it as `history`.
        """
        return self._messages()


@dataclass(frozen=True, kw_only=True)
class RunSoFar:
    """A snapshot of the run in progress.

    Attributes:
        tool_calls: The calls so far, with their results. Those of stopped agents are included.
        time_left: Seconds to the nearest deadline, if there is one.
    """

    tool_calls: list[ToolCall]
    deps: Any
    history: Sequence[Any]
    time_left: float | None
    _messages: Callable[[], list[dict[str, Any]]] = field(default=list, repr=False, compare=False)

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation so far, in the form of `RunResult.messages`. A saved thread is in it."""
        return self._messages()


def usage_of(steps: Iterable[Step], attempts: Iterable[Attempt]) -> Usage:
    """The usage of a result. An attempt's cost may be unknown because of requests that are no steps."""
    usage = total(step.usage for step in steps)
    if any(attempt.usage.cost is None for attempt in attempts):
        return replace(usage, cost=None)
    return usage
