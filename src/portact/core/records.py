"""What a run keeps of its model requests and tool calls."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

StopReason = Literal[
    "max_steps",
    "timeout",
    "loop",
    "max_tokens",
    "max_cost",
    "max_tool_calls",
    "empty_answer",
    "truncated",
    "rejected",
    "circuit_open",
    "error",
]

OUTCOME_UNKNOWN = "Its outcome is unknown"
CUT_SHORT = f"Error: The run was stopped before this call returned. {OUTCOME_UNKNOWN}."
"""In the text of a call that was given up. Only text survives the way through every framework."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What model requests consumed.

    Attributes:
        cost: In US dollars, or `None` if the price of a model is unknown.
        estimated: Some tokens were counted from the length of the text, as no provider reported them.
    """

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def total(usages: Iterable[Usage]) -> Usage:
    requests = sent = received = 0
    cost: float | None = 0.0
    estimated = False
    for usage in usages:
        requests += usage.requests
        sent += usage.input_tokens
        received += usage.output_tokens
        cost = None if cost is None or usage.cost is None else cost + usage.cost
        estimated |= usage.estimated
    return Usage(requests=requests, input_tokens=sent, output_tokens=received, cost=cost, estimated=estimated)


class _Record:
    def __copy__(self) -> Self:
        """Each result and event takes a snapshot, and the general way is several times slower."""
        snapshot = object.__new__(type(self))
        vars(snapshot).update(vars(self))
        return snapshot


@dataclass(kw_only=True)
class Step(_Record):
    """One model request, and the reply if one came.

    Attributes:
        calls: The name and arguments of each tool call that the reply asked for.
    """

    model: str
    text: str = ""
    calls: list[tuple[str, Any]] = field(default_factory=list)
    usage: Usage = Usage(requests=1)


@dataclass(kw_only=True)
class ToolCall(_Record):
    """A tool call that started, whether or not the tool is an action.

    Attributes:
        status: `"unknown"` for a call that had not returned: it may have taken effect, or may yet.
        result: What the tool returned or raised.
    """

    name: str
    arguments: Any
    status: Literal["ok", "failed", "paused", "unknown"] = "unknown"
    result: Any = None

    def __eq__(self, other: object) -> bool:
        return self._compared() == other._compared() if isinstance(other, ToolCall) else NotImplemented

    def _compared(self) -> tuple[Any, ...]:
        """An exception is equal only to itself, so it is compared by what it says."""
        result = repr(self.result) if isinstance(self.result, BaseException) else self.result
        return self.name, self.arguments, self.status, result
