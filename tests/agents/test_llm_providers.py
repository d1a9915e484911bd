"""What `LLM` and portact's agents send to each provider, and read of its replies, through LiteLLM."""

import asyncio
import json
import re
from dataclasses import replace
from typing import Any, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, create_model

from portact import LLM, BaseAction, PlanAndExecuteAgent, ReActAgent, SafeReactAgent, action
from portact.errors import ModelError
from portact.stores import MemoryStore
from portact.testing import PROTOCOLS, Reply, ScriptedModel, call, calls, say

pytestmark = pytest.mark.slow


@action(read_only=True)
def rotate(deg: Literal[90, 180], around: tuple[int, int] = (0, 0)) -> int:
    """Rotate the picture."""
    return deg + sum(around)


class Tree(BaseModel):
    kids: list["Tree"] = []


class Stay(BaseModel):
    nights: int = Field(gt=0)
    room: tuple[str, int]
    note: str | None = None


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("Done.")], check_history=True) as model:
        yield model


def llm_on(model, protocol, name=None, **options):
    endpoint = model.endpoint_for(protocol)
    return LLM(name or endpoint.litellm_model, **{"retries": 0, **endpoint.litellm_options, **options})


def sent_schema(request):
    """The reply's schema, from wherever the protocol has it. `None` if none was sent."""
    body = request.body
    match body:
        case {"response_format": {"json_schema": {"schema": schema}}}:
            return schema
        case {"output_format": {"schema": schema}} | {"output_config": {"format": {"schema": schema}}}:
            return schema
        case {"generationConfig": {"response_json_schema": schema} | {"responseJsonSchema": schema}}:
            return schema
        case {"outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": text}}}}}:
            return json.loads(text)
    return next((tool["parameters"] for tool in request.tools.values()), None)


def test_gemini_is_told_the_choices_and_the_members_of_a_tuple(model):
    model.play([call("rotate", deg="180", around=[1, 2]), lambda request: say(request.results[0])])
    assert "183" in ReActAgent(llm_on(model, "gemini"), [rotate]).run("Turn it.").output
    sent = model.requests[0].tools["rotate"]["parameters"]["properties"]
    assert sent["deg"]["enum"] == ["90", "180"]
    assert sent["around"]["items"]["type"].lower() == "integer"


def test_gemini_is_told_of_a_mapping_in_words(model):
    @action
    def price(cents: dict[str, int]) -> None:
        """Set prices."""

    model.play([say("Done.")])
    llm_on(model, "gemini").complete("Hi", tools=[price])
    sent = model.requests[0].tools["price"]["parameters"]["properties"]["cents"]
    assert sent["description"] == 'Takes any keys, each with a value of {"type":"integer"}.'


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("gpt-4o", None),
        ("my-model", None),
        ("google/gemini-2.5-pro", "gemini"),
        ("Ministral-8B", "mistral"),
        ("meta-llama/Llama-3.3-70B", "llama"),
    ],
)
def test_a_models_name_picks_its_profile_behind_a_gateway(model, name, profile):
    @action
    def book(stay: Stay) -> None:
        """Book."""

    model.play([say("Done.")])
    llm_on(model, "openai", name).complete("Hi", tools=[book, rotate.as_openai_tool()])
    assert model.requests[0].body["tools"] == [book.as_openai_tool(provider=profile), rotate.as_openai_tool()]


def test_each_fallback_gets_its_own_profile(model):
    model.play([Reply(status=401), say("Done.")])
    llm_on(model, "gemini", fallbacks=[llm_on(model, "openai")]).complete("Hi", tools=[rotate])
    enums = [each.tools["rotate"]["parameters"]["properties"]["deg"]["enum"] for each in model.requests]
    assert enums == [["90", "180"], [90, 180]]


MANY_UNIONS = create_model("ManyUnions", **{f"f{n}": (int | None, ...) for n in range(17)})
MANY_OPTIONAL = create_model("ManyOptional", **{f"f{n}": (int, 0) for n in range(25)})
HARD_TYPES = [
    (dict[str, int], {"a": 1}),
    (Tree, {"value": {"kids": [{"kids": [{"kids": [{"kids": [{"kids": []}]}]}]}]}}),
    (list[Any], {"value": [1, {"a": "b"}]}),
    (MANY_UNIONS, {f"f{n}": n for n in range(17)}),
    (MANY_OPTIONAL, {"f3": 3}),
]


