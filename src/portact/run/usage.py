"""Counting the tokens and the cost of a model request. What is not reported is estimated, never zero."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from portact.types.records import Usage
from portact.types.replies import Reply

_CHARACTERS_PER_TOKEN = 3  # English has about four. A budget should err high.
_FLAT_RATES_UP_TO = 16_000  # Input tokens. Some models cost more for each token of a longer prompt.

_Listed = tuple[str, str | None]


def measure(model: str, prompt: Any, reply: Reply, prices: tuple[float, float] | None) -> Usage:
    """The usage of one request, at the given `prices` or else at those that genai-prices lists."""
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
        if sent > _FLAT_RATES_UP_TO:
            return _price(listed, sent, received, cached)
        fee, per_sent, per_received, per_cached = _rates(listed, minute=int(time.time() // 60))
        return fee + per_sent * sent + per_received * received + per_cached * cached
    return None


@lru_cache(maxsize=256)
def _rates(listed: _Listed, minute: int) -> tuple[float, float, float, float]:
    """The fee for a request, and what each token adds that is sent, received, or sent from the cache.

    They are cached, as one look-up takes as long as all the rest of the guard. That lasts only for a minute,
    as some prices change with the time of day.
    """
    fee, with_one_sent = _price(listed, 0, 0, 0), _price(listed, 1, 0, 0)
    per_received = _price(listed, 0, 1, 0) - fee
    per_cached = _price(listed, 1, 0, 1) - with_one_sent
    return fee, with_one_sent - fee, per_received, per_cached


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
