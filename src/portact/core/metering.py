"""Tokens and cost of a model request. What is not reported is estimated or unknown, never zero."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from portact.core.records import Usage

# Each provider has its own words for a reply that ran out of room, was filtered, or broke off.
_CUT_OFF = frozenset(
    {"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
    | {"content_filter", "content_filtered", "safety", "recitation", "error"}
)
_CHARACTERS_PER_TOKEN = 3  # English has about four. A budget should err high.
_BELOW_ANY_TIER = 16_000  # Some models charge more for each token of a long prompt.

_Listed = tuple[str, str | None]


class AskedCall(NamedTuple):
    name: str
    arguments: Any
    is_tool: bool = True
    """False for a call by which a framework takes the final answer."""


@dataclass(kw_only=True)
class Reply:
    """A model's reply, as a driver reports it."""

    text: str = ""
    calls: Sequence[AskedCall] = ()
    finish_reason: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0

    @property
    def truncated(self) -> bool:
        return str(self.finish_reason).lower() in _CUT_OFF


def measure(model: str, prompt: Any, reply: Reply, prices: tuple[float, float] | None) -> Usage:
    # Frameworks turn missing usage into zero, and no real prompt or reply has zero tokens.
    sent, received, cached = map(_count, (reply.input_tokens, reply.output_tokens, reply.cached_tokens))
    estimated = not sent or (not received and bool(reply.text or reply.calls))
    if estimated:
        sent, received = sent or _estimate(prompt), received or _estimate([reply.text, reply.calls])
    if prices is not None:
        cost: float | None = (sent * prices[0] + received * prices[1]) / 1e6
    else:
        cost = _listed_cost([reply.model or model, model], sent, received, min(cached, sent))
    return Usage(requests=1, input_tokens=sent, output_tokens=received, cost=cost, estimated=estimated)


def load_prices() -> None:
    """Load the price table now, so that no deadline pays for it."""
    _listed_as("gpt-4o")


def _count(reported: Any) -> int:
    return max(reported, 0) if isinstance(reported, int) else 0


def _estimate(content: Any) -> int:
    """`content` may be a function, as it is rarely needed and can be costly to write out."""
    return len(str(content() if callable(content) else content)) // _CHARACTERS_PER_TOKEN + 1


def _listed_cost(models: list[str], sent: int, received: int, cached: int) -> float | None:
    for model in models:
        if (listed := _listed_as(model)) is None:
            continue
        if sent > _BELOW_ANY_TIER:
            return _price(listed, sent, received, cached)
        fee, per_sent, per_received, per_cached = _rates(listed, int(time.time() // 60))
        return fee + per_sent * sent + per_received * received + per_cached * cached
    return None


@lru_cache(maxsize=256)
def _rates(listed: _Listed, minute: int) -> tuple[float, ...]:
    """A look-up costs as much as the rest of the guard. Some prices change with the time of day."""
    fee, sent = _price(listed, 0, 0, 0), _price(listed, 1, 0, 0)
    return fee, sent - fee, _price(listed, 0, 1, 0) - fee, _price(listed, 1, 0, 1) - sent


def _price(listed: _Listed, sent: int, received: int, cached: int) -> float:
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    tokens = Tokens(input_tokens=sent, output_tokens=received, cache_read_tokens=cached or None)
    return float(calc_price(tokens, listed[0], provider_id=listed[1]).total_price)


@lru_cache(maxsize=256)
def _listed_as(model: str) -> _Listed | None:
    """The name and provider under which genai-prices knows `model`, which may be `provider/name`."""
    provider, _, name = model.partition("/")
    for candidate in [(name, provider), (name, None)] if name else [(model, None)]:
        with suppress(ImportError, LookupError):
            _price(candidate, 1, 0, 0)
            return candidate
    return None
