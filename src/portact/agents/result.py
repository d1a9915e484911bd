"""What a run gives back, and what can be seen of it while it lasts."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal

from portact.core.records import Step, StopReason, ToolCall, Usage, total
from portact.core.run import Run, active_run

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
class RunResult:
    """How a run ended. It is the same for every agent. `==` leaves out `error`, `native` and times.

    Attributes:
        output: The answer. For a paused run, what the framework asks a person.
        stop_reason: Why the first agent was given up, if it was.
        error: The exception behind `stop_reason`.
        steps: Every model request, the fallbacks' included.
        tool_calls: Every tool call that started, and how it ended.
        attempts: The agent, and then each fallback that was tried.
        artifacts: What actions made for the user, such as charts.
        native: The framework's own result, from the agent that answered or paused.
    """

    status: Status
    output: Any = None
    stop_reason: StopReason | None = None
    error: BaseException | None = field(default=None, compare=False)
    steps: list[Step] = field(default_factory=list, repr=False)
    tool_calls: list[ToolCall] = field(default_factory=list, repr=False)
    attempts: list[Attempt] = field(default_factory=list, repr=False)
    usage: Usage = field(default_factory=Usage)
    artifacts: list[Any] = field(default_factory=list, repr=False)
    native: Any = field(default=None, repr=False, compare=False)
    _pause: Any = field(default=None, repr=False, compare=False)


def conclude(
    run: Run, attempts: Sequence[Attempt], output: Any = None, native: Any = None, pause: Any = None
) -> RunResult:
    """The result as it stands now. Abandoned work may go on changing the run's own records."""
    first, last = attempts[0], attempts[-1]
    answered: Status = "fallback" if first.stop_reason else "answered"
    steps = list(map(copy, run.steps))
    return RunResult(
        status="failed" if last.stop_reason else "paused" if pause is not None else answered,
        output=output,
        stop_reason=first.stop_reason,
        error=first.error,
        steps=steps,
        tool_calls=list(map(copy, run.tool_calls)),
        attempts=list(attempts),
        usage=total(step.usage for step in steps),
        artifacts=list(run.artifacts),
        native=native,
        _pause=pause,
    )


@dataclass(frozen=True, kw_only=True)
class RunSoFar:
    """A snapshot of the run in progress.

    Attributes:
        tool_calls: The calls so far, with their results, those of agents that were given up included.
        time_left: Seconds to the nearest deadline, if there is one.
    """

    tool_calls: list[ToolCall]
    deps: Any
    history: Sequence[Any]
    time_left: float | None


def current_run() -> RunSoFar | None:
    """What has happened so far, for a fallback or a tool. `None` outside a run."""
    if (run := active_run()) is None:
        return None
    *_, outermost = (above for above in run.lineage() if above.depth == run.depth)
    calls = list(map(copy, outermost.tool_calls))
    return RunSoFar(tool_calls=calls, deps=run.deps, history=run.history, time_left=run.time_left)
