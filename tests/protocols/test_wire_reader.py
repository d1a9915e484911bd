"""Reading endings and counts from the bytes of a reply, however a server frames and splits them."""

import json
import struct
from base64 import b64encode

import pytest

from portact.models.wire import protocols
from portact.models.wire.reader import BodyReader
from portact.models.wire.requests import destination_of
from portact.run.exchanges import Exchange

CHAT, RESPONSES = protocols.chat_completions, protocols.responses
ANTHROPIC, GEMINI, BEDROCK = protocols.anthropic, protocols.gemini, protocols.bedrock
TEXT = {"choices": [{"index": 0, "delta": {"content": "Hé\u2028"}}]}
START = {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}
CREATED = {"type": "response.created", "response": {}}
COMPLETED = {"status": "completed"}
HALF_A_CALL = {"type": "function_call", "status": "incomplete"}


def finish(reason, index=0, **more):
    return {"choices": [{"index": index, "delta": {}, "finish_reason": reason, **more}]}


def candidate(reason):
    return {"candidates": [{"finishReason": reason}]}


def sse(*events, end="\n\n"):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}{end}" for e in events).encode()


def whole(body):
    return json.dumps(body, indent=1).encode()


def frames(*payloads):
    bodies = [json.dumps(payload).encode() for payload in payloads]
    return b"".join(struct.pack(">III", len(b) + 19, 3, 0) + b"{x}" + b + bytes(4) for b in bodies)


def read(protocol, body, size=10**9, content_type=""):
    exchange = Exchange()
    reader = BodyReader(protocol, exchange, content_type)
    for start in range(0, len(body), size):
        reader.feed(body[start : start + size])
    reader.end()
    return exchange


def invoked(*events):
    return frames(*({"bytes": b64encode(json.dumps(event).encode()).decode()} for event in events))


SPREAD = b'data: {"choices":\r\ndata: [{"finish_reason": "length"}]}\r\n\r\n'
ENDINGS = {
    "no [DONE]": (CHAT, sse(TEXT, finish("stop")), "stop"),
    "no finish reason": (CHAT, sse(TEXT, "[DONE]"), None),
    "neither": (CHAT, sse(TEXT), "no_final_event"),
    "half a last event": (CHAT, sse(TEXT, finish("stop"))[:-9], "no_final_event"),
    "no last line end": (CHAT, sse(TEXT, finish("length")).strip(), "length"),
    "CRLF": (CHAT, sse(TEXT, finish("length"), end="\r\n\r\n"), "length"),
    "CR": (CHAT, sse(TEXT, finish("length"), end="\r\r"), "length"),
    "no blank lines": (CHAT, sse(TEXT, finish("length"), end="\n"), "length"),
    "an event on two lines": (CHAT, sse(TEXT) + SPREAD, "length"),
    "a mark and comments": (CHAT, b"\xef\xbb\xbf: wait\n\nevent: x\n" + sse(finish("length")), "length"),
    "an event that is no JSON": (CHAT, b"data: \xff\n\n" + sse("[1]", finish("stop")), "stop"),
    "another choice": (CHAT, sse(finish("length", index=1), finish("stop")), "stop"),
    "stop after length": (CHAT, sse(finish("length"), finish("stop")), "length"),
    "an error in mid-stream": (CHAT, sse(TEXT, {"error": {"code": 502}}, "[DONE]"), "error"),
    "llama.cpp's error": (CHAT, sse(TEXT) + b'error: {"code": 500}\n\n' + sse("[DONE]"), "error"),
    "an event named error": (CHAT, sse(TEXT) + b"event: error\n" + sse({"message": "x"}, "[DONE]"), "error"),
    "vLLM's error": (CHAT, sse(TEXT, {"object": "error"}, "[DONE]"), "error"),
    "null as text": (CHAT, sse(finish("null"), finish("stop")), "stop"),
    "only null as text": (CHAT, sse(finish("null")), "no_final_event"),
    "a bad native word": (CHAT, sse(finish("tool_calls", native_finish_reason="max_tokens")), "max_tokens"),
    "a new native word": (CHAT, sse(finish("stop", native_finish_reason="FINISHED")), "stop"),
    "response.done": (RESPONSES, sse(CREATED, {"type": "response.done", "response": COMPLETED}), "completed"),
    "half a call": (RESPONSES, whole({**COMPLETED, "output": [HALF_A_CALL]}), "incomplete"),
    "unspecified": (GEMINI, sse(candidate("FINISH_REASON_UNSPECIFIED"), candidate("STOP")), "STOP"),
    "Mistral on Vertex AI": (protocols.anthropic_or_chat, sse(TEXT, finish("length")), "length"),
    "Claude on Vertex AI": (protocols.anthropic_or_chat, sse(START), "no_final_event"),
    "Ollama gave up": (protocols.ollama, whole({"done": False}), "no_final_event"),
    "a refusal": (CHAT, sse({"choices": [{"delta": {"refusal": "No"}}]}, finish("stop")), "refusal"),
    "odd fields": (CHAT, whole({"choices": [3, {"message": 1}], "usage": "x", "model": []}), None),
    "[DONE] closes no response": (RESPONSES, sse(CREATED, "[DONE]"), "no_final_event"),
    "a bare incomplete": (RESPONSES, sse({"type": "response.incomplete"}), "incomplete"),
    "a response's error": (RESPONSES, sse(CREATED, {"type": "error"}), "error"),
    "a response's refusal": (RESPONSES, sse({"type": "response.refusal.delta"}), "refusal"),
    "still in progress": (RESPONSES, whole({"output": [], "status": "in_progress"}), "in_progress"),
    "no message_stop": (ANTHROPIC, sse(START), "no_final_event"),
    "overloaded": (ANTHROPIC, sse(START, {"type": "error"}), "error"),
    "Claude on Bedrock": (ANTHROPIC, invoked(START, {"type": "message_stop"}), None),
    "an array": (GEMINI, whole([{"candidates": [{}]}, {"candidates": [{"finishReason": "SPII"}]}]), "SPII"),
    "an unfinished array": (GEMINI, whole([{"candidates": [{}]}]), "no_final_event"),
    "a blocked prompt": (GEMINI, whole({"promptFeedback": {"blockReason": "OTHER"}}), "content_filter"),
    "Gemini's error": (GEMINI, sse({"candidates": []}) + b'{"error": {"code": 500}}\n', "error"),
    "frames": (BEDROCK, frames({"role": "assistant"}, {"stopReason": "max_tokens"}), "max_tokens"),
    "no messageStop": (BEDROCK, frames({"role": "assistant"}), "no_final_event"),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_ending_is_the_same_however_the_bytes_arrive(name):
    protocol, body, expected = ENDINGS[name]
    for size in (1, 2, 7, len(body)):
        exchange = read(protocol, body, size)
        assert (exchange.is_understood, exchange.finish_reason) == (True, expected)


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        (CHAT, b""),
        (CHAT, b"<html>Bad gateway</html>"),
        (CHAT, b"[" * 100_000),
        (BEDROCK, frames({"role": "assistant"}) + bytes(40)),
        (ANTHROPIC, whole({"generation": "Another model on Bedrock."})),
        (RESPONSES, whole({"object": "response", "background": True, "status": "queued"})),
    ],
    ids=["empty", "a page", "too deep", "a broken frame", "another form", "polled later"],
)
def test_what_cannot_be_read_is_left_to_the_driver(protocol, body):
    assert not read(protocol, body, 4096).is_understood


