"""Gemini's generateContent protocol."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic.alias_generators import to_snake

from portact.testing.protocols.base import (
    SEARCH_HIT,
    Completion,
    Json,
    Protocol,
    Stream,
    Tokens,
    chat_call,
    chat_messages,
    chat_result,
    function_tool,
    new_id,
    pieces,
    result_text,
    signature_of,
    text_part,
)

_ERRORS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Protocol):
    """`POST /v1beta/models/NAME:generateContent`. A call has no id, unless the script gives it one."""

    path = re.compile(r"([^/]+):(generateContent|streamGenerateContent)$")
    endings = {
        "answered": "STOP",
        "called": "STOP",
        "cut_off": "MAX_TOKENS",
        "filtered": "SAFETY",
        "refused": "PROHIBITED_CONTENT",
        "failed": "MALFORMED_FUNCTION_CALL",
    }

    def messages(self, body: Json) -> list[Json]:
        instruction = _field(body, "systemInstruction") or {}
        messages = list(chat_messages("system", _read(instruction.get("parts", ()), Counter())))
        seen = Counter[tuple[str, str]]()
        for content in body.get("contents", ()):
            role = "assistant" if content.get("role") == "model" else "user"
            messages += chat_messages(role, _read(content.get("parts") or (), seen))
        return messages

    def tools(self, body: Json) -> list[Json]:
        return [
            function_tool(each, _field(each, "parametersJsonSchema") or each.get("parameters"))
            for tool in body.get("tools") or ()
            for each in _field(tool, "functionDeclarations") or ()
        ]

    def stop(self, body: Json) -> object:
        return _field(_field(body, "generationConfig") or {}, "stopSequences")

    def model(self, body: Json, path: str) -> str:
        return path.rpartition("/")[2].rpartition(":")[0] or "scripted"

    def streams(self, body: Json, path: str) -> bool:
        return path.endswith(":streamGenerateContent")

    def faults(self, body: Json, path: str) -> Iterator[str]:
        unsigned = False
        for content in body.get("contents", ()):
            parts = content.get("parts") or ()
            if not parts:
                yield "A message has no parts."
            calls = [part for part in parts if _field(part, "functionCall")]
            if calls and not _field(calls[0], "thoughtSignature"):
                unsigned = True
            if content.get("role") != "model" and any(part.get("text") for part in parts):
                unsigned = False  # Only the calls since the user's last message are checked.
        if unsigned and _signs_calls(self.model(body, path)):
            yield "A function call is missing its thought signature."

    def whole(self, completion: Completion) -> Json:
        candidate: Json = {"index": 0, "content": {"role": "model", "parts": _parts(completion)}}
        if finish_reason := self.finish_reason(completion):
            candidate["finishReason"] = finish_reason
        if completion.web_search is not None:
            hit = {"web": {"uri": SEARCH_HIT["url"], "title": SEARCH_HIT["title"]}}
            grounding = {"webSearchQueries": [completion.web_search], "groundingChunks": [hit]}
            candidate["groundingMetadata"] = grounding
        body: Json = {"candidates": [candidate], "modelVersion": completion.model, "responseId": new_id("r")}
        if completion.tokens is not None:
            body["usageMetadata"] = _usage(completion.tokens)
        return body

    def stream(self, whole: Json, arguments: list[str], request: Json) -> Stream:
        if not whole.get("candidates"):
            return Stream([], [whole])
        (candidate,) = whole["candidates"]
        envelope = dict(whole)
        if "usageMetadata" in whole:
            # Every chunk has the counts so far, so a client must not add them up.
            sent = whole["usageMetadata"]["promptTokenCount"]
            envelope["usageMetadata"] = {"promptTokenCount": sent, "totalTokenCount": sent}
        content = [
            {**envelope, "candidates": [{"index": 0, "content": {"role": "model", "parts": [piece]}}]}
            for part in candidate.get("content", {}).get("parts", ())
            for piece in _split(part)
        ]
        last = {**candidate, "content": {"role": "model", "parts": [{"text": ""}]}}
        return Stream(content, [{**whole, "candidates": [last]}])

    def error(self, status: int, message: str | None) -> Json:
        return {
            "error": {"code": status, "message": message or "", "status": _ERRORS.get(status, "INTERNAL")}
        }

    def encode(self, events: list[Json], *, finished: bool) -> list[bytes]:
        return [f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events]


def _field(fields: Json, name: str) -> Any:
    """A field's value. The API takes its name in camel case or in snake case."""
    return fields.get(name, fields.get(to_snake(name)))


def _signs_calls(model: str) -> bool:
    return model.startswith("gemini-3")


def _read(parts: Iterable[Json], seen: Counter[tuple[str, str]]) -> Iterator[Json]:
    """Gemini pairs the nth result of a function with its nth call, so `seen` counts both, to make ids."""

    def id_of(kind: str, fields: Json) -> str:
        seen[kind, fields["name"]] += 1
        return f"{fields['name']}-{seen[kind, fields['name']]}"

    for part in parts:
        call, result = _field(part, "functionCall"), _field(part, "functionResponse")
        if call:
            yield chat_call(call.get("id") or id_of("call", call), call["name"], call.get("args") or {})
        elif result:
            content = [text_part(result_text(result.get("response") or {})), *(result.get("parts") or ())]
            yield chat_result(result.get("id") or id_of("result", result), content)
        elif part.get("text") and not part.get("thought"):
            yield text_part(part["text"])
        elif _field(part, "inlineData") or _field(part, "fileData"):
            yield part


def _parts(completion: Completion) -> list[Json]:
    parts: list[Json] = []
    for call in completion.calls:
        given_id = {"id": call.id} if call.id else {}
        parts.append({"functionCall": {**given_id, "name": call.name, "args": call.input}})
    if completion.text is not None:
        parts.insert(0, {"text": completion.text})
    if parts and (completion.thinking is not None or _signs_calls(completion.model)):
        signed = next((part for part in parts if "functionCall" in part), parts[0])
        signed["thoughtSignature"] = signature_of(completion.thinking or "")
    if completion.thinking is not None:
        parts.insert(0, {"text": completion.thinking, "thought": True})
    return parts


def _split(part: Json) -> list[Json]:
    """A part's text in pieces, of which the last keeps the signature. A call is never split."""
    if not part.get("text"):
        return [part]
    *first, last = pieces(part["text"])
    unsigned = {key: value for key, value in part.items() if key != "thoughtSignature"}
    return [*({**unsigned, "text": piece} for piece in first), {**part, "text": last}]


def _usage(tokens: Tokens) -> Json:
    """Gemini counts thinking apart from the output, and has no count of cache writes."""
    usage = {
        "promptTokenCount": tokens.input,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "totalTokenCount": tokens.input + tokens.output,
    }
    if tokens.cached:
        usage["cachedContentTokenCount"] = tokens.cached
    if tokens.reasoning:
        usage["thoughtsTokenCount"] = tokens.reasoning
    return usage
