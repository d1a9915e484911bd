"""Anthropic's Messages protocol."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from portact.testing.protocols.base import (
    SEARCH_HIT,
    Completion,
    Json,
    Protocol,
    Stream,
    chat_call,
    chat_messages,
    chat_result,
    function_tool,
    new_id,
    pieces,
    signature_of,
    text_part,
)

_CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class AnthropicMessages(Protocol):
    """`POST /v1/messages`."""

    path = re.compile(r"/messages$")
    endings = {
        "answered": "end_turn",
        "called": "tool_use",
        "cut_off": "max_tokens",
        "filtered": "refusal",
        "refused": "refusal",
        "failed": "schema_enforcement_failed",
    }

    def messages(self, body: Json) -> list[Json]:
        messages = list(chat_messages("system", _read(body.get("system") or [])))
        for message in body.get("messages", ()):
            messages += chat_messages(message["role"], _read(message["content"]))
        return messages

    def tools(self, body: Json) -> list[Json]:
        functions = [tool for tool in body.get("tools") or () if "input_schema" in tool]
        return [function_tool(tool, tool["input_schema"]) for tool in functions]

    def stop(self, body: Json) -> object:
        return body.get("stop_sequences")

    def faults(self, body: Json, path: str) -> Iterator[str]:
        for message in body.get("messages", ()):
            if not message["content"]:
                yield "A message has no content."
            for block in _blocks(message["content"]):
                if block["type"] == "text" and not block["text"].strip():
                    yield "A text block is blank."
                if block["type"] == "tool_use" and not _CALL_ID.fullmatch(block["id"]):
                    yield f"The call id {block['id']!r} does not match {_CALL_ID.pattern}."
                if block["type"] == "thinking" and block.get("signature") != signature_of(block["thinking"]):
                    yield "A thinking block has an invalid signature."

    def whole(self, completion: Completion) -> Json:
        body = {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": completion.model,
            "content": list(_content(completion)),
            "stop_reason": self.finish_reason(completion),
            "stop_sequence": None,
        }
        tokens = completion.tokens
        if tokens is None:
            return body
        usage: Json = {
            "input_tokens": tokens.uncached,
            "cache_read_input_tokens": tokens.cached,
            "cache_creation_input_tokens": tokens.cache_write,
            "output_tokens": tokens.output,
        }
        if tokens.reasoning:
            usage["output_tokens_details"] = {"thinking_tokens": tokens.reasoning}
        if completion.web_search is not None:
            usage["server_tool_use"] = {"web_search_requests": 1, "web_fetch_requests": 0}
        return {**body, "usage": usage}

    def stream(self, whole: Json, arguments: list[str], request: Json) -> Stream:
        started: Json = {**whole, "content": [], "stop_reason": None}
        ended = {
            "type": "message_delta",
            "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        }
        if "usage" in whole:
            # The first event has the input's counts, and the last has every count again.
            inputs = {key: count for key, count in whole["usage"].items() if key.endswith("input_tokens")}
            started["usage"] = {**inputs, "output_tokens": 1}
            ended["usage"] = whole["usage"]
        content: list[Json] = [{"type": "message_start", "message": started}, {"type": "ping"}]
        texts = iter(arguments)
        for index, block in enumerate(whole["content"]):
            empty, deltas = _split(block, texts)
            content.append({"type": "content_block_start", "index": index, "content_block": empty})
            content += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            content.append({"type": "content_block_stop", "index": index})
        return Stream(content, [ended, {"type": "message_stop"}])

    def error(self, status: int, message: str | None) -> Json:
        return {
            "type": "error",
            "error": {"type": _ERRORS.get(status, "api_error"), "message": message or ""},
        }


def _blocks(content: str | list[Json]) -> list[Json]:
    return [text_part(content)] if isinstance(content, str) else content


def _read(content: str | list[Json]) -> Iterator[Json]:
    for block in _blocks(content):
        if block["type"] == "text":
            yield text_part(block["text"])
        elif block["type"] == "tool_use":
            yield chat_call(block["id"], block["name"], block["input"])
        elif block["type"] == "tool_result":
            yield chat_result(block["tool_use_id"], list(_read(block.get("content") or [])))
        elif block["type"] in ("image", "document"):
            yield block


def _content(completion: Completion) -> Iterator[Json]:
    thinking = completion.thinking
    if thinking is not None:
        yield {"type": "thinking", "thinking": thinking, "signature": signature_of(thinking)}
    if completion.web_search is not None:
        search_id, query = new_id("srvtoolu_"), {"query": completion.web_search}
        hit = {"type": "web_search_result", **SEARCH_HIT, "encrypted_content": signature_of("hit")}
        yield {"type": "server_tool_use", "id": search_id, "name": "web_search", "input": query}
        yield {"type": "web_search_tool_result", "tool_use_id": search_id, "content": [hit]}
    if completion.text:
        yield text_part(completion.text)
    for call in completion.calls:
        yield {"type": "tool_use", "id": call.id or new_id("toolu_"), "name": call.name, "input": call.input}


def _split(block: Json, arguments: Iterator[str]) -> tuple[Json, list[Json]]:
    """A block as it starts, and the deltas that complete it."""
    if block["type"] == "text":
        return {**block, "text": ""}, [{"type": "text_delta", "text": each} for each in pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": each} for each in pieces(block["thinking"])]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {**block, "thinking": "", "signature": ""}, deltas
    if "input" not in block:
        return block, []
    text = json.dumps(block["input"])
    if block["type"] == "tool_use":
        text = next(arguments, text)
    deltas = [{"type": "input_json_delta", "partial_json": each} for each in ["", *pieces(text)]]
    return {**block, "input": {}}, deltas
