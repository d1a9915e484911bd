"""The hooks on HTTP libraries: which reply belongs to which step, and what they must leave alone."""

import asyncio
import gzip
import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace

import genai_prices
import httpx
import pytest

from portact import SafeReactAgent
from portact.adapter import Reply as Report
from portact.adapter.runtime import Stop
from portact.models.wire import install_hooks
from portact.run.run import Run, active_run
from portact.run.usage import measure
from portact.stores import MemoryStore
from portact.testing import Reply, ScriptedModel, call, harnesses, say

ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
CUT = replace(say("It is"), ending="cut_off", usage=(40, 1))
BUSY = {"status": 503, "text": "Busy.", "headers": {"retry-after-ms": "1"}}


@pytest.fixture(scope="module")
def served():
    with ScriptedModel([say("done")]) as model, httpx.Client(base_url=model.base_url) as http:
        yield model, http


@pytest.fixture
def model(served):
    served[0].play([say("done")])
    return served[0]


@pytest.fixture
def post(served, model):
    return lambda path="/chat/completions", body=ASK: served[1].post(path, json=body)


@pytest.fixture
def run():
    install_hooks()
    with (run := Run(reports_tools=True)).entered():
        yield run


def elsewhere(function):
    """Call a function in a thread that starts from the context as it is now."""
    context = copy_context()

    def later():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(context.run, function).result()

    return later


def test_the_wire_corrects_a_drivers_ending_and_counts(run, model, post):
    model.play([replace(CUT, cached_tokens=30)])
    with run.model_request("gpt-4o", "Hi") as request:
        post()
        request.reply(Report(text="It is", finish_reason="stop", input_tokens=7, output_tokens=7))
    assert run.last_reply.ending == "cut_off"
    assert (run.usage.input_tokens, run.usage.cached_tokens, run.usage.output_tokens) == (40, 30, 1)


@pytest.mark.parametrize(("word", "ending"), [("length", "cut_off"), ("new", "unknown"), (None, "complete")])
def test_a_drivers_bad_ending_stands(run, post, word, ending):
    with run.model_request("gpt-4o", "Hi") as request:
        post()
        request.reply(Report(text="done", finish_reason=word))
    assert run.last_reply.ending == ending


@pytest.mark.parametrize(("word", "tokens"), [("stopstop", None), ("FINISHED", 10)])
def test_a_word_that_a_driver_garbled_gives_way_to_the_providers(run, post, word, tokens):
    with run.model_request("gpt-4o", "Hi") as request:
        post()
        request.reply(Report(text="done", finish_reason=word, output_tokens=tokens))
    assert run.last_reply.finish_reason == "stop"


@pytest.mark.parametrize("path", ["/messages", "/responses", "/completions", "/api/chat", "/api/generate"])
def test_a_request_about_another_kind_of_model_is_sent_after_a_stop(run, path):
    run.stop("timeout", "no answer in time")
    with httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(201))) as http:
        for body in ({"make": "Ford", "model": "Ka"}, {"field": "model", "messages": [], "input": 1}):
            assert http.post(f"http://127.0.0.1{path}", json=body).status_code == 201


def test_counts_that_the_provider_never_sent_are_an_estimate(run, model, post):
    model.play([replace(say("done"), usage=None)])
    with run.model_request("gpt-4o", "Hi") as request:
        post()
        request.reply(Report(text="done", input_tokens=8, output_tokens=1))
    assert (run.usage.tokens, run.usage.estimated) == (9, True)


def test_a_reply_that_the_client_raises_over_is_paid_for(run, model, post):
    model.play([CUT])
    with pytest.raises(ValueError), run.model_request("gpt-4o", "Hi"):
        raise ValueError(post())
    assert (run.last_reply, run.failed_reply.ending, run.usage.tokens) == (None, "cut_off", 41)


def test_a_retry_replaces_the_reply_that_broke(run, model, post):
    model.play([Reply(**BUSY), replace(say("It is"), ending="unfinished"), say("done")])
    with run.model_request("gpt-4o", "Hi") as request:
        for _ in range(3):
            post(body=ASK | {"stream": True, "stream_options": {"include_usage": True}})
        request.reply(Report(text="done"))
    assert (run.last_reply.ending, run.usage.tokens, run.usage.estimated) == ("complete", 110, False)


