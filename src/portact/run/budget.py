"""The limits of a run, and what has been spent against them. Each limit is checked here, and only here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from portact.amounts import check_amount
from portact.errors import DefinitionError
from portact.schema.names import tool_name
from portact.types.records import StopReason, Usage


class Breach(NamedTuple):
    """A limit that would be passed: the reason to stop, and a sentence for the user."""

    reason: StopReason
    message: str


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits of one run. `None` means no limit. `SafeReactAgent` explains each."""

    max_steps: int | None = None
    timeout: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_tool_calls: int | None = None
    max_calls_per_tool: int | Mapping[str, int] | None = None
    max_repeats: int | None = None
    prices: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name in ("max_steps", "max_tokens", "max_repeats"):
            check_amount(name, getattr(self, name), whole=True)
        for name in ("timeout", "max_cost"):
            check_amount(name, getattr(self, name))
        check_amount("max_tool_calls", self.max_tool_calls, whole=True, least=0)
        caps = self.max_calls_per_tool
        for cap in caps.values() if isinstance(caps, Mapping) else [caps]:
            check_amount("max_calls_per_tool", cap, whole=True, least=0)
        if self.prices is not None:
            if not isinstance(self.prices, tuple | list) or len(self.prices) != 2:
                raise DefinitionError("prices is (input, output), each in US dollars per million tokens.")
            for price in self.prices:
                check_amount("prices", price, least=0)

    def max_calls_of(self, tool: str) -> int | None:
        """How often `tool` may be called."""
        caps = self.max_calls_per_tool
        if not isinstance(caps, Mapping):
            return caps
        return next((cap for name, cap in caps.items() if tool in (name, tool_name(name))), None)


@dataclass
class Budget:
    """What a run has spent. Each `check_*` method returns the limit that the next thing would pass.

    Attributes:
        calls: How many calls each tool has had.
        cost: In US dollars. `None` once a model of unknown price has replied.
        repeats: By call key, how often a call was asked for since anything last made progress.
        results: By call key, a hash of the call's latest result.
    """

    limits: Limits
    requests: int = 0
    calls: dict[str, int] = field(default_factory=dict)
    tokens: int = 0
    cost: float | None = 0.0
    repeats: dict[str, int] = field(default_factory=dict)
    results: dict[str, str] = field(default_factory=dict)

    def spend(self, usage: Usage) -> None:
        """Count the tokens and the cost of a reply."""
        self.tokens += usage.tokens
        self.cost = None if self.cost is None or usage.cost is None else self.cost + usage.cost

    def count_call(self, name: str, change: int = 1) -> None:
        """Count a call of a tool, or with -1 take one back."""
        self.calls[name] = max(0, self.calls.get(name, 0) + change)

    def check_request(self) -> Breach | None:
        """Check one more model request."""
        limit = self.limits.max_steps
        if limit is not None and self.requests >= limit:
            return Breach("max_steps", f"no answer after {limit} model requests (max_steps)")
        return self.check_spending()

    def check_calls(self, names: Sequence[str]) -> Breach | None:
        """Check calls of these tools, all together."""
        if not names:
            return None
        limit = self.limits.max_tool_calls
        if limit is not None and sum(self.calls.values()) + len(names) > limit:
            return Breach("max_tool_calls", f"more than {limit} tool calls were asked for (max_tool_calls)")
        if self.limits.max_calls_per_tool is not None:
            for name, count in Counter(names).items():
                cap = self.limits.max_calls_of(name)
                if cap is not None and self.calls.get(name, 0) + count > cap:
                    message = f"more than {cap} calls of {name!r} were asked for (max_calls_per_tool)"
                    return Breach("max_tool_calls", message)
        return self.check_spending()

    def count_repeat(self, name: str, key: str) -> Breach | None:
        """Count that the call with this key is asked for, and check whether that makes a loop."""
        limit = self.limits.max_repeats
        if limit is None:
            return None
        self.repeats[key] = self.repeats.get(key, 0) + 1
        if self.repeats[key] <= limit:
            return None
        return Breach("loop", f"{name[:64]!r} was asked for {limit + 1} times to no effect (max_repeats)")

    def note_result(self, keys: Sequence[str], fingerprint: str) -> None:
        """Note the result of a call, under each key that the call was counted by.

        A result that differs from that of the same call before is progress. The agent is then polling, and
        the calls that it repeats in between, such as waits, are no loop either.
        """
        if any(self.results.get(key, fingerprint) != fingerprint for key in keys):
            self.repeats = dict.fromkeys(keys, 1)
        self.results.update(dict.fromkeys(keys, fingerprint))

    def check_spending(self) -> Breach | None:
        """Check the tokens and the cost so far."""
        max_tokens, max_cost = self.limits.max_tokens, self.limits.max_cost
        if max_tokens is not None and self.tokens >= max_tokens:
            return Breach("max_tokens", f"{self.tokens} tokens used of {max_tokens} (max_tokens)")
        if max_cost is None:
            return None
        if self.cost is None:
            return Breach("max_cost", "max_cost is set, but the model's price is unknown. Pass prices=")
        if self.cost >= max_cost:
            return Breach("max_cost", f"${self.cost:.6g} spent of ${max_cost:g} (max_cost)")
        return None
