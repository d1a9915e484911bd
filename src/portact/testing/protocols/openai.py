"""OpenAI's Chat Completions protocol."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator

from portact.testing.protocols.base import (
    SEARCH_HIT,
    Completion,
    Json,
    Protocol,
    Stream,
    Tokens,
    chat_call,
    new_id,
    pieces,
    signature_of,
)

_STREAMED_TEXTS = ("reasoning_content", "content", "refusal")


class ChatCompletions(Protocol):
    """`POST /v1/chat/completions`. Thinking is not OpenAI's, and has the form that compatible hosts use."""

    path = re.compile(r"/chat/completions$")
    endings = {
        "answered": "stop",
        "called": "tool_calls",
        "cut_off": "length",
        "filtered": "content_filter",
        "refused": "stop",
        "failed": "error",
    }

    def messages(self, body: Json) -> list[Json]:
        return list(body.get("messages", ()))

    def tools(self, body: Json) -> list[Json]:
        return [tool["function"] for tool in body.get("tools") or () if "function" in tool]

    def stop(self, body: Json) -> object:
        return body.get("stop")

    def whole(self, completion: Completion) -> Json:
        choice = {
            "index": 0,
            "message": _message(completion),
            "finish_reason": self.finish_reason(completion),
        }
        body = {
            "id": new_id("scripted-"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": completion.model,
            "choices": [choice],
        }
        if completion.tokens is not None:
            body["usage"] = _usage(completion.tokens)
        return body

    def stream(self, whole: Json, arguments: list[str], request: Json) -> Stream:
        envelope = {**whole, "object": "chat.completion.chunk", "usage": None}

        def chunk(delta: Json, finish_reason: str | None = None) -> Json:
            return {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

        choices = whole.get("choices", ())
        content = [chunk(delta) for choice in choices for delta in _deltas(choice["message"])]
        final = [chunk({}, choice["finish_reason"]) for choice in choices]
        if "usage" in whole and (request.get("stream_options") or {}).get("include_usage"):
            final.append({**envelope, "choices": [], "usage": whole["usage"]})
        return Stream(content, final)

    def error(self, status: int, message: str | None) -> Json:
        return {"error": {"message": message, "type": "scripted"}}

    def encode(self, events: list[Json], *, finished: bool) -> list[bytes]:
        lines = [json.dumps(event) for event in events]
        if finished:
            lines.append("[DONE]")
        return [f"data: {line}\n\n".encode() for line in lines]


def _message(completion: Completion) -> Json:
    message: Json = {"role": "assistant", "content": completion.text}
    if completion.ending == "refused":
        message |= {"content": None, "refusal": completion.text}
    if completion.calls:
        message["tool_calls"] = [
            chat_call(call.id or new_id("c"), call.name, call.arguments) for call in completion.calls
        ]
    if completion.thinking is not None:
        message["reasoning_content"] = completion.thinking
        if completion.calls:
            signature = {"thought_signature": signature_of(completion.thinking)}
            message["tool_calls"][0]["extra_content"] = {"google": signature}
    if completion.web_search is not None:
        citation = {**SEARCH_HIT, "start_index": 0, "end_index": len(completion.text or "")}
        message["annotations"] = [{"type": "url_citation", "url_citation": citation}]
    return message


def _usage(tokens: Tokens) -> Json:
    usage: Json = {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
    }
    if tokens.cached or tokens.cache_write:
        usage["prompt_tokens_details"] = {
            "cached_tokens": tokens.cached,
            "cache_write_tokens": tokens.cache_write,
        }
    if tokens.reasoning:
        usage["completion_tokens_details"] = {"reasoning_tokens": tokens.reasoning}
    return usage


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for key in _STREAMED_TEXTS:
        for piece in pieces(message.get(key) or ""):
            yield {key: piece}
    if "annotations" in message:
        yield {"annotations": message["annotations"]}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
