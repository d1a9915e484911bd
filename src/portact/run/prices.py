"""Finding a model in the price table of genai-prices, under whatever name its cloud or gateway gives it."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

_FLAT_RATES_UP_TO = 16_000  # Input tokens. Some models cost more for each token of a longer prompt.
_BEDROCK_ID = re.compile(r"[a-z-]+(\.[a-z][\w-]*)?\.[a-z].*")  # The region, the maker and the model.


class Tokens(NamedTuple):
    """The tokens of one request, by how they are priced. Each is in exactly one field."""

    plain_input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    plain_output: int = 0
    reasoning: int = 0

    @property
    def input(self) -> int:
        """All input tokens."""
        return self.plain_input + self.cache_read + self.cache_write + self.cache_write_1h


class _Listing(NamedTuple):
    model: str
    provider: str | None


def listed_cost(asked: str, replied: str | None, provider: str | None, tokens: Tokens) -> float | None:
    """The cost in US dollars, or `None` if the model is not listed.

    Args:
        asked: The name that the model was asked by.
        replied: The name in its reply, which tells the model behind an alias or an Azure deployment.
    """
    listing = _find(asked, replied or asked, provider)
    if listing is None:
        return None
    if tokens.input > _FLAT_RATES_UP_TO:
        return _price(listing, tokens)
    fee, rates = _rates(listing, minute=int(time.time() // 60))
    return fee + sum(rate * count for rate, count in zip(rates, tokens, strict=True))


@lru_cache(maxsize=256)
def provider_at(url: str) -> str | None:
    """The provider whose API is at this address, if the table has it."""
    with suppress(ImportError):
        from genai_prices.data_snapshot import get_snapshot

        for provider in get_snapshot().providers:
            if re.match(provider.api_pattern, url):
                return provider.id
    return None


@lru_cache(maxsize=256)
def _rates(listing: _Listing, minute: int) -> tuple[float, list[float]]:
    """The fee for a request, and the price of one token of each kind.

    They are cached, as one look-up takes as long as all the rest of the guard. That lasts only for a minute,
    as some prices change with the time of day.
    """
    fee = _price(listing, Tokens())
    return fee, [_price(listing, Tokens(**{kind: 1})) - fee for kind in Tokens._fields]


def _price(listing: _Listing, tokens: Tokens) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input,
        cache_read_tokens=tokens.cache_read or None,
        cache_write_tokens=tokens.cache_write + tokens.cache_write_1h or None,
        cache_write_1h_tokens=tokens.cache_write_1h or None,
        output_tokens=tokens.plain_output + tokens.reasoning,
        output_reasoning_tokens=tokens.reasoning or None,
    )
    return float(calc_price(usage, listing.model, provider_id=listing.provider).total_price)


@lru_cache(maxsize=256)
def _find(asked: str, replied: str, provider: str | None) -> _Listing | None:
    for listing in dict.fromkeys(_guesses(asked, replied, provider)):
        with suppress(ImportError, LookupError):
            _price(listing, Tokens(plain_input=1))
            return listing
    return None


def _guesses(asked: str, replied: str, provider: str | None) -> Iterator[_Listing]:
    """Where the table may list a model: under whoever serves it, or else under its maker.

    A name may have several prefixes, as `openrouter/anthropic/claude-sonnet-4.5` has.
    """
    names = [*_without_prefixes(replied), *_without_prefixes(asked)]
    for seller in filter(None, [provider, *asked.split("/")[:-1], *replied.split("/")[-6:-1]]):
        yield from (_Listing(name, seller) for name in names if not name.startswith(f"{seller}/"))
    bare = [replied.rpartition("/")[2], asked.rpartition("/")[2]]
    yield from (_Listing(name, "aws") for name in bare if _BEDROCK_ID.fullmatch(name))
    yield from (_Listing(name, None) for name in bare)


def _without_prefixes(model: str) -> list[str]:
    parts = model.split("/")[-6:]  # A server chooses the name, and must not set how long the search takes.
    return ["/".join(parts[start:]) for start in range(len(parts))]
