"""Counting the tokens and the cost of a model request. What is not reported is estimated, never zero."""

from __future__ import annotations

from typing import Any

from portact.run.prices import Tokens, listed_cost
from portact.types.records import Usage
from portact.types.replies import Reply

_CHARACTERS_PER_TOKEN = 3  # English has about four. A budget should err high.


def measure(
    model: str, prompt: Any, reply: Reply, prices: tuple[float, float] | None, *, is_guess: bool = False
) -> Usage:
    """The usage of one request, at the given `prices` or else at those that genai-prices lists.

    Args:
        is_guess: The reply's counts are a framework's own estimate.
    """
    # Frameworks turn missing usage into zero, and no real prompt or reply has zero tokens.
    sent, received = _count(reply.input_tokens), _count(reply.output_tokens)
    estimated = not sent or (not received and bool(reply.text or reply.calls))
    if estimated:
        sent, received = sent or _estimate(prompt), received or _estimate([reply.text, reply.calls])
    read = min(_count(reply.cached_tokens), sent)
    written = min(_count(reply.cache_write_tokens), sent - read)
    reasoning = min(_count(reply.reasoning_tokens), received)
    if prices is not None:
        cost: float | None = (sent * prices[0] + received * prices[1]) / 1e6
    else:
        for_an_hour = min(_count(reply.cache_write_1h_tokens), written)
        tokens = Tokens(
            plain_input=sent - read - written,
            cache_read=read,
            cache_write=written - for_an_hour,
            cache_write_1h=for_an_hour,
            plain_output=received - reasoning,
            reasoning=reasoning,
        )
        cost = listed_cost(model, reply.model, reply.provider, tokens)
    return Usage(
        requests=1,
        input_tokens=sent,
        output_tokens=received,
        cached_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
        cost=cost,
        estimated=estimated or is_guess,
    )


def load_prices() -> None:
    """Load the price table now, so that no deadline pays for it."""
    listed_cost("gpt-4o", None, None, Tokens())


def _count(reported: Any) -> int:
    return max(reported, 0) if isinstance(reported, int) else 0


def _estimate(content: Any) -> int:
    """`content` may be a function, as it is rarely needed and can be costly to write out."""
    return len(str(content() if callable(content) else content)) // _CHARACTERS_PER_TOKEN + 1
