"""What each wire protocol says of a reply's ending and its tokens.

Each function takes a whole reply or one event of a stream, and notes what it finds in an `Exchange`.
Input tokens are made to include the cache's, and output tokens the reasoning, however a protocol counts.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from portact.run.exchanges import Exchange
from portact.types.replies import is_known_bad

Event = dict[str, Any]
Protocol = Callable[[Event, Exchange], None]

# What some servers write in place of `null` while a stream goes on: Alibaba's, IBM's and Google's.
_NOT_FINISHED = ("null", "not_finished", "FINISH_REASON_UNSPECIFIED")


def chat_completions(event: Event, exchange: Exchange) -> None:
    """OpenAI's Chat Completions. Gateways omit `[DONE]`, so a finish reason closes a stream too."""
    if "choices" in event:
        _understood(exchange, event.get("model"))
    for choice in _objects(event.get("choices")):
        if choice.get("index"):  # Agents read only the first choice.
            continue
        if _at(choice, "message", "refusal") or _at(choice, "delta", "refusal"):
            _note_ending(exchange, "refusal")
        if is_known_bad(choice.get("native_finish_reason")):  # OpenRouter may word it as `tool_calls`.
            _note_ending(exchange, choice["native_finish_reason"])
        if _is_a_reason(choice.get("finish_reason")):
            _close(exchange, choice["finish_reason"])
        _chat_usage(choice.get("usage"), exchange)  # Where Moonshot puts it.
    if event.get("error") or event.get("object") == "error":
        _close(exchange, "error")
    _chat_usage(event.get("usage") or _at(event, "x_groq", "usage"), exchange)