@pytest.mark.parametrize("replies", [[CUT, say("done")], [say("done"), CUT]], ids=["before", "after"])
def test_a_hooks_own_model_request_is_not_the_steps(run, model, post, replies):
    model.play(replies)
    with run.model_request("gpt-4o", "Hi") as request:
        post(), post()
        request.reply(Report(text="done", input_tokens=100, output_tokens=10))
    assert (run.last_reply.ending, run.usage.tokens) == ("complete", 110)


def test_counts_that_a_driver_added_up_are_kept(run, post):
    with run.model_request("gpt-4o", "Hi") as request:
        post(), post()
        request.reply(Report(text="done", input_tokens=200, output_tokens=20))
    assert run.usage.tokens == 220


def test_parallel_requests_each_get_their_own_reply(run, model, post):
    def ask(query):
        with run.model_request(query, query) as request:
            both_open.wait(20)
            post(body=ASK | {"messages": [{"role": "user", "content": query}]})
            both_open.wait(20)
            request.reply(report := Report(text="x"))
        return report.ending, report.input_tokens

    both_open = threading.Barrier(2)
    model.play(lambda request: CUT if request.query == "cut" else say("done"))
    with ThreadPoolExecutor(2) as pool:
        asked = [pool.submit(copy_context().run, ask, query) for query in ("cut", "whole")]
    assert [each.result() for each in asked] == [("cut_off", 40), ("complete", 100)]


@pytest.mark.parametrize(("sent", "ending"), [(40, "cut_off"), (100, "complete")])
def test_a_request_from_another_task_counts_unless_its_tokens_differ(run, model, post, sent, ending):
    model.play([CUT])
    post_elsewhere = elsewhere(post)
    with run.model_request("gpt-4o", "Hi") as request:
        post_elsewhere()
        request.reply(Report(text="x", input_tokens=sent, output_tokens=10))
    assert run.last_reply.ending == ending


def test_a_model_that_a_tool_asks_is_no_part_of_a_step(run, model, post):
    model.play([CUT])
    in_tool = elsewhere(post)
    with run.tool_call("classify", {}), run.model_request("gpt-4o", "Hi") as request:
        in_tool()
        request.reply(Report(text="x"))
    assert run.last_reply.ending == "complete" and run.usage.cost is not None


def test_a_compressed_stream_is_read_as_the_client_reads_it(run, model, served):
    events = b'data: {"choices": [{"delta": {"content": "It"}}]}\n\n'
    model.play([Reply(body=gzip.compress(events), headers={"Content-Encoding": "gzip"})])
    with run.model_request("gpt-4o", "Hi") as request:
        with served[1].stream("POST", "/chat/completions", json=ASK) as response:
            assert b"".join(response.iter_bytes(5)) == events
        request.reply(Report(text="It"))
    assert run.last_reply.finish_reason == "no_final_event"


def test_a_stream_is_passed_on_before_it_ends_and_may_be_left(run, model):
    async def first_line():
        async with (
            httpx.AsyncClient(base_url=model.base_url) as http,
            http.stream("POST", "/chat/completions", json=ASK | {"stream": True}) as response,
        ):
            return await anext(response.aiter_lines())

    model.play([replace(say("done"), event_delay=3600)])
    with run.model_request("gpt-4o", "Hi") as request:
        assert asyncio.run(first_line()).startswith("data:")
        request.reply(Report(text="x"))
    assert run.last_reply.ending == "complete"


def test_after_a_stop_only_model_requests_are_held_back(run, model, post):
    run.stop("timeout", "no answer in time")
    with pytest.raises(Stop):
        post()
    with pytest.raises(Stop):
        urllib.request.urlopen(f"{model.base_url}/chat/completions", json.dumps(ASK).encode())
    assert model.requests == []
    model.play([Reply(status=400, text="Received.")])
    response = post("/messages", {"to": "+1555", "messages": []})  # As an API for text messages has.
    assert len(model.requests) == 1 and response.request.extensions["timeout"]["read"] == 5


