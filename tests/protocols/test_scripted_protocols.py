"""The scripted model's five protocols, as each provider's SDK sees them and checks them."""

import json
import math
from dataclasses import replace

import openai
import pytest

from portact.testing import PROTOCOLS, Endpoint, Reply, Request, ScriptedModel, call, calls, say, turns
from portact.testing.history import history_faults
from tests.protocols.sdks import SCHEMA, SDKS, TOOL

TEXT = "Bay 7 holds 49 crates, and the café holds none."
RICH = replace(
    calls(call("count", bay=7, note="x" * 40), call("count", bay=8)),
    text=TEXT,
    thinking="I should count the crates in both bays.",
    web_search="crates",
    usage=(1000, 100),
    cached_tokens=600,
    cache_write_tokens=300,
    reasoning_tokens=70,
)
ENDINGS = {
    None: ["stop", "completed", "end_turn", "STOP", "end_turn"],
    "cut_off": ["length", "max_output_tokens", "max_tokens", "MAX_TOKENS", "max_tokens"],
    "filtered": ["content_filter", "content_filter", "refusal", "SAFETY", "content_filtered"],
    "refused": ["refusal", "refusal", "refusal", "PROHIBITED_CONTENT", "guardrail_intervened"],
    "failed": [None, "failed", "schema_enforcement_failed", "MALFORMED_FUNCTION_CALL", "malformed_tool_use"],
}
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("unused")], check_history=True) as served:
        yield served


