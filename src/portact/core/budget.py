"""The limits of a run, and what has been spent against them. Each limit is written here, once."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from portact.core.arguments.identity import canonical
from portact.core.arguments.parse import as_dict
from portact.core.names import tool_name
from portact.core.records import StopReason, Usage
from portact.core.references import HANDLE
from portact.core.rendering import render
from portact.errors import DefinitionError


class Breach(NamedTuple):
    reason: StopReason
    message: str


def check_amount(name: str, value: Any, *, whole: bool = False, least: float | None = None) -> None:
    """Refuse a limit that is neither `None` nor a positive number (or at least `least`)."""
    if value is None:
        return
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    if not is_number or not math.isfinite(value) or (value <= 0 if least is None else value < least):
        kind, bound = (
            "whole number" if whole else "number",
            "above 0" if least is None else f"from {least} up",
        )
        raise DefinitionError(f"{name} is {value!r}. Give a {kind} {bound}.")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """`None` means no limit."""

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


class Budget:
    """Each `admit_*` says which limit the next thing would pass, if any. The run holds the lock."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.requests = 0
        self.calls: defaultdict[str, int] = defaultdict(int)
        self._tokens = 0
        self._cost: float | None = 0.0
        self._streaks: dict[Hashable, int] = {}
        self._results: dict[Hashable, int] = {}

    def spend(self, usage: Usage) -> None:
        self._tokens += usage.tokens
        self._cost = None if self._cost is None or usage.cost is None else self._cost + usage.cost

    def admit_request(self) -> Breach | None:
        if (limit := self.limits.max_steps) is not None and self.requests >= limit:
            return Breach("max_steps", f"no answer after {limit} model requests (max_steps)")
        return self._exhausted()

    def admit_calls(self, names: Sequence[str]) -> Breach | None:
        limits = self.limits
        if not names:
            return None
        if limits.max_tool_calls is None and limits.max_calls_per_tool is None:
            return self._exhausted()
        if (limit := limits.max_tool_calls) is not None and sum(self.calls.values()) + len(names) > limit:
            return Breach("max_tool_calls", f"more than {limit} tool calls were asked for (max_tool_calls)")
        for name, count in Counter(names).items():
            if (cap := self._cap(name)) is not None and self.calls[name] + count > cap:
                message = f"more than {cap} calls of {name!r} were asked for (max_calls_per_tool)"
                return Breach("max_tool_calls", message)
        return self._exhausted()

    def admit_repeats(self, calls: Iterable[tuple[str, dict[str, Any]]]) -> Breach | None:
        """Count the calls of one turn. Equal calls in it count once: none has seen another's result."""
        if (limit := self.limits.max_repeats) is None:
            return None
        for key, name in {_identity(name, arguments): name for name, arguments in calls}.items():
            streak = self._streaks[key] = self._streaks.get(key, 0) + 1
            if streak > limit:
                return Breach(
                    "loop", f"{name[:64]!r} was asked for {limit + 1} times to no effect (max_repeats)"
                )
        return None

    def note_result(self, name: str, arguments: Any, result: Any) -> None:
        """A call whose result changes is polling, not looping. A fresh handle is no change."""
        if self.limits.max_repeats is not None:
            key, fingerprint = _identity(name, as_dict(arguments)), hash(HANDLE.sub("", render(result)))
            if self._results.get(key, fingerprint) != fingerprint:
                self._streaks[key] = 1
            self._results[key] = fingerprint

    def _cap(self, name: str) -> int | None:
        caps = self.limits.max_calls_per_tool
        if isinstance(caps, Mapping):
            return next((cap for key, cap in caps.items() if name in (key, tool_name(key))), None)
        return caps

    def _exhausted(self) -> Breach | None:
        limits, tokens, cost = self.limits, self._tokens, self._cost
        if limits.max_tokens is not None and tokens >= limits.max_tokens:
            return Breach("max_tokens", f"{tokens} tokens used of {limits.max_tokens} (max_tokens)")
        if limits.max_cost is None:
            return None
        if cost is None:
            return Breach("max_cost", "max_cost is set, but the model's price is unknown. Pass prices=")
        if cost >= limits.max_cost:
            return Breach("max_cost", f"${cost:.6g} spent of ${limits.max_cost:g} (max_cost)")
        return None


def _identity(name: str, arguments: dict[str, Any]) -> Hashable:
    try:
        return name, canonical(arguments)
    except RecursionError:
        return name, None
