"""`RunState`: all that a run has done and spent, as plain data that can be written as JSON at any step."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from portact.errors import DataError
from portact.run.budget import Budget, Limits
from portact.stores.codec import LenientCodec
from portact.types.messages import Message
from portact.types.records import Step, StopReason, ToolCall, Usage

VERSION = 1


@dataclass(kw_only=True)
class Effect:
    """A ledger entry: a side effect that was done, or may have been.

    Attributes:
        keys: The call keys under which a repeat of the call finds this entry.
        outcome: `"unknown"` also while the call is running.
        value: What the action returned, if it is done.
    """

    action: str
    keys: list[str]
    outcome: Literal["done", "unknown"] = "unknown"
    value: Any = None


@dataclass(kw_only=True)
class RunState:
    """The data of a run. Its live parts, such as locks, `deps` and a framework's objects, are in `Run`.

    Attributes:
        messages: The conversation before the query.
        steps: Every model request of this run and of the runs inside it.
        tool_calls: Their tool calls. Those that wait for a person have the status `"paused"`.
        effects: The ledger of side effects.
        seconds_used: For how long the run has worked. Pauses do not count.
    """

    budget: Budget
    agent: str = "agent"
    query: str = ""
    messages: list[Message] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    artifacts: list[Any] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    stop_reason: StopReason | None = None
    seconds_used: float = 0.0

    def to_json(self) -> str:
        """Write the state, with its version. A value that is no plain data is written as a model reads it."""
        data = _fields(self) | {
            "version": VERSION,
            "budget": _fields(self.budget) | {"limits": _fields(self.budget.limits)},
            "messages": [message.to_dict() for message in self.messages],
            "steps": [_fields(step) | {"usage": _fields(step.usage)} for step in self.steps],
            "tool_calls": [_fields(call) for call in self.tool_calls],
            "effects": [_fields(effect) for effect in self.effects],
        }
        return json.dumps(LenientCodec().to_data(data))

    @classmethod
    def from_json(cls, text: str | bytes) -> RunState:
        """Read what `to_json` wrote. Raises `DataError` for anything else."""
        try:
            data = LenientCodec().from_data(json.loads(text))
            if (version := data.pop("version")) != VERSION:
                raise ValueError(f"it is of version {version!r:.20}, and this portact reads {VERSION}")
            data["budget"] = Budget(**data["budget"] | {"limits": Limits(**data["budget"]["limits"])})
            data["messages"] = [Message.from_dict(message) for message in data["messages"]]
            data["steps"] = [Step(**step | {"usage": Usage(**step["usage"])}) for step in data["steps"]]
            data["tool_calls"] = [ToolCall(**call) for call in data["tool_calls"]]
            data["effects"] = [Effect(**effect) for effect in data["effects"]]
            return cls(**data)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise DataError(f"This is not the state of a run: {error}.") from None


def _fields(record: Any) -> dict[str, Any]:
    """Unlike `dataclasses.asdict`, this copies nothing. A tool's result may be impossible to copy."""
    return {each.name: getattr(record, each.name) for each in fields(record)}
