"""Telling a model request from any other, and joining its reply to the run."""

from __future__ import annotations

import re
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from portact.concurrency.cancel_scope import check_cancelled, current_scope
from portact.models.wire import protocols
from portact.models.wire.protocols import Protocol
from portact.models.wire.reader import BodyReader
from portact.run.exchanges import Exchange, ExchangeLog, current_log
from portact.run.prices import provider_at
from portact.run.run import active_run
from portact.types.replies import Reply


class Endpoint(NamedTuple):
    """A kind of address at which models are asked.

    Attributes:
        path: Matches the end of the path. Its group, if it has one, is the model.
        provider: Who serves it, unless the host tells.
        prompt_key: Set where other services have such paths too. The body must then have it, and `model`.
    """

    path: re.Pattern[str]
    protocol: Protocol
    provider: str | None = None
    prompt_key: bytes = b""


_ENDPOINTS = [
    Endpoint(re.compile("/chat/completions$"), protocols.chat_completions),
    Endpoint(re.compile("/completions$"), protocols.chat_completions, prompt_key=b"prompt"),
    Endpoint(re.compile("/responses$"), protocols.responses, prompt_key=b"input"),
    Endpoint(re.compile("/messages$"), protocols.anthropic, "anthropic", prompt_key=b"messages"),
    Endpoint(re.compile("/([^/]+):(?:streamG|g)enerateContent$"), protocols.gemini, "gemini"),
    Endpoint(re.compile("/models/([^/]+):(?:streamR|r)awPredict$"), protocols.anthropic_or_chat, "vertex_ai"),
    Endpoint(re.compile("/model/(.+)/converse(?:-stream)?$"), protocols.bedrock, "aws"),
    Endpoint(re.compile("/model/(.+)/invoke(?:-with-response-stream)?$"), protocols.anthropic_or_chat, "aws"),
    Endpoint(re.compile("/api/chat$"), protocols.ollama, "ollama", prompt_key=b"messages"),
    Endpoint(re.compile("/api/generate$"), protocols.ollama, "ollama", prompt_key=b"prompt"),
]

in_httpx: ContextVar[bool] = ContextVar("portact_in_httpx", default=False)
"""Whether httpx is sending a model request. Its transport may be another library, which must not read too."""


class Destination(NamedTuple):
    """Where a request goes, if that may be a model."""

    endpoint: Endpoint
    provider: str | None
    model: str | None

    def is_model(self, body: bytes = b"") -> bool:
        """Whether a request with this body surely goes to a model."""
        if not self.endpoint.prompt_key:
            return True
        return all(re.search(rb'"%b"\s*:' % key, body) for key in (b"model", self.endpoint.prompt_key))

    def reader(self, content_type: str = "") -> BodyReader | None:
        """The reader for a successful reply, if a model request that is open may be waiting for it."""
        log, run = current_log.get(), active_run()
        if log is not None and log.is_open:
            exchanges = log.own
        elif run is not None and (log := run.only_open_log()) is not None:
            exchanges = log.possible
        elif (log := note_unreported()) is not None:
            exchanges = log.own
        else:
            return None
        exchange = Exchange(Reply(provider=self.provider, model=self.model))
        exchanges.append(exchange)
        return BodyReader(self.endpoint.protocol, exchange, content_type)


def is_watching() -> bool:
    """Whether the calling code is in a run, an action with a time-out, or a request of an `LLM`."""
    if current_scope.get() is not None:
        return True
    log = current_log.get()
    return log is not None and log.is_open


def check_before_sending() -> None:
    """Raise `Stop` if no model request may be sent any more."""
    check_cancelled()
    if (run := active_run()) is not None:
        run.check_unreported()


def note_unreported() -> ExchangeLog | None:
    """Tell the run of a model request that it may not know of. See `Run.note_http_request`."""
    run = active_run()
    return None if run is None else run.note_http_request()


def destination_of(method: str, url: object) -> Destination | None:
    """Where a request goes. `None` unless it has the method and the path of a model request."""
    if method != "POST":
        return None
    return _destination(str(url).partition("?")[0])  # The query may hold a key, which no cache should keep.


@lru_cache(maxsize=256)
def _destination(url: str) -> Destination | None:
    try:
        parts = urlsplit(url)
    except ValueError:  # The client has its own words for that.
        return None
    path = unquote(parts.path).rstrip("/")
    for endpoint in _ENDPOINTS:
        if found := endpoint.path.search(path):
            provider = provider_at(f"{parts.scheme}://{parts.hostname}{path}") or endpoint.provider
            if provider == "google":  # The price table does not tell Google's two services apart.
                provider = "vertex_ai" if "aiplatform" in url else "gemini"
            return Destination(endpoint, provider, found[1] if found.groups() else None)
    return None