@pytest.mark.parametrize("protocol", ["anthropic", "bedrock"])
@pytest.mark.parametrize(("kind", "value"), HARD_TYPES)
def test_a_type_that_claude_cannot_be_held_to_is_asked_for_in_words(model, protocol, kind, value):
    model.play([say(json.dumps(value))])
    assert llm_on(model, protocol).structured([{"role": "user", "content": "Give it."}], kind)
    [request] = model.requests
    assert sent_schema(request) is None
    Draft202012Validator(json.loads(request.messages[0]["content"].partition("fits: ")[2])).validate(value)


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "gemini", "bedrock"])
def test_a_schema_that_is_sent_allows_the_value_and_bounds_are_still_checked(model, protocol):
    value = {"nights": 2, "room": ["A", 4]}
    model.play([say(json.dumps({**value, "nights": 0})), say(json.dumps(value))])
    assert llm_on(model, protocol).structured("Book.", Stay) == Stay(**value)
    Draft202012Validator(sent_schema(model.requests[0])).validate(value)
    assert "fits" not in model.requests[0].text


@pytest.mark.parametrize(("kind", "value"), HARD_TYPES[:3])
def test_gemini_is_sent_open_and_recursive_types_whole(model, kind, value):
    model.play([say(json.dumps(value))])
    llm_on(model, "gemini").structured("Give it.", kind)
    Draft202012Validator(sent_schema(model.requests[0])).validate(value)


@pytest.mark.parametrize(("count", "is_sent"), [(1, True), (6, False)])
def test_claude_gets_the_planners_schema_only_within_its_limits(model, count, is_sent):
    schema = {"properties": {name: {"type": "integer"} for name in "abc"}, "required": list("abc")}
    actions = [BaseAction.from_schema(f"do{n}", "Do.", schema, dict) for n in range(count)]
    step = {"id": "a", "action": "do0", "arguments": {"a": 1, "b": 2, "c": 3}, "after": []}
    model.play([say(json.dumps({"steps": [step]})), say("Done.")])
    result = PlanAndExecuteAgent(llm_on(model, "anthropic"), actions).run("Go.")
    assert (result.output, len(result.tool_calls)) == ("Done.", 1)
    assert (sent_schema(model.requests[0]) is not None) == is_sent
    assert "fits" not in model.requests[0].text  # Its prompt describes the plan already.


@pytest.mark.parametrize("system", ["Be brief.", [{"type": "text", "text": "Be brief."}]])
def test_a_schema_that_the_provider_refuses_is_asked_for_in_words(model, system):
    refusal = Reply(status=400, text="This response_format type is unavailable now")
    model.play(lambda request: refusal if "response_format" in request.body else say('{"value": 3}'))
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Count."}]
    assert llm_on(model, "openai").structured(messages, int) == 3
    assert [message["role"] for message in model.requests[1].messages] == ["system", "user"]
    assert re.search(r"Be brief\.\s+Reply with only JSON", model.requests[1].text)

    model.play([refusal])
    with pytest.raises(ModelError, match="unavailable"):
        llm_on(model, "openai").structured(messages, int)
    assert len(model.requests) == 2


def test_json_that_was_cut_off_is_not_taken_even_if_valid(model):
    model.play([replace(say("12"), ending="cut_off"), say("123")])
    assert llm_on(model, "openai").structured("Count.", int) == 123


@pytest.mark.parametrize("name", ["gpt-5", "xai/grok-4", "perplexity/sonar"])
def test_the_text_protocol_works_where_litellm_refuses_stop(model, name):
    model.play([call("rotate", deg=90), lambda request: say(request.results[0])])
    result = ReActAgent(llm_on(model, "openai", name), [rotate], protocol="text").run("Turn it.")
    assert (result.output, [request.stop for request in model.requests]) == ("90", [[], []])


