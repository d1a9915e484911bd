"""The result of a run, which is the same for every agent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from portact.types.records import Step, StopReason, ToolCall, Usage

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
    """How a run ended. It is the same for every agent. `==` leaves out `error`, `native` and times.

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
    _pause: object = field(default=None, repr=False, compare=False)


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