@pytest.fixture(scope="module", params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture(scope="module")
def sdk(model, protocol):
    return SDKS[protocol](model.endpoint_for(protocol))


def test_a_reply_has_everything_and_its_stream_adds_up_to_it(model, sdk):
    model.play([RICH])
    whole, streamed = sdk.ask(), sdk.ask(stream=True)
    assert (whole.text, whole.thinking, whole.calls) == (TEXT, RICH.thinking, list(RICH.calls))
    assert (whole.input, whole.output, whole.cached) == (1000, 100, 600)
    assert streamed == whole
    assert streamed.events > 8
    assert [request.streamed for request in model.requests] == [False, True]


@both_ways
def test_one_script_reads_every_protocol_alike(model, protocol, sdk, stream):
    model.play(turns(RICH, RICH, lambda request: say(f"{request.query} {request.results}")))
    sdk.ask(stream)
    assert sdk.ask(stream, sdk.continued).text == "How many? ['49', '49']"
    request = model.requests[-1]
    assert (request.protocol, request.model) == (protocol, model.endpoint_for(protocol).model)
    assert request.tools == {"count": {**TOOL, "parameters": SCHEMA}}
    assert [message["role"] for message in request.messages] == ["user", "assistant", "tool", "tool"]
    assert json.loads(request.messages[1]["tool_calls"][1]["function"]["arguments"]) == {"bay": 8}
    assert RICH.signature in json.dumps(request.body)


@both_ways
def test_each_ending_is_in_the_protocols_own_words(model, protocol, sdk, stream):
    for ending, words in ENDINGS.items():
        if word := words[PROTOCOLS.index(protocol)]:  # OpenAI's types lack the "error" of compatible hosts.
            model.play([replace(say(TEXT), ending=ending)])
            assert sdk.ask(stream).ending == word


def test_a_raw_finish_reason_is_sent_as_it_is(model, protocol, sdk):
    word = ["function_call", "steered", "pause_turn", "OTHER", "stop_sequence"][PROTOCOLS.index(protocol)]
    model.play([replace(say(TEXT), finish_reason=word)])
    assert sdk.ask().ending == sdk.ask(stream=True).ending == word


def test_an_unfinished_stream_closes_cleanly(model, sdk):
    model.play([replace(say(TEXT), ending="unfinished")])
    got = sdk.ask(stream=True)
    assert (got.text, got.ending) == (TEXT, None)


@both_ways
def test_errors_reach_the_sdk_as_its_own(model, sdk, stream):
    model.play([Reply(status=429, text="Slow down."), replace(say(TEXT), ending="interrupted")])
    with pytest.raises(sdk.error, match="Slow down") as raised:
        sdk.ask(stream)
    assert any(sign in repr(raised.value) for sign in ("RateLimit", "RESOURCE_EXHAUSTED", "Throttling"))
    with pytest.raises(sdk.error, match="had an error"):
        sdk.ask(stream)


def test_a_call_without_its_result_is_refused(model, sdk):
    model.play([call("count", bay=7), say("Next.")])
    sdk.ask()
    question, asked, result = sdk.continued
    for history, why in [([question, asked], "not followed by its result"), ([question, result], "no call")]:
        with pytest.raises(sdk.error, match=why):
            sdk.ask(history=history)
    assert len(model.refused) == 2
    assert sdk.ask(history=[question, asked, result]).text == "Next."


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


GEMINI_CALL = {"role": "model", "parts": [{"functionCall": {"name": "count"}}]}
BEDROCK_CALL = {"toolUse": {"toolUseId": "a b", "name": "count", "input": {}}}
BEDROCK_RESULT = {"toolResult": {"toolUseId": "a b", "content": [{"json": {}}]}}


@pytest.mark.parametrize(
    ("name", "message", "fault"),
    [
        ("anthropic", user(), "no content"),
        ("anthropic", user({"type": "text", "text": " "}), "blank"),
        ("anthropic", assistant({"type": "tool_use", "id": "a:b", "name": "count", "input": {}}), "call id"),
        ("anthropic", assistant({"type": "thinking", "thinking": "Hm.", "signature": "x"}), "signature"),
        ("gemini", {"role": "user", "parts": []}, "no parts"),
        ("gemini", GEMINI_CALL, "thought signature"),
        ("bedrock", user(), "no content"),
        ("bedrock", user({"text": ""}), "blank"),
        ("bedrock", assistant({"text": "Hello."}), "must start"),
        ("bedrock", assistant(BEDROCK_CALL), "toolConfig"),
        ("bedrock", assistant(BEDROCK_CALL), "call id"),
        ("bedrock", user(BEDROCK_RESULT), "one message"),
        ("bedrock", assistant({"reasoningContent": {"reasoningText": {"text": "Hm."}}}), "signature"),
    ],
)
def test_each_providers_own_rules(name, message, fault):
    body = {"contents" if name == "gemini" else "messages": [message, message]}
    request = Request(body, name, "/models/gemini-3-pro:generateContent")
    assert fault in " ".join(history_faults(request))


def test_a_stored_response_is_continued_by_its_id(model):
    client = SDKS["openai_responses"](model.endpoint).client
    model.play(turns(call("count", bay=7), lambda request: say(f"{request.query} {request.results}")))
    first = client.responses.create(model="gpt-4o", input="How many?")
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "49"}
    second = client.responses.create(model="gpt-4o", input=[result], previous_response_id=first.id)
    assert second.output_text == "How many? ['49']"
    with pytest.raises(openai.NotFoundError):
        client.responses.input_tokens.count(model="gpt-4o", input="How many?")


def test_an_event_arrives_before_the_next_is_sent(model):
    client = SDKS["openai"](model.endpoint).client
    model.play([replace(say(TEXT), event_delay=math.inf)])
    with client.chat.completions.create(model="gpt-4o", messages=[user()], stream=True) as stream:
        assert next(stream).choices[0].delta.role == "assistant"


def test_bytes_are_sent_as_they_are(model):
    client = SDKS["openai"](model.endpoint).client
    model.play([Reply(body=b'data: {"id": "mine"}\n\n')])
    stream = client.chat.completions.create(model="gpt-4o", messages=[user()], stream=True)
    assert [chunk.id for chunk in stream] == ["mine"]


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: Reply(ending="length"), "finish_reason"),
        (lambda: Reply(cached_tokens=101), "Raise usage"),
        (lambda: Endpoint("http://127.0.0.1", protocol="claude"), "anthropic"),
    ],
)
def test_a_mistake_names_its_remedy(make, remedy):
    with pytest.raises(ValueError, match=remedy):
        make()