HI = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
WHOLE = {"choices": [HI], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


@pytest.mark.parametrize(
    ("to_a_stream", "tokens"),
    [
        (Reply(status=400, text="Unrecognized request argument supplied: stream_options"), 110),
        (Reply(body=json.dumps(WHOLE).encode()), 220),
    ],
    ids=["refuses", "ignores"],
)
def test_a_server_that_cannot_stream_is_asked_to_once(model, to_a_stream, tokens):
    model.play(lambda request: to_a_stream if request.body.get("stream") else say("Done."))
    guard = SafeReactAgent(ReActAgent(llm_on(model, "openai"), [rotate]))
    results = [list(guard.stream("Go."))[-1].result for _ in range(2)]
    assert [(each.output, each.usage.tokens) for each in results] == [("Done.", tokens), ("Done.", 110)]
    assert len(model.requests) == 3


def test_a_fallback_is_not_judged_by_the_reply_that_failed(model):
    model.play([Reply(body={"choices": [], "error": {"message": "The upstream server is down."}})])
    not_over_http = LLM("gpt-4o-mini", api_key="unused", mock_response="Done.")
    completion = llm_on(model, "openai", fallbacks=[not_over_http]).complete("Hi")
    assert (completion.text, completion.truncated) == ("Done.", False)


def test_a_server_that_refuses_stop_is_sent_it_once(model):
    refusal = Reply(status=400, text="Unsupported parameter: 'stop' is not supported with this model.")
    model.play(lambda request: refusal if request.stop else say("Done."))
    llm = llm_on(model, "openai", "my-model")
    agent = ReActAgent(llm, [rotate], protocol="text")
    assert [agent.run("Go.").output for _ in range(2)] == ["Done.", "Done."]
    assert len(model.requests) == 3
    with pytest.raises(ModelError, match="Unsupported"):  # A user's own setting is never dropped.
        llm.complete("Hi", stop=["x"])


@pytest.mark.parametrize(
    ("protocol", "name", "legal"),
    [
        ("openai", "mistral/mistral-small-latest", "[A-Za-z0-9]{9}"),
        ("openai", "gpt-4o", ".{1,40}"),
        ("anthropic", None, "[A-Za-z0-9_-]{1,64}"),
        ("bedrock", "bedrock/converse/meta.llama3-3-70b-instruct-v1:0", "[A-Za-z0-9_.:-]{1,64}"),
    ],
)
def test_call_ids_suit_the_provider_that_gets_them(model, protocol, name, legal):
    ids = ["abcdefgh1", "functions.rotate:0", "functions.rotate/0", "call_" + "x" * 80]
    asked = [{"id": id, "function": {"name": "rotate", "arguments": "{}"}, "type": "function"} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": ""} for id in ids]
    messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "tool_calls": asked}, *results]
    model.play([say("Done.")])
    llm = llm_on(model, protocol, name)
    for _ in range(2):
        llm.complete(messages, tools=[rotate])
    sent = [each["id"] for each in model.requests[0].messages[1]["tool_calls"]]
    assert sent[0] == ids[0] and len(set(sent)) == 4 and all(re.fullmatch(legal, id) for id in sent)
    assert model.requests[0].results == ["(no output)"] * 4
    assert model.requests[0].body == model.requests[1].body
    assert [each["id"] for each in asked] == ids


@pytest.mark.parametrize("first", ["anthropic", "gemini", "openai_responses"])
def test_a_fallback_in_mid_run_is_not_sent_another_providers_thinking(model, first):
    asking = replace(call("rotate", deg=90), thinking="A private thought.")
    model.play([asking, Reply(status=401), say("Done.")])
    spare = llm_on(model, "anthropic" if first == "gemini" else "gemini")
    assert ReActAgent(llm_on(model, first, fallbacks=[spare]), [rotate]).run("Go.").output == "Done."
    _, own, other = (json.dumps(request.body) for request in model.requests)
    assert asking.signature in own
    assert asking.signature not in other and "private thought" not in other


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("way", ["stream", "history", "pause"])
def test_a_signature_goes_back(model, protocol, way):
    turn = rotate.with_options(requires_approval=way == "pause")
    asking = replace(calls(call("rotate", deg=90), call("rotate", deg=180)), thinking="Hm, a turn.")
    model.play([asking, say("Done.")])
    agent = ReActAgent(llm_on(model, protocol), [turn])
    if way == "stream":
        result = list(agent.stream("Go."))[-1].result
    elif way == "history":
        result = agent.run("Again.", history=json.loads(json.dumps(agent.run("Go.").messages)))
    else:
        guard = SafeReactAgent(agent, store=MemoryStore())
        result = guard.resume(guard.run("Go.").token, True)
    assert result.output == "Done."
    sent = json.dumps(model.requests[-1].body)
    assert asking.signature in sent and '"portact"' not in sent


