"""What a run records of its model requests and tool calls."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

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
    "blocked",
    "circuit_open",
    "error",
]
"""Why an agent was stopped."""

CallOutcome = Literal["done", "not_done", "unknown"]
"""Whether a call took effect. After a time-out or a lost connection, nobody can tell."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The tokens and the money that model requests used.

    Attributes:
        input_tokens: All of the prompts, with what was read from a provider's cache or written to it.
        output_tokens: All that the models wrote, with their reasoning.
        cached_tokens: The input tokens that were read from a cache.
        cache_write_tokens: The input tokens that were written to a cache.
        reasoning_tokens: The output tokens that were reasoning, where the provider counts them apart.
        cost: In US dollars, or `None` if the price of a model is unknown.
        estimated: Some tokens were counted from the length of the text, as no provider reported them.
    """

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False

    @property
    def tokens(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens


def total(usages: Iterable[Usage]) -> Usage:
    """Add usages up. One unknown cost makes the total cost unknown."""
    requests = sent = received = cached = written = reasoning = 0
    cost: float | None = 0.0
    estimated = False
    for usage in usages:
        requests += usage.requests
        sent += usage.input_tokens
        received += usage.output_tokens
        cached += usage.cached_tokens
        written += usage.cache_write_tokens
        reasoning += usage.reasoning_tokens
        cost = None if cost is None or usage.cost is None else cost + usage.cost
        estimated |= usage.estimated
    return Usage(
        requests=requests,
        input_tokens=sent,
        output_tokens=received,
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
        cost=cost,
        estimated=estimated,
    )


@dataclass(kw_only=True)
class Step:
    """One model request, and the reply if one came.

    Attributes:
        calls: The name and arguments of each tool call that the reply asked for.
        index: Its position in `RunResult.steps`.
        provider: Who served it, if that is known, as in `Reply.provider`.
        provider_data: What only this model may be sent back of its reply, such as a thinking signature.
        path: Its place among the runs and calls of a saved request.
    """

    model: str
    text: str = ""
    calls: list[tuple[str, Any]] = field(default_factory=list)
    usage: Usage = Usage(requests=1)
    index: int = field(default=0, compare=False, repr=False)
    provider: str | None = field(default=None, compare=False, repr=False)
    provider_data: Any = field(default=None, compare=False, repr=False)
    path: str = field(default="", compare=False, repr=False)


@dataclass(kw_only=True, eq=False)
class ToolCall:
    """A tool call that started, whether or not the tool is an action.

    `==` compares `name`, `arguments`, `status` and `result`.

    Attributes:
        arguments: The arguments as the agent reported them, usually as the model wrote them.
        status: `"unknown"` for a call that may have taken effect, or may yet.
        result: What the tool gave the agent, or raised. For an action in a framework, that is text.
        id: The model's id for the call, or a fresh one if it gave none.
        step: The position in `RunResult.steps` of the request that led to the call, if one did.
        is_action: Whether the tool is an action. Only then are the next five fields filled.
        validated_arguments: The arguments as `execute` got them. `None` if they were refused.
        value: What `execute` returned, if it succeeded.
        note: The action's remark for the model, if it made one.
        is_artifact: The value is for the user alone.
        is_repeat: The action did not run again, and the ledger gave the result of an earlier call.
        depth: 0 for the agent's own call, 1 for a call inside one of its tools, and so on.
        path: Its place among the runs and calls of a saved request.
        action_name: The action's own name. A framework may have given its tool another.
        is_side_effect: False for a read-only action, and for an agent, whose calls are listed themselves.
        effect_key: For an action in a guarded run, a text that is equal for the same side effect.
        via: For a call that a model made through `call_tool`, that tool's name and arguments.
    """

    name: str
    arguments: Any
    status: Literal["ok", "failed", "paused", "unknown"] = "unknown"
    result: Any = None
    id: str = field(default="", repr=False)
    step: int | None = field(default=None, repr=False)
    is_action: bool = field(default=False, repr=False)
    validated_arguments: dict[str, Any] | None = field(default=None, repr=False)
    value: Any = field(default=None, repr=False)
    note: str | None = field(default=None, repr=False)
    is_artifact: bool = field(default=False, repr=False)
    is_repeat: bool = field(default=False, repr=False)
    depth: int = field(default=0, repr=False)
    path: str = field(default="", repr=False)
    action_name: str = field(default="", repr=False)
    is_side_effect: bool = field(default=True, repr=False)
    effect_key: str = field(default="", repr=False)
    via: tuple[str, Any] | None = field(default=None, repr=False)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ToolCall):
            return NotImplemented
        return self._compared() == other._compared()

    def _compared(self) -> tuple[Any, ...]:
        # An exception is equal only to itself, so it is compared by what it says.
        result = repr(self.result) if isinstance(self.result, BaseException) else self.result
        return self.name, self.arguments, self.status, result


@dataclass(frozen=True)
class PendingApproval:
    """A call that waits for a person's decision.

    Attributes:
        id: Names the call in the answer to `resume`.
        tool: The name of the tool.
        arguments: What it will be called with, as JSON data.
    """

    id: str
    tool: str
    arguments: dict[str, Any]


class FailureText(str):
    """The text that a model reads for a failed call. Its type tells it from a result."""

    __slots__ = ()


class UnknownOutcomeText(FailureText):
    """The text that a model reads for a call that may have taken effect."""

    __slots__ = ()


def raised_text(call: ToolCall) -> str:
    """The result to keep for a call that raised. The error's message is left out, as it may hold a key."""
    return f"Error: {call.name} failed ({type(call.result).__name__})."


WAITING = FailureText("Error: This call has not run yet. It waits for a person's approval.")
"""The result to put in a conversation for a call that has paused."""

INTERRUPTED = UnknownOutcomeText(
    "Error: The run was stopped before this call returned. Its outcome is unknown."
)
"""The result to put in a saved conversation for a call that never returned."""
