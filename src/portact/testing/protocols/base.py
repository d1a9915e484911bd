"""What the five protocols have in common."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Ending = Literal["cut_off", "filtered", "refused", "failed", "interrupted", "unfinished"]

SEARCH_HIT = {"url": "https://example.com/", "title": "Example"}
"""What every search of the provider's own finds."""

# Where a result may be an object, clients wrap its text in one, under a key of their own choice.
_WRAPPERS = frozenset({"result", "output", "content", "return_value", "error", "text"})
_PIECE = 16
_numbers = count(1)


class Call(NamedTuple):
    """A tool call. Its arguments are text, which may be faulty."""

    id: str | None
    name: str
    arguments: str

    @property
    def input(self) -> Json:
        """The arguments for a protocol that sends an object. Faulty text gives an empty one."""
        try:
            parsed = json.loads(self.arguments)
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}


class Tokens(NamedTuple):
    """A reply's usage. `input` includes `cached` and `cache_write`, and `output` includes `reasoning`."""

    input: int
    output: int
    cached: int
    cache_write: int
    reasoning: int

    @property
    def uncached(self) -> int:
        """The input tokens that were neither read from the cache nor written to it."""
        return self.input - self.cached - self.cache_write


@dataclass(frozen=True, kw_only=True)
class Completion:
    """What the model says, before a protocol writes it. `Reply` explains the fields."""

    model: str
    text: str | None
    calls: list[Call]
    thinking: str | None
    web_search: str | None
    ending: Ending | None
    finish_reason: str | None
    tokens: Tokens | None


class Stream(NamedTuple):
    """A streamed reply's events: those that carry its content, and those that end it."""

    content: list[Json]
    final: list[Json]


class Protocol(ABC):
    """One wire protocol.

    Attributes:
        path: Found in the path of a request in this protocol.
        endings: The protocol's word for each ending. `answered` and `called` are the two good ones.
    """

    path: re.Pattern[str]
    endings: Mapping[str, str]
    stream_type = "text/event-stream"

    @abstractmethod
    def messages(self, body: Json) -> list[Json]:
        """A request's conversation, in the Chat Completions form."""

    @abstractmethod
    def tools(self, body: Json) -> list[Json]:
        """A request's function tools, each with `name`, `parameters` and perhaps `description`."""

    @abstractmethod
    def stop(self, body: Json) -> Any:
        """A request's stop sequences."""

    def model(self, body: Json, path: str) -> str:
        """The name of the model that a request asks for."""
        return str(body.get("model", "scripted"))

    def streams(self, body: Json, path: str) -> bool:
        """Whether a request asks for a stream."""
        return bool(body.get("stream"))

    def faults(self, body: Json, path: str) -> Iterable[str]:
        """Why this provider in particular would refuse a request's history."""
        return ()

    @abstractmethod
    def whole(self, completion: Completion) -> Json:
        """The body of a reply that is not streamed."""

    @abstractmethod
    def stream(self, whole: Json, arguments: list[str], request: Json) -> Stream:
        """The events that add up to `whole`. `arguments` is each call's text, which `whole` may not hold."""

    @abstractmethod
    def error(self, status: int, message: str | None) -> Json:
        """The body of an HTTP error."""

    def error_headers(self, status: int) -> dict[str, str]:
        """The headers of an HTTP error."""
        return {}

    def error_event(self, message: str) -> Json:
        """The event by which the provider reports a failure in mid-stream."""
        return self.error(500, message)

    def encode(self, events: list[Json], *, finished: bool) -> list[bytes]:
        """Each event as it goes on the wire."""
        return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]

    def finish_reason(self, completion: Completion) -> str | None:
        """The protocol's word for how `completion` ends, or `None` if it does not say."""
        if completion.finish_reason:
            return completion.finish_reason
        if completion.ending in ("unfinished", "interrupted"):
            return None
        return self.endings[completion.ending or ("called" if completion.calls else "answered")]


def new_id(prefix: str) -> str:
    """An id that no other reply or call has."""
    return f"{prefix}{next(_numbers):08d}"


def signature_of(thinking: str) -> str:
    """The signature that goes with some thinking. It is base64, because Gemini's client decodes it."""
    return base64.b64encode(hashlib.sha256(thinking.encode()).hexdigest()[:24].encode()).decode()


def pieces(text: str) -> list[str]:
    """Text in the small pieces that a stream carries."""
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def text_part(text: str) -> Json:
    """A Chat Completions part that holds text."""
    return {"type": "text", "text": text}


def result_text(result: Any) -> str:
    """A tool's result that was sent as JSON data, without what the client wrapped it in."""
    if isinstance(result, dict) and len(result) == 1 and result.keys() <= _WRAPPERS:
        (result,) = result.values()
        if isinstance(result, list) and all(isinstance(each, dict) and "text" in each for each in result):
            return "\n".join(str(each["text"]) for each in result) or "[]"
    return result if isinstance(result, str) else json.dumps(result)


def chat_content(parts: list[Json]) -> str | list[Json]:
    """A Chat Completions message's content: plain text, unless some of `parts` are files."""
    if all(part.get("type") == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def chat_call(call_id: str, name: str, arguments: Any) -> Json:
    """A Chat Completions tool call."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def chat_result(call_id: str, parts: list[Json]) -> Json:
    """A Chat Completions tool message."""
    return {"role": "tool", "tool_call_id": call_id, "content": chat_content(parts)}


def chat_messages(role: str, blocks: Iterable[Json]) -> Iterator[Json]:
    """One turn as Chat Completions messages. Each block is a part, a `chat_call` or a `chat_result`."""
    parts, calls = [], []
    for block in blocks:
        if block.get("role") == "tool":
            yield block
        elif block.get("type") == "function":
            calls.append(block)
        else:
            parts.append(block)
    if calls:
        yield {"role": role, "content": chat_content(parts) or None, "tool_calls": calls}
    elif parts:
        yield {"role": role, "content": chat_content(parts)}


def function_tool(definition: Json, parameters: Any) -> Json:
    """A tool's definition in the Chat Completions form."""
    kept: Json = {key: definition[key] for key in ("name", "description", "strict") if key in definition}
    return {**kept, "parameters": parameters}