def test_a_gateways_own_fields_are_put_together_from_a_stream(model):
    text = {"type": "reasoning.text", "index": 0, "format": "v1"}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    asked = {"index": 0, "id": "c1", "function": {"name": "rotate", "arguments": '{"deg": 90}'}}
    deltas = [
        {"role": "assistant", "content": "Well", "reasoning_details": [{**text, "text": "Let me "}]},
        {"content": ".", "reasoning_details": [{**text, "text": "see.", "signature": "sig"}, sealed]},
        {"tool_calls": [{**asked, "type": "function"}]},
    ]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
    chunks = [{"id": "x", "object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    model.play([Reply(body=body.encode(), headers={"Content-Type": "text/event-stream"}), say("Done.")])
    list(ReActAgent(llm_on(model, "openai", "my-model"), [rotate]).stream("Go."))
    sent = model.requests[1].body["messages"][1]
    assert sent["reasoning_details"] == [{**text, "text": "Let me see.", "signature": "sig"}, sealed]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("ending", [None, "cut_off", "filtered", "refused", "failed"])
def test_a_bad_ending_shows_outside_a_run(model, protocol, ending):
    model.play([replace(call("rotate", deg=90), text="It is", ending=ending)])
    llm = llm_on(model, protocol)
    if (protocol, ending) == ("openai_responses", "failed"):
        with pytest.raises(ModelError):
            llm.complete("Hi", tools=[rotate])
    else:
        assert llm.complete("Hi", tools=[rotate]).truncated == (ending is not None)
        assert asyncio.run(llm.acomplete("Hi", tools=[rotate])).truncated == (ending is not None)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_cached_and_reasoning_tokens_are_counted_outside_a_run(model, protocol):
    is_claude = protocol in ("anthropic", "bedrock")
    tokens = {"cache_write_tokens": 200} if is_claude else {"reasoning_tokens": 40}
    model.play([replace(say("Hi"), usage=(1000, 100), cached_tokens=300, **tokens)])
    usage = llm_on(model, protocol).complete("Hi").usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (1000, 100, 300)
    assert {name: getattr(usage, name) for name in tokens} == tokens
    assert usage.cost > 0


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_search_that_the_provider_ran_is_no_call_of_ours(model, protocol):
    model.play([replace(reply, web_search="angles") for reply in (call("rotate", deg=90), say("Done."))])
    result = ReActAgent(llm_on(model, protocol), [rotate]).run("Go.")
    assert (result.output, model.requests[-1].results) == ("Done.", ["90"])


@pytest.mark.parametrize("then", [replace(say("{"), ending="cut_off"), Reply(status=400)])
def test_a_plan_that_stays_cut_off_stops_the_run_as_truncated(model, then):
    plan = json.dumps({"steps": [{"id": "a", "action": "rotate", "arguments": {"deg": 90}}]})
    model.play([replace(say(plan), ending="cut_off"), then])
    result = PlanAndExecuteAgent(llm_on(model, "openai"), [rotate]).run("Go.")
    assert (result.stop_reason, result.tool_calls) == ("truncated", [])


def test_a_summary_that_was_cut_off_replaces_nothing(model):
    history = [{"role": role, "content": "Order 7 was refunded. " * 50} for role in ("user", "assistant")]
    model.play([replace(say("Order"), ending="cut_off"), say("Done.")])
    ReActAgent(llm_on(model, "openai"), [], summarize_after=100).run("Go.", history=history)
    assert "Order 7 was refunded." in model.requests[1].text


def gemini_error(*details):
    message = "You exceeded your current quota, please check your plan and billing details."
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": list(details)}
    return Reply(status=429, body={"error": error})


def quota(period):
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    return {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "90.5s"}
NO_CREDIT = Reply(status=429, body={"error": {"message": "Pay up.", "code": "insufficient_quota"}})


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [
        ("gemini", gemini_error(quota("Minute"), RETRY_INFO)),
        ("openai", Reply(status=429, headers={"retry-after-ms": "90500", "Retry-After": "91"})),
        ("anthropic", Reply(status=429, headers={"retry-after": "90.5"})),
    ],
)
def test_a_requested_delay_is_read_and_no_retry_comes_sooner(model, protocol, fault):
    llm = llm_on(model, protocol, retries=2)
    for ask in (llm.complete, lambda text: asyncio.run(llm.acomplete(text))):
        model.play([fault])
        with pytest.raises(ModelError) as failure:
            ask("Hi")
        assert (failure.value.retry_after, failure.value.is_quota_spent) == (90.5, False)
        assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [("openai", NO_CREDIT), ("openai_responses", NO_CREDIT), ("gemini", gemini_error(quota("Day")))],
)
def test_a_spent_quota_is_not_retried(model, protocol, fault):
    model.play([fault, Reply(status=429), say("Done.")])
    llm = llm_on(model, protocol, retries=2)
    try:
        llm.complete("Hi")
    except ModelError as error:
        assert (error.is_quota_spent, len(model.requests)) == (True, 1)
        assert llm.complete("Hi").text == "Done."  # A later rate limit is not taken for the same fault.
    assert len(model.requests) == 3