def counts(exchange):
    reply = exchange.reply
    names = "input", "cached", "cache_write", "cache_write_1h", "output", "reasoning"
    return tuple(getattr(reply, f"{name}_tokens") for name in names)


def test_anthropics_later_counts_are_totals():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 15}
    start = {"type": "message_start", "message": {"usage": usage}}
    delta = {"type": "message_delta", "usage": {"input_tokens": 10, "output_tokens": 9}}
    assert counts(read(ANTHROPIC, sse(start, delta))) == (100, 70, 20, 15, 9, 0)


def test_reasoning_that_only_the_total_holds_is_output():
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 10,
        "total_tokens": 150,
        "prompt_cache_hit_tokens": 60,
    }
    assert counts(read(CHAT, whole({"choices": [], "usage": usage}))) == (100, 60, 0, 0, 50, 40)


PLAIN = {"prompt_tokens": 100, "completion_tokens": 10}
CACHED = {**PLAIN, "cached_tokens": 60}
USAGES = {
    "Groq": [{"x_groq": {"usage": CACHED}}],
    "Moonshot": [finish("stop", usage=CACHED)],
    "zeros afterwards": [{"usage": CACHED}, {"usage": dict.fromkeys(CACHED, 0)}],
    "no details afterwards": [{"usage": CACHED}, {"usage": PLAIN}],
    "the cache only in the total": [
        {"usage": {**PLAIN, "prompt_tokens": 40, "cache_read_input_tokens": 60, "total_tokens": 110}}
    ],
}


@pytest.mark.parametrize("name", USAGES)
def test_counts_are_found_wherever_a_server_puts_them(name):
    assert counts(read(CHAT, sse(TEXT, *USAGES[name]))) == (100, 60, 0, 0, 10, 0)


def test_a_reply_that_is_all_reasoning_has_output():
    usage = {"prompt_tokens": 100, "completion_tokens": 0, "total_tokens": 150}
    assert counts(read(CHAT, whole({"choices": [], "usage": usage}))) == (100, 0, 0, 0, 50, 50)


def test_ollama_streams_lines_of_json():
    last = {"done": True, "done_reason": "length", "prompt_eval_count": 8, "eval_count": 3}
    body = f'{{"done": false}}\n{json.dumps(last)}\n'.encode()
    exchange = read(protocols.ollama, body, 5, "application/x-ndjson")
    assert (exchange.finish_reason, counts(exchange)) == ("length", (8, 0, 0, 0, 3, 0))


@pytest.mark.parametrize(
    ("url", "provider", "model"),
    [
        ("https://api.openai.com/v1/responses", "openai", None),
        ("https://shop.openai.azure.com/openai/deployments/x/chat/completions?api-version=1", "azure", None),
        ("https://openrouter.ai/api/v1/chat/completions", "openrouter", None),
        ("http://127.0.0.1:9/v1/chat/completions", None, None),
        ("http://127.0.0.1:9/model/us.amazon.nova-pro-v1%3A0/converse", "aws", "us.amazon.nova-pro-v1:0"),
        ("https://generativelanguage.googleapis.com/v1/models/g:generateContent", "gemini", "g"),
        ("https://aiplatform.googleapis.com/v1/models/g:streamGenerateContent?alt=sse", "vertex_ai", "g"),
    ],
)
def test_an_address_tells_the_provider(url, provider, model):
    assert destination_of("POST", url)[1:] == (provider, model)  # Nothing is sent.
    assert destination_of("GET", url) is None
