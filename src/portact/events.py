"""What `stream`, `astream` and `on_event` give. The events are the same for every agent."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from portact.types.records import PendingApproval, Step, StopReason, ToolCall
    from portact.types.results import RunResult

__all__ = [
    "ApprovalRequested",
    "Event",
    "FallbackStarted",
    "Finished",
    "ModelReplied",
    "ModelRequested",
    "Stopped",
    "TextArrived",
    "ToolEnded",
    "ToolProgress",
    "ToolStarted",
]


@dataclass(frozen=True)
class Event:
    """The base of all events.

    Attributes:
        depth: 0 for the agent that was asked, 1 for an agent inside one of its tools, and so on.
    """

    depth: int = field(default=0, kw_only=True)


@dataclass(frozen=True)
class ModelRequested(Event):
    """A request is about to be sent."""

    model: str


@dataclass(frozen=True)
class TextArrived(Event):
    """More text. What arrives after the last request is the answer, unless `FallbackStarted` follows."""

    text: str


@dataclass(frozen=True)
class ModelReplied(Event):
    """A reply came. A request that fails has none."""

    step: Step


@dataclass(frozen=True)
class ToolStarted(Event):
    """A tool call passed the run's limits, and is starting."""

    call: ToolCall


@dataclass(frozen=True)
class ToolProgress(Event):
    """A running tool has said how far it is.

    Attributes:
        call: Its `id` pairs this event with the call's `ToolStarted`.
        done: How much of `total` is done, if the tool knows.
    """

    call: ToolCall
    message: str
    done: float | None = None
    total: float | None = None


@dataclass(frozen=True)
class ToolEnded(Event):
    """A tool returned, failed or paused. One that hangs has no end."""

    call: ToolCall


@dataclass(frozen=True)
class ApprovalRequested(Event):
    """The run pauses for a person's decision on a call. `Finished` follows, with the token."""

    approval: PendingApproval


@dataclass(frozen=True)
class Stopped(Event):
    """An agent was stopped."""

    reason: StopReason
    error: BaseException


@dataclass(frozen=True)
class FallbackStarted(Event):
    """A fallback takes over. At depth 0, discard the text so far: the fallback's answer replaces it."""

    agent: str
    reason: StopReason


@dataclass(frozen=True)
class Finished(Event):
    """The run has ended. This is always the last event."""

    result: RunResult
