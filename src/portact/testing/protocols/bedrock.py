"""Amazon Bedrock's Converse protocol."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

from portact.testing.protocols import event_stream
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
    result_text,
    signature_of,
    text_part,
)

_CALL_ID = re.compile(r"[a-zA-Z0-9_.:-]{1,64}")
_ERRORS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class BedrockConverse(Protocol):
    """`POST /model/NAME/converse`. Its stream is AWS's binary event stream."""

    path = re.compile(r"/converse(-stream)?$")
    endings = {
        "answered": "end_turn",
        "called": "tool_use",
        "cut_off": "max_tokens",
        "filtered": "content_filtered",
        "refused": "guardrail_intervened",
        "failed": "malformed_tool_use",
    }
    stream_type = event_stream.CONTENT_TYPE

    def messages(self, body: Json) -> list[Json]:
        messages = list(chat_messages("system", _read(body.get("system") or [])))
        for message in body.get("messages", ()):
            messages += chat_messages(message["role"], _read(message["content"]))
        return messages

    def tools(self, body: Json) -> list[Json]:
        tools = (body.get("toolConfig") or {}).get("tools", ())
        specs = [tool["toolSpec"] for tool in tools if "toolSpec" in tool]
        return [function_tool(spec, spec["inputSchema"]["json"]) for spec in specs]

    def stop(self, body: Json) -> object:
        return (body.get("inferenceConfig") or {}).get("stopSequences")

    def model(self, body: Json, path: str) -> str:
        return unquote(path.partition("/model/")[2].rpartition("/")[0]) or "scripted"

    def streams(self, body: Json, path: str) -> bool:
        return path.endswith("-stream")

    def faults(self, body: Json, path: str) -> Iterator[str]:
        messages = body.get("messages", ())
        if messages and messages[0]["role"] != "user":
            yield "A conversation must start with a user's message."
        for first, second in pairwise(messages):
            if first["role"] == second["role"] and any("toolResult" in block for block in second["content"]):
                yield "The results of one turn's calls must be in one message."
        for message in messages:
            if not message["content"]:
                yield "A message has no content."
            for block in message["content"]:
                yield from _block_faults(block, has_tools="toolConfig" in body)

    def whole(self, completion: Completion) -> Json:
        message = {"role": "assistant", "content": list(_content(completion))}
        body: Json = {"output": {"message": message}, "metrics": {"latencyMs": 1}}
        if finish_reason := self.finish_reason(completion):
            body["stopReason"] = finish_reason
        if (tokens := completion.tokens) is not None:
            body["usage"] = {
                "inputTokens": tokens.uncached,
                "cacheReadInputTokens": tokens.cached,
                "cacheWriteInputTokens": tokens.cache_write,
                "outputTokens": tokens.output,
                "totalTokens": tokens.input + tokens.output,
            }
        return body

    def stream(self, whole: Json, arguments: list[str], request: Json) -> Stream:
        content: list[Json] = [{"messageStart": {"role": "assistant"}}]
        texts = iter(arguments)
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            start, deltas = _split(block, texts)
            if start:
                content.append({"contentBlockStart": {**place, "start": start}})
            content += [{"contentBlockDelta": {**place, "delta": delta}} for delta in deltas]
            content.append({"contentBlockStop": place})
        metadata = {key: whole[key] for key in ("usage", "metrics") if key in whole}
        return Stream(
            content, [{"messageStop": {"stopReason": whole.get("stopReason")}}, {"metadata": metadata}]
        )

    def error(self, status: int, message: str | None) -> Json:
        return {"message": message or ""}

    def error_headers(self, status: int) -> dict[str, str]:
        return {"x-amzn-ErrorType": _ERRORS.get(status, "InternalServerException")}

    def error_event(self, message: str) -> Json:
        return {"internalServerException": {"message": message}}

    def encode(self, events: list[Json], *, finished: bool) -> list[bytes]:
        return [_frame(kind, payload) for event in events for kind, payload in event.items()]


def _read(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        call, result = block.get("toolUse"), block.get("toolResult")
        if "text" in block:
            yield text_part(block["text"])
        elif "json" in block:
            yield text_part(result_text(block["json"]))
        elif call and not _is_providers(call):
            yield chat_call(call["toolUseId"], call["name"], call["input"])
        elif result and not _is_providers(result):
            yield chat_result(result["toolUseId"], list(_read(result["content"])))
        elif block.keys() & {"image", "document", "video", "audio"}:
            yield block


def _is_providers(call_or_result: Json) -> bool:
    return "type" in call_or_result


def _block_faults(block: Json, has_tools: bool) -> Iterator[str]:
    if "text" in block and not block["text"].strip():
        yield "A text block is blank."
    if "toolUse" in block and not has_tools:
        yield "A conversation with tool calls needs a toolConfig."
    if "toolUse" in block and not _CALL_ID.fullmatch(block["toolUse"]["toolUseId"]):
        yield f"The call id {block['toolUse']['toolUseId']!r} does not match {_CALL_ID.pattern}."
    thinking = block.get("reasoningContent", {}).get("reasoningText")
    if thinking and thinking.get("signature") != signature_of(thinking["text"]):
        yield "A reasoning block has an invalid signature."


def _content(completion: Completion) -> Iterator[Json]:
    if completion.thinking is not None:
        thinking = {"text": completion.thinking, "signature": signature_of(completion.thinking)}
        yield {"reasoningContent": {"reasoningText": thinking}}
    if completion.web_search is not None:
        search = {"toolUseId": new_id("tooluse_")}
        query, hits = {"query": completion.web_search}, [{"text": SEARCH_HIT["url"]}]
        yield {"toolUse": {**search, "type": "server_tool_use", "name": "nova_grounding", "input": query}}
        yield {
            "toolResult": {**search, "type": "nova_grounding_result", "status": "success", "content": hits}
        }
    if completion.text:
        yield {"text": completion.text}
    for call in completion.calls:
        yield {
            "toolUse": {"toolUseId": call.id or new_id("tooluse_"), "name": call.name, "input": call.input}
        }


def _split(block: Json, arguments: Iterator[str]) -> tuple[Json | None, list[Json]]:
    """A block's start, if it has one, and the deltas that complete it."""
    if "text" in block:
        return None, [{"text": piece} for piece in pieces(block["text"])]
    if "reasoningContent" in block:
        thinking = block["reasoningContent"]["reasoningText"]
        deltas = [
            *({"text": piece} for piece in pieces(thinking["text"])),
            {"signature": thinking["signature"]},
        ]
        return None, [{"reasoningContent": delta} for delta in deltas]
    if "toolResult" in block:
        result = dict(block["toolResult"])
        content = result.pop("content")
        return {"toolResult": result}, [{"toolResult": content}]
    call = dict(block["toolUse"])
    text = json.dumps(call.pop("input"))
    if not _is_providers(call):
        text = next(arguments, text)
    return {"toolUse": call}, [{"toolUse": {"input": piece}} for piece in pieces(text)]


def _frame(kind: str, payload: Json) -> bytes:
    message_type = "exception" if kind.endswith("Exception") else "event"
    headers = {
        f":{message_type}-type": kind,
        ":content-type": "application/json",
        ":message-type": message_type,
    }
    return event_stream.frame(headers, json.dumps(payload).encode())
