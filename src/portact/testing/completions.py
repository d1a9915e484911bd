"""A scripted reply in the Chat Completions protocol, whole or as a stream."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from portact.testing.script import Reply, Request, in_agents_format

_CHUNK = 16
_numbers = count(1)


def completion(reply: Reply, request: Request) -> dict[str, Any]:
    """The response body that gives `reply`."""
    content, asked = in_agents_format(reply, request)
    message: dict[str, Any] = {"role": "assistant", "content": content}
    if asked:
        message["tool_calls"] = [
            {
                "id": reply.call_id or f"c{next(_numbers):08d}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for name, arguments in asked
        ]
    finish_reason = reply.finish_reason or ("tool_calls" if asked else "stop")
    body = {
        "id": f"scripted-{next(_numbers)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.body.get("model", "scripted"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
    }
    if reply.usage is not None:
        sent, received = reply.usage
        body["usage"] = {
            "prompt_tokens": sent,
            "completion_tokens": received,
            "total_tokens": sent + received,
        }
    return body


def event_stream(whole: dict[str, Any], request: Request) -> str:
    """A response body as server-sent events, with its text and arguments in small pieces."""
    envelope = {**whole, "object": "chat.completion.chunk", "usage": None}
    chunks: list[dict[str, Any]] = []
    for choice in whole.get("choices", ()):
        ends = [(delta, None) for delta in _deltas(choice["message"])] + [({}, choice["finish_reason"])]
        chunks += [
            {**envelope, "choices": [{"index": 0, "delta": d, "finish_reason": end}]} for d, end in ends
        ]
    if "usage" in whole and (request.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({**envelope, "choices": [], "usage": whole["usage"]})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])


def _deltas(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for piece in _pieces(message["content"] or ""):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str) -> list[str]:
    return [text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK)]
