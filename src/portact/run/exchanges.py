"""What the HTTP replies during one model request said, and how that corrects a driver's report.

Frameworks lose or invent finish reasons and token counts, so `portact.models.wire` reads them from the HTTP
reply itself. Several replies may come during one request: a client retries, or a hook asks another model.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from portact.types.replies import NO_ENDING, Reply

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
    "reasoning_tokens",
)


@dataclass
class Exchange:
    """One HTTP reply from a model, as far as its client has read it. It holds none of the content.

    Attributes:
        is_understood: Some of it had the form of the protocol.
        has_final_event: It came whole, or its stream got to the event that closes a reply.
        came_whole: It was no stream, even if one was asked for.
        has_ended: No more of it will come.
        provider_calls: The ids of calls that the provider ran itself, which some clients ask for again.
    """

    reply: Reply = field(default_factory=Reply)
    is_understood: bool = False
    has_final_event: bool = False
    came_whole: bool = False
    has_ended: bool = False
    provider_calls: tuple[str, ...] = ()

    @property
    def finish_reason(self) -> str | None:
        """The provider's word for the ending, or ours for a stream that closed too soon."""
        if self.has_ended and not self.has_final_event and not self.reply.truncated:
            return NO_ENDING
        return self.reply.finish_reason


class ExchangeLog:
    """The HTTP replies that came while one model request was open.

    Attributes:
        own: Those to requests from the thread or task that reported the model request, or one that it began.
        possible: Those to requests from elsewhere in the run. Some frameworks run their hooks in other tasks.
        lacks_usage: The provider sent no token counts, so any that the driver gives are a guess.
    """

    def __init__(self) -> None:
        self.own: list[Exchange] = []
        self.possible: list[Exchange] = []
        self.is_open = True
        self.lacks_usage = False

    def correct(self, reply: Reply) -> bool:
        """Change `reply` to what its provider sent. Returns whether any HTTP reply was found for it."""
        candidates = [each for each in self.own if each.is_understood]
        if not candidates:
            candidates = [each for each in self.possible if each.is_understood and _may_be(each, reply)]
        if not candidates:
            return False
        matching = [each for each in candidates if _has_same_output(each, reply)]
        exchange = (matching or candidates)[-1]
        sent = exchange.reply
        if not reply.truncated or sent.truncated or _has_garbled_ending(exchange, reply):
            reply.finish_reason = exchange.finish_reason or reply.finish_reason
        reply.calls = [call for call in reply.calls if call.id not in exchange.provider_calls]
        reply.model = reply.model or sent.model
        reply.provider = sent.provider or reply.provider
        # A driver may have added up several replies, as when it lets the model go on after `pause_turn`.
        is_only_reply = not any(each.has_final_event for each in candidates if each is not exchange)
        if is_only_reply or matching or not reply.input_tokens:
            self._take_counts(exchange, reply)
        return True

    def take_answered(self) -> list[Exchange]:
        """Remove those of `own` that are complete or have ended, and return them."""
        taken = [each for each in self.own if each.has_final_event or each.has_ended]
        for each in taken:
            self.own.remove(each)
        return [each for each in taken if each.is_understood]

    def _take_counts(self, exchange: Exchange, reply: Reply) -> None:
        if exchange.reply.input_tokens:
            for name in _COUNTS:
                setattr(reply, name, getattr(exchange.reply, name) or getattr(reply, name))
        has_counts = bool(exchange.reply.input_tokens) and exchange.has_final_event
        self.lacks_usage = exchange.has_ended and not has_counts


current_log: ContextVar[ExchangeLog | None] = ContextVar("portact_exchange_log", default=None)
"""The log of the latest model request that the calling code has reported."""


def own_exchanges() -> list[Exchange]:
    """The HTTP replies so far to the model request that the calling code has open."""
    log = current_log.get()
    return log.own if log is not None and log.is_open else []


@contextmanager
def logged_exchanges() -> Iterator[ExchangeLog]:
    """Log the HTTP replies to a model request that is no part of a run."""
    log = ExchangeLog()
    token = current_log.set(log)
    try:
        yield log
    finally:
        log.is_open = False
        current_log.reset(token)


def add_counts(reply: Reply, earlier: Reply) -> None:
    """Count in `reply` the tokens of an earlier reply to the same request."""
    for name in _COUNTS:
        if count := getattr(earlier, name):
            setattr(reply, name, (getattr(reply, name) or 0) + count)


def _has_same_output(exchange: Exchange, reply: Reply) -> bool:
    is_counted = exchange.has_final_event and bool(reply.output_tokens)
    return is_counted and exchange.reply.output_tokens == reply.output_tokens


def _has_garbled_ending(exchange: Exchange, reply: Reply) -> bool:
    """Whether a driver's unknown word stands for the one that the provider sent.

    LangChain joins the words of all chunks, as in `stopstop`. LiteLLM passes on OpenRouter's native one.
    """
    word = exchange.finish_reason
    if not word or reply.ending != "unknown":
        return False
    return word in str(reply.finish_reason) or _has_same_output(exchange, reply)


def _may_be(exchange: Exchange, reply: Reply) -> bool:
    """Whether this may be the reply that the driver reports. Drivers get at least one count right."""
    sent = exchange.reply
    if not (sent.input_tokens and reply.input_tokens and exchange.has_final_event):
        return True
    return sent.input_tokens == reply.input_tokens or sent.output_tokens == reply.output_tokens
