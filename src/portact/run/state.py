"""`RunState`: all that a run has done and spent, as plain data that can be written as JSON at any step."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any

from portact.errors import DataError
from portact.run.budget import Budget, Limits
from portact.stores.codec import LenientCodec
from portact.types.messages import Message
from portact.types.records import CallOutcome, Step, StopReason, ToolCall, Usage, raised_text

VERSION = 1


@dataclass(kw_only=True)
class Effect:
    """A ledger entry: one call of an action, and whether it took effect.

    Attributes:
        keys: The call keys under which a repeat of the call finds this entry.
        path: The call's path in a saved request. See `Journal`.
        caller: Empty for the request's own caller, and otherwise what tells this caller from others.
        outcome: `"unknown"` also while the call is running.
        output: The fields of the action's output, if it is done.
        is_exact: The output's value is plain data, and so comes back from JSON as it was.
        has_ended: The call's function has ended, so the entry will not change.
        is_read: The action is read-only. Its result is kept only so that a restarted agent sees the same.
    """

    action: str
    keys: list[str]
    path: str = ""
    caller: str = ""
    outcome: CallOutcome = "unknown"
    output: dict[str, Any] | None = None
    is_exact: bool = True
    is_read: bool = False
    has_ended: bool = False


@dataclass(kw_only=True)
class RunState:
    """The data of a run. Its live parts, such as locks, `deps` and a framework's objects, are in `Run`.

    Attributes:
        messages: The conversation before the query.
        steps: Every model request of this run and of the runs inside it.
        tool_calls: Their tool calls. Those that wait for a person have the status `"paused"`.
        effects: The ledger of side effects.
        memos: What else a saved run needs to go on, such as approvals, a chosen route or a plan.
        resumed_at: How many tool calls there were when the run last resumed.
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
    memos: dict[str, Any] = field(default_factory=dict)
    resumed_at: int = 0
    stop_reason: StopReason | None = None
    seconds_used: float = 0.0

    @property
    def waiting_calls(self) -> list[ToolCall]:
        """The calls that wait for a person now. Earlier pauses have been answered."""
        # A framework may start a call several times. Its latest start counts.
        latest = {(call.path, call.step, call.id): call for call in self.tool_calls[self.resumed_at :]}
        return [call for call in latest.values() if call.status == "paused"]

    def part(self, path: str, limits: Limits) -> RunState:
        """The records inside `path`, and what they have spent of `limits`. See `Journal` for paths."""
        steps = [step for step in self.steps if step.path.startswith(path)]
        calls = [call for call in self.tool_calls if call.path.startswith(path)]
        budget = Budget(limits, requests=len(steps))
        for step in steps:
            budget.spend(step.usage)
        for call in calls:
            if has_id_path(call) and not is_unfinished(call):  # Any other will be made, and counted, again.
                budget.count_call(call.name)
        return RunState(
            budget=budget,
            steps=steps,
            tool_calls=calls,
            effects=[effect for effect in self.effects if effect.path.startswith(path)],
            resumed_at=len(calls),
        )

    def to_json(self) -> str:
        """Write the state, with its version. A value that is no plain data is written as a model reads it."""
        return json.dumps(self.to_data())

    def to_data(self) -> dict[str, Any]:
        """The JSON data that `to_json` writes."""
        plain = _fields(self) | {
            "version": VERSION,
            "budget": _fields(self.budget) | {"limits": _fields(self.budget.limits)},
            "messages": [message.to_dict() for message in self.messages],
            "steps": [_record_fields(step) for step in self.steps],
            "tool_calls": [_record_fields(call) for call in self.tool_calls],
            "effects": [_record_fields(effect) for effect in self.effects],
        }
        return {name: LenientCodec().to_data(value) for name, value in plain.items()}

    @classmethod
    def from_json(cls, text: str | bytes) -> RunState:
        """Read what `to_json` wrote. Raises `DataError` for anything else."""
        try:
            return cls.from_data(json.loads(text))
        except (RecursionError, json.JSONDecodeError, UnicodeError) as error:
            raise DataError(f"This is not the state of a run: {error}.") from None

    @classmethod
    def from_data(cls, data: Any) -> RunState:
        """Read what `to_data` gave. Raises `DataError` for anything else."""
        try:
            data = LenientCodec().from_data(data)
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


def has_id_path(call: ToolCall) -> bool:
    """Whether the call's path is made from its id, as it is for a call of an agent that can continue."""
    return call.path.rstrip("/").rpartition("/")[2].startswith("#")


def is_unfinished(call: ToolCall) -> bool:
    """Whether the call waits for a person, or has given no result."""
    return call.status == "paused" or (call.status == "unknown" and call.result is None)


def record_data(record: Any) -> Any:
    """One step, tool call, ledger entry or artifact, as it stands in `RunState.to_data`."""
    return LenientCodec().to_data(_record_fields(record))


def _record_fields(record: Any) -> Any:
    if isinstance(record, Step):
        return _fields(record) | {"usage": _fields(record.usage)}
    if isinstance(record, ToolCall) and isinstance(record.result, BaseException):
        return _fields(record) | {"result": raised_text(record)}
    return _fields(record) if isinstance(record, ToolCall | Effect) else record


def _fields(record: Any) -> dict[str, Any]:
    """Unlike `dataclasses.asdict`, this copies nothing. A tool's result may be impossible to copy."""
    return {each.name: getattr(record, each.name) for each in fields(record)}