def _chat_usage(usage: Any, exchange: Exchange) -> None:
    """A stream may give its counts several times. Later ones may be zero, or lack the details."""
    sent, written = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    if not sent:
        return
    reply, details = exchange.reply, _at(usage, "prompt_tokens_details")
    reply.cached_tokens = (
        _count(details, "cached_tokens")
        or _first_count(usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens")
        or reply.cached_tokens
    )
    reply.cache_write_tokens = (
        _count(details, "cache_write_tokens")
        or _count(usage, "cache_creation_input_tokens")
        or reply.cache_write_tokens
    )
    # Only the total has the cache's tokens at some gateways to Claude, and the reasoning at Google and xAI.
    uncounted = max(_count(usage, "total_tokens") - sent - written, 0)
    if uncounted == reply.cached_tokens + reply.cache_write_tokens:
        sent, uncounted = sent + uncounted, 0
    reply.input_tokens, reply.output_tokens = sent, written + uncounted
    reasoning = _count(usage, "completion_tokens_details", "reasoning_tokens")
    reply.reasoning_tokens = reasoning or uncounted or reply.reasoning_tokens


def responses(event: Event, exchange: Exchange) -> None:
    """OpenAI's Responses. The last event of a stream holds the whole reply."""
    kind = str(event.get("type"))
    if kind.startswith("response."):
        _understood(exchange, _at(event, "response", "model"))
    if kind == "error":
        _close(exchange, "error")
    elif kind == "response.refusal.delta":
        _note_ending(exchange, "refusal")
    elif kind in ("response.completed", "response.incomplete", "response.failed"):
        _whole_response(event.get("response") or {}, exchange)
        _close(exchange, kind.removeprefix("response."))
    elif kind == "response.done":  # OpenRouter's name for all three.
        _whole_response(event.get("response") or {}, exchange)
    elif "output" in event or event.get("object") == "response":
        is_polled_later = event.get("background") and event.get("status") in ("queued", "in_progress")
        if not is_polled_later:
            _whole_response(event, exchange)


def _whole_response(response: Event, exchange: Exchange) -> None:
    _understood(exchange, response.get("model"))
    for item in _objects(response.get("output")):
        if any(part.get("type") == "refusal" for part in _objects(item.get("content"))):
            _note_ending(exchange, "refusal")
    _close(exchange, _at(response, "incomplete_details", "reason") or response.get("status"))
    for item in _objects(response.get("output")):
        if item.get("type") == "function_call" and item.get("status") == "incomplete":
            _note_ending(exchange, "incomplete")
    reply, usage = exchange.reply, response.get("usage")
    reply.input_tokens, reply.output_tokens = _count(usage, "input_tokens"), _count(usage, "output_tokens")
    reply.cached_tokens = _count(usage, "input_tokens_details", "cached_tokens")
    reply.cache_write_tokens = _count(usage, "input_tokens_details", "cache_write_tokens")
    reply.reasoning_tokens = _count(usage, "output_tokens_details", "reasoning_tokens")


def anthropic(event: Event, exchange: Exchange) -> None:
    """Anthropic's Messages, also through Bedrock and Vertex AI."""
    kind = event.get("type")
    if kind in ("message", "message_start"):
        message = event.get("message") or event
        _understood(exchange, message.get("model"))
        _note_ending(exchange, message.get("stop_reason"))
        _anthropic_usage(message.get("usage"), exchange)
    elif kind == "message_delta":
        _note_ending(exchange, _at(event, "delta", "stop_reason"))
        _anthropic_usage(event.get("usage"), exchange)
    elif kind == "message_stop":
        _close(exchange, None)
    elif kind == "error":
        _close(exchange, "error")


def _anthropic_usage(usage: Any, exchange: Exchange) -> None:
    """A stream's counts are running totals, and a later event may leave any of them out."""
    reply = exchange.reply
    uncached = (reply.input_tokens or 0) - reply.cached_tokens - reply.cache_write_tokens
    uncached = _count(usage, "input_tokens") or uncached
    reply.cached_tokens = _count(usage, "cache_read_input_tokens") or reply.cached_tokens
    reply.cache_write_tokens = _count(usage, "cache_creation_input_tokens") or reply.cache_write_tokens
    for_an_hour = _count(usage, "cache_creation", "ephemeral_1h_input_tokens")
    reply.cache_write_1h_tokens = for_an_hour or reply.cache_write_1h_tokens
    reply.input_tokens = uncached + reply.cached_tokens + reply.cache_write_tokens
    reply.output_tokens = _count(usage, "output_tokens") or reply.output_tokens
    thinking = _count(usage, "output_tokens_details", "thinking_tokens")
    reply.reasoning_tokens = thinking or reply.reasoning_tokens


def anthropic_or_chat(event: Event, exchange: Exchange) -> None:
    """What Bedrock and Vertex AI pass on in its maker's form: Claude's, or Mistral's and OpenAI's."""
    if "choices" in event:
        chat_completions(event, exchange)
    else:
        anthropic(event, exchange)


def gemini(event: Event, exchange: Exchange) -> None:
    """Google's `generateContent`. Each event of a stream has the form of a whole reply."""
    if event.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
        _understood(exchange, event.get("modelVersion"))
    for candidate in _objects(event.get("candidates")):
        if _is_a_reason(candidate.get("finishReason")) and not candidate.get("index"):
            _close(exchange, candidate["finishReason"])
    if _at(event, "promptFeedback", "blockReason"):
        _close(exchange, "content_filter")
    if event.get("error"):
        _close(exchange, "error")
    reply, usage = exchange.reply, event.get("usageMetadata")
    if sent := _count(usage, "promptTokenCount"):
        reply.input_tokens = sent + _count(usage, "toolUsePromptTokenCount")
        reply.cached_tokens = _count(usage, "cachedContentTokenCount")
        reply.reasoning_tokens = _count(usage, "thoughtsTokenCount")
        reply.output_tokens = _count(usage, "candidatesTokenCount") + reply.reasoning_tokens


def bedrock(event: Event, exchange: Exchange) -> None:
    """Bedrock's Converse. In a stream, the counts come after the event that closes the reply."""
    if event.keys() & {"output", "role", "contentBlockIndex", "stopReason"}:
        _understood(exchange, None)
    for block in _objects(_at(event, "output", "message", "content") or [event.get("start")]):
        if _at(block, "toolUse", "type") == "server_tool_use":
            exchange.provider_calls += (str(_at(block, "toolUse", "toolUseId")),)
    if "stopReason" in event:
        _close(exchange, event["stopReason"])
    if usage := event.get("usage"):
        reply = exchange.reply
        reply.cached_tokens = _count(usage, "cacheReadInputTokens")
        reply.cache_write_tokens = _count(usage, "cacheWriteInputTokens")
        writes = _objects(_at(usage, "cacheDetails"))
        reply.cache_write_1h_tokens = sum(_count(w, "inputTokens") for w in writes if w.get("ttl") == "1h")
        reply.input_tokens = _count(usage, "inputTokens") + reply.cached_tokens + reply.cache_write_tokens
        reply.output_tokens = _count(usage, "outputTokens")


def ollama(event: Event, exchange: Exchange) -> None:
    """Ollama's own protocol, which LiteLLM and most frameworks prefer to its Chat Completions endpoint."""
    if "done" in event:
        _understood(exchange, event.get("model"))
    if event.get("done"):
        _close(exchange, event.get("done_reason"))
        exchange.reply.input_tokens = _count(event, "prompt_eval_count")
        exchange.reply.output_tokens = _count(event, "eval_count")


def _understood(exchange: Exchange, model: Any) -> None:
    exchange.is_understood = True
    if model and isinstance(model, str):
        exchange.reply.model = model


def _note_ending(exchange: Exchange, word: Any) -> None:
    """A bad ending stands. A refusal, for one, is followed by an ordinary `stop`."""
    if word and not exchange.reply.truncated:
        exchange.reply.finish_reason = str(word)[:64]


def _is_a_reason(word: Any) -> bool:
    return bool(word) and word not in _NOT_FINISHED


def _close(exchange: Exchange, word: Any) -> None:
    _note_ending(exchange, word)
    exchange.has_final_event = True


def _at(data: Any, *keys: str) -> Any:
    """The value under these nested keys, or `None`. Servers put `null` and worse in any place."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _count(data: Any, *keys: str) -> int:
    value = _at(data, *keys)
    return value if isinstance(value, int) and 0 < value < 2**53 else 0


def _first_count(data: Any, *names: str) -> int:
    return next(filter(None, (_count(data, name) for name in names)), 0)


def _objects(items: Any) -> list[Event]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
