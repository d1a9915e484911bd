"""OpenAI's Responses protocol."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Any

from portact.testing.protocols.base import (
    Completion,
    Json,
    Protocol,
    Stream,
    Tokens,
    chat_call,
    chat_content,
    chat_result,
    function_tool,
    new_id,
    pieces,
    signature_of,
    text_part,
)

_STATUSES = ("completed", "failed", "in_progress", "cancelled", "queued", "incomplete")


class Responses(Protocol):
    """`POST /v1/responses`. An ending is a `status`, or else the reason for the status `incomplete`."""

    path = re.compile(r"/responses$")
    endings = {
        "answered": "completed",
        "called": "completed",
        "cut_off": "max_output_tokens",
        "filtered": "content_filter",
        "refused": "completed",
        "failed": "failed",
    }

    def messages(self, body: Json) -> list[Json]:
        messages: list[Json] = []
        if body.get("instructions"):
            messages.append({"role": "system", "content": body["instructions"]})
        for item in input_items(body):
            kind = item.get("type", "message")
            if kind == "message":
                messages.append({"role": item["role"], "content": chat_content(_parts(item["content"]))})
            elif kind == "function_call_output":
                messages.append(chat_result(item["call_id"], _parts(item["output"])))
            elif kind == "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                call = chat_call(item["call_id"], item["name"], item["arguments"])
                messages[-1].setdefault("tool_calls", []).append(call)
        return messages

    def tools(self, body: Json) -> list[Json]:
        functions = [tool for tool in body.get("tools") or () if tool["type"] == "function"]
        return [function_tool(tool, tool.get("parameters")) for tool in functions]

    def stop(self, body: Json) -> None:
        return None

    def whole(self, completion: Completion) -> Json:
        word = self.finish_reason(completion) or "in_progress"
        status = word if word in _STATUSES else "incomplete"
        failure = {"code": "server_error", "message": "The model failed to generate a response."}
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": completion.model,
            "status": status,
            "error": failure if status == "failed" else None,
            "incomplete_details": None if word in _STATUSES else {"reason": word},
            "output": list(_output(completion, "incomplete" if status == "incomplete" else "completed")),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": None if completion.tokens is None else _usage(completion.tokens),
        }

    def stream(self, whole: Json, arguments: list[str], request: Json) -> Stream:
        empty: Json = {"output": [], "usage": None, "error": None, "incomplete_details": None}
        started = {**whole, **empty, "status": "in_progress"}
        content = [_event("created", response=started), _event("in_progress", response=started)]
        for index, item in enumerate(whole["output"]):
            content += [{**event, "output_index": index} for event in _item_events(item)]
        last = whole["status"] if whole["status"] in ("completed", "failed") else "incomplete"
        return Stream(content, [_event(last, response=whole)])

    def error(self, status: int, message: str | None) -> Json:
        return {"error": {"message": message, "type": "scripted", "param": None, "code": None}}

    def error_event(self, message: str) -> Json:
        return {"type": "error", "code": "server_error", "message": message, "param": None}

    def encode(self, events: list[Json], *, finished: bool) -> list[bytes]:
        numbered = [{**event, "sequence_number": number} for number, event in enumerate(events)]
        return super().encode(numbered, finished=finished)


def input_items(body: Json) -> list[Json]:
    """A request's input as a list of items."""
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _parts(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [text_part(content)]
    return [text_part(part["text"]) if "text" in part else part for part in content]


def _output(completion: Completion, status: str) -> Iterator[Json]:
    if completion.thinking is not None:
        yield {
            "type": "reasoning",
            "id": new_id("rs_"),
            "summary": [{"type": "summary_text", "text": completion.thinking}],
            "encrypted_content": signature_of(completion.thinking),
        }
    if completion.web_search is not None:
        action = {"type": "search", "query": completion.web_search}
        yield {"type": "web_search_call", "id": new_id("ws_"), "status": "completed", "action": action}
    if completion.text is not None:
        part: Json = {"type": "output_text", "text": completion.text, "annotations": []}
        if completion.ending == "refused":
            part = {"type": "refusal", "refusal": completion.text}
        yield {
            "type": "message",
            "id": new_id("msg_"),
            "role": "assistant",
            "status": status,
            "content": [part],
        }
    for call in completion.calls:
        yield {
            "type": "function_call",
            "id": new_id("fc_"),
            "call_id": call.id or new_id("call_"),
            "name": call.name,
            "arguments": call.arguments,
            "status": status,
        }


def _usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": tokens.cache_write},
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.input + tokens.output,
    }


def _event(kind: str, **fields: Any) -> Json:
    return {"type": f"response.{kind}", **fields}


def _item_events(item: Json) -> Iterator[Json]:
    started = {**item, "status": "in_progress"}
    events: list[Json] = []
    if item["type"] == "message":
        started["content"] = []
        for index, part in enumerate(item["content"]):
            events += [{**event, "content_index": index} for event in _content_events(part)]
    elif item["type"] == "reasoning":
        started = {"type": "reasoning", "id": item["id"], "summary": []}
        for index, part in enumerate(item["summary"]):
            texts = _part_events("reasoning_summary_part", part, "reasoning_summary_text", "text")
            events += [{**event, "summary_index": index} for event in texts]
    elif item["type"] == "function_call":
        started["arguments"] = ""
        events += _text_events("function_call_arguments", "arguments", item["arguments"])
        events[-1]["name"] = item["name"]
    elif item["type"] == "web_search_call":
        events += [_event(f"web_search_call.{step}") for step in ("in_progress", "searching", "completed")]
    yield _event("output_item.added", item=started)
    yield from ({**event, "item_id": item["id"]} for event in events)
    yield _event("output_item.done", item=item)


def _content_events(part: Json) -> Iterator[Json]:
    if part["type"] == "refusal":
        return _part_events("content_part", part, "refusal", "refusal")
    return _part_events("content_part", part, "output_text", "text", logprobs=[])


def _part_events(part_kind: str, part: Json, text_kind: str, key: str, **more: Any) -> Iterator[Json]:
    yield _event(f"{part_kind}.added", part={**part, key: ""})
    yield from _text_events(text_kind, key, part[key], **more)
    yield _event(f"{part_kind}.done", part=part)


def _text_events(kind: str, key: str, text: str, **more: Any) -> Iterator[Json]:
    for piece in pieces(text):
        yield _event(f"{kind}.delta", delta=piece, **more)
    yield _event(f"{kind}.done", **{key: text}, **more)