@pytest.mark.parametrize("library", ["httpx", "urllib"])
def test_the_cost_of_a_function_that_asks_a_model_itself_is_unknown(model, post, library):
    def agent(query):
        if library == "httpx":
            return post().text
        with urllib.request.urlopen(f"{model.base_url}/chat/completions", json.dumps(ASK).encode()) as reply:
            return reply.read().decode()

    guard = SafeReactAgent(agent, store=MemoryStore(), name="shop")
    first, stored = (guard.run("Hi", request_id="r1") for _ in range(2))
    assert (first.usage.cost, first.attempts[0].usage.cost, stored.usage.cost) == (None, None, None)
    assert SafeReactAgent(lambda query: "Ask at the desk.").run("Hi").usage.cost == 0


@pytest.mark.parametrize(
    ("asked", "replied", "provider", "listed"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, None, "aws"),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", None, None, "aws"),
        ("bedrock/converse/amazon.nova-pro-v1:0", None, None, "aws"),
        ("azure/my-deployment", "gpt-4o", None, "azure"),
        ("my-deployment", "gpt-4o", "azure", "azure"),
        ("litellm_proxy/anthropic/claude-sonnet-4-5", None, None, "anthropic"),
        ("models/gemini-2.5-pro", None, "gemini", "google"),
    ],
)
def test_a_clouds_or_a_gateways_name_has_its_price(asked, replied, provider, listed):
    counts = {
        "input_tokens": 900,
        "output_tokens": 70,
        "cache_write_tokens": 200,
        "cache_write_1h_tokens": 50,
    }
    tokens = genai_prices.Usage(**counts, cache_read_tokens=400)
    price = genai_prices.calc_price(tokens, replied or asked.rpartition("/")[2], provider_id=listed)
    report = Report(**counts, cached_tokens=400, model=replied, provider=provider)
    assert measure(asked, "", report, None).cost == pytest.approx(float(price.total_price))


def test_a_name_that_only_looks_like_bedrocks_has_no_price():
    assert measure("house.model", "", Report(input_tokens=9, output_tokens=1), None).cost is None


def clients():
    for harness in harnesses("langchain", "pydantic_ai", "google_adk", "agent_framework", "llama_index"):
        for protocol in ("openai_responses", "anthropic", "gemini", "bedrock"):
            is_apart = harness.framework == "llama_index" and protocol in ("anthropic", "gemini")
            if not is_apart and "stock" not in harness.name and "LangGraph" not in harness.name:
                yield pytest.param(harness, protocol, id=f"{harness.framework}-{protocol}")


@pytest.mark.slow
@pytest.mark.parametrize(("harness", "protocol"), list(clients()))
class TestEveryClient:
    def test_it_survives_a_mix_of_run_and_arun(self, harness, protocol, model):
        guard = SafeReactAgent(harness.agent([], model.endpoint_for(protocol)), timeout=120)
        results = [asyncio.run(guard.arun("Hi")) if n % 3 else guard.run("Hi") for n in range(5)]
        assert [(each.output, each.error) for each in results] == [("done", None)] * 5
        assert len(model.requests) == 5

    def test_it_does_not_retry_after_a_stop(self, harness, protocol, model):
        def busy(request):
            if len(model.requests) > 1:
                retried.set()
            runs[0].stop("timeout", "no answer in time")
            return Reply(**BUSY)

        runs, retried = [], threading.Event()
        model.play(busy)
        guard = SafeReactAgent(harness.agent([], model.endpoint_for(protocol)), timeout=120)
        assert guard.run("Hi", on_event=lambda _: runs.append(active_run())).stop_reason == "timeout"
        assert not retried.wait(1.2 if protocol == "bedrock" else 0.1)  # boto3 retries within a second.


@pytest.mark.slow
def test_code_that_was_cut_off_calls_no_tool(model):
    def send(crate: int) -> str:
        """Send a crate.

        Args:
            crate: Its number.
        """
        return str(sent.append(crate))

    sent, (_, harness) = [], harnesses("smolagents")
    model.play([replace(call("send", crate=7), ending="cut_off")])
    result = SafeReactAgent(harness.build([harness.own_tool(send)], model.endpoint)).run("Go.")
    assert ("CodeAgent" in harness.name, result.stop_reason, sent) == (True, "truncated", [])
