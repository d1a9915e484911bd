"""`LLM`, through the real LiteLLM, against a scripted model."""

import asyncio
import json
import logging
import math
import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pytest
from pydantic import BaseModel, Field

from portact import LLM, SafeReactAgent, action, events
from portact.concurrency.waiting import BLOCKING, complete
from portact.errors import DefinitionError, ModelError
from portact.testing import Reply, ScriptedModel, call, say

KEY = "sk-very-secret-0123456789"


class Trip(BaseModel):
    city: str
    day: date
    nights: int = Field(gt=0)


TRIP = '{"city": "Oslo", "day": "2024-05-01", "nights": 2}'


@pytest.fixture
def model():
    with ScriptedModel([say("hello")]) as model:
        yield model


@pytest.fixture(params=["sync", "async"])
def ask(request):
    """Calls a method of an LLM, or its async twin."""

    def ask(llm, *args, method="complete", **kwargs):
        if request.param == "sync":
            return getattr(llm, method)(*args, **kwargs)
        return asyncio.run(getattr(llm, f"a{method}")(*args, **kwargs))

    return ask


def llm_of(model, name="gpt-4o", **options):
    return LLM(name, api_base=model.base_url, **options)


def guarded(llm, **limits):
    return SafeReactAgent(lambda query: llm.complete(query).text, **limits)


def test_a_reply_has_its_text_usage_and_cost(model, ask):
    reply = ask(llm_of(model, temperature=0.5), "Hi", max_tokens=7)
    assert (reply.text, reply.calls, reply.truncated) == ("hello", [], False)
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (100, 10)
    assert reply.usage.cost == pytest.approx(100 * 2.5e-6 + 10 * 10e-6)
    [request] = model.requests
    assert request.messages == [{"role": "user", "content": "Hi"}]
    assert (request.body["temperature"], request.body["max_tokens"]) == (0.5, 7)


@pytest.mark.parametrize("name", ["my-model", "acme/my-model", "openai/my-model"])
def test_any_name_reaches_an_endpoint_of_ones_own_with_no_key(model, monkeypatch, name):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert llm_of(model, name).complete("Hi").usage.cost is None
    assert model.requests[0].body["model"] == name.removeprefix("openai/")


def test_usage_that_is_not_reported_is_estimated(model):
    model.play([replace(say("hello"), usage=None)])
    usage = llm_of(model).complete("Hi").usage
    assert usage.estimated and usage.input_tokens > 0 and usage.output_tokens > 0


def test_tool_calls_can_be_run_and_answered(model, ask):
    @action
    def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    model.play([call("add", a=1, b=2), lambda request: say(request.results[0])])
    llm, messages = llm_of(model), [{"role": "user", "content": "1+2"}]
    first = ask(llm, messages, tools=[add])
    [asked] = first.calls
    result = {"role": "tool", "tool_call_id": asked.id, "content": add.invoke(asked.arguments).text}
    assert ask(llm, [*messages, first.message, result], tools=[add]).text == "3"
    assert list(model.requests[0].tools) == ["add"]


@pytest.mark.parametrize("fault", [Reply(status=500), Reply(status=429), Reply(text="cut", dropped=True)])
def test_a_passing_fault_is_retried(model, ask, fault):
    model.play([fault, say("hello")])
    assert ask(llm_of(model), "Hi").text == "hello"
    assert len(model.requests) == 2


@pytest.mark.parametrize(("status", "retries", "sent"), [(503, 2, 3), (429, 0, 1), (401, 2, 1), (400, 2, 1)])
def test_there_is_one_layer_of_retries(model, ask, status, retries, sent):
    model.play([Reply(status=status, text="no")])
    llm = llm_of(model, retries=retries)
    with pytest.raises(ModelError) as failure:
        ask(llm, "Hi")
    assert (failure.value.status_code, len(model.requests)) == (status, sent)


def test_retry_after_is_waited_out(model):
    times = []

    def script(request):
        times.append(time.monotonic())
        return say("hello") if len(times) > 1 else Reply(status=429, headers={"Retry-After": "1"})

    model.play(script)
    assert llm_of(model).complete("Hi").text == "hello"
    assert times[1] - times[0] >= 1


def test_a_wait_that_would_pass_the_deadline_is_not_begun(model):
    model.play([Reply(status=429, headers={"Retry-After": "40"})])
    result = guarded(llm_of(model), timeout=30).run("Hi")
    assert (result.stop_reason, result.error.retry_after, len(model.requests)) == ("error", 40, 1)


def test_nothing_is_sent_after_the_deadline(model):
    model.play([Reply(delay=math.inf)])
    llm, ended = llm_of(model), threading.Event()

    def agent(query):
        try:
            return llm.complete(query).text
        finally:
            ended.set()

    assert SafeReactAgent(agent, timeout=0.5).run("Hi").stop_reason == "timeout"
    assert ended.wait(20)
    assert len(model.requests) <= 1


def test_a_hung_model_times_out(model, ask):
    model.play([Reply(delay=math.inf)])
    with pytest.raises(ModelError, match=r"(?i)time"):
        ask(llm_of(model, retries=0), "Hi", timeout=0.2)


def test_no_choices_is_a_model_error(model, ask):
    model.play([Reply(body={"id": "x", "object": "chat.completion", "model": "m", "choices": []})])
    with pytest.raises(ModelError, match="gpt-4o"):
        ask(llm_of(model, retries=0), "Hi")


def test_fallbacks_take_over_in_order_without_waiting(model, ask):
    busy = Reply(status=429, headers={"Retry-After": "50"})
    model.play(lambda request: say("hello") if request.body["model"] == "last" else busy)
    llm = llm_of(model, fallbacks=["second", llm_of(model, "third", fallbacks=["last"])])
    reply = ask(llm, "Hi")
    assert [request.body["model"] for request in model.requests] == ["gpt-4o", "second", "third", "last"]
    assert reply.usage.cost is None  # Not the price of the model that failed.


def test_when_all_fail_each_is_named(model):
    model.play([Reply(status=401, text="who are you")])
    with pytest.raises(ModelError, match=r"(?s)gpt-4o.*who are you.*spare") as failure:
        llm_of(model, fallbacks=["spare"]).complete("Hi")
    assert failure.value.status_code == 401


def test_a_fallback_of_another_provider_gets_neither_key_nor_endpoint(model, monkeypatch):
    monkeypatch.delenv("MISTRAL_API_KEY", raising=False)
    model.play([Reply(status=401)])
    with pytest.raises(ModelError, match="MISTRAL_API_KEY"):
        llm_of(model, api_key=KEY, fallbacks=["mistral/mistral-small-latest"]).complete("Hi")
    assert len(model.requests) == 1


def test_the_run_counts_one_step_at_the_price_of_the_model_that_replied(model):
    model.play([Reply(status=401), say("hello")])
    result = guarded(llm_of(model, fallbacks=["gpt-4o-mini"])).run("Hi")
    assert [step.model for step in result.steps] == ["gpt-4o-mini"]
    assert (result.usage.requests, result.usage.tokens) == (1, 110)
    assert result.usage.cost == pytest.approx(100 * 0.15e-6 + 10 * 0.6e-6)


def test_the_runs_limits_hold(model):
    llm = llm_of(model)
    result = SafeReactAgent(lambda query: [llm.complete(query) for _ in range(9)], max_steps=2).run("Hi")
    assert (result.stop_reason, len(model.requests)) == ("max_steps", 2)


def test_streamed_text_is_never_said_twice(model):
    llm = llm_of(model, fallbacks=["spare"])
    agent = SafeReactAgent(lambda query: complete(llm._complete(query, BLOCKING, stream_text=True)).text)
    model.play([say("word " * 40)])
    *_, finished = seen = list(agent.stream("Hi"))
    pieces = [event.text for event in seen if isinstance(event, events.TextArrived)]
    assert len(pieces) > 1 and "".join(pieces) == finished.result.output == "word " * 40

    model.play([replace(say("word " * 40), dropped=True)])
    *_, finished = agent.stream("Hi")
    assert (finished.result.status, len(model.requests)) == ("failed", 1)


def test_structured_output_is_validated(model, ask):
    model.play([say(f"```json\n{TRIP}\n```")])
    assert ask(llm_of(model), "Plan", Trip, method="structured") == Trip.model_validate_json(TRIP)
    assert model.requests[0].body["response_format"]["json_schema"]["schema"] == Trip.model_json_schema()


@pytest.mark.parametrize("text", [f"Here it is:\n{TRIP}\nDone.", f"<think>{{maybe}}</think>\n{TRIP}"])
def test_one_object_is_found_among_other_words(model, text):
    model.play([say(text)])
    assert (llm_of(model).structured("Plan", Trip).city, len(model.requests)) == ("Oslo", 1)


@pytest.mark.parametrize(
    ("first", "told"),
    [
        (say(f"Either {TRIP} or {TRIP}"), "not valid"),
        (say(TRIP.replace("2}", "0}")), "nights: Input should be greater than 0"),
        (say("Sure, Oslo."), "not valid"),
        (say(""), "not valid"),
        (Reply(text=TRIP[:20], finish_reason="length"), "cut off"),
    ],
)
def test_an_invalid_reply_is_asked_for_once_more(model, first, told):
    model.play([first, say(TRIP)])
    assert llm_of(model).structured("Plan", Trip).nights == 2
    assert told in model.requests[1].query

    model.play([first])
    with pytest.raises(ModelError, match="twice"):
        llm_of(model).structured("Plan", Trip)
    assert len(model.requests) == 2


@pytest.mark.parametrize("text", [f'{{"value": [{TRIP}]}}', f"[{TRIP}]"])
def test_a_type_that_is_no_object_is_wrapped_in_one(model, text):
    model.play([say(text)])
    assert [trip.city for trip in llm_of(model).structured("Plan", list[Trip])] == ["Oslo"]
    assert model.requests[0].body["response_format"]["json_schema"]["schema"]["type"] == "object"


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("mistral/mistral-small-latest", "MISTRAL_API_KEY"),
        ("gpt-4o", "OPENAI_API_KEY"),
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
        ("gemini/gemini-2.5-flash", "GEMINI_API_KEY"),
    ],
)
@pytest.mark.parametrize("blank", [False, True])
def test_a_missing_key_names_its_variable(model, monkeypatch, name, variable, blank):
    for known in [key for key in os.environ if key.endswith(("_API_KEY", "_AUTH_TOKEN"))]:
        monkeypatch.delenv(known)
    if blank:
        monkeypatch.setenv(variable, "")
    llm = LLM(name)
    monkeypatch.setattr("litellm.completion", lambda **_: pytest.fail("a request was made"))
    with pytest.raises(ModelError, match=variable):
        llm.complete("Hi")


@pytest.mark.parametrize("source", ["argument", "environment", "header"])
def test_the_key_is_in_no_error_or_log(model, ask, caplog, monkeypatch, source):
    model.play([Reply(status=401, text=f"Wrong key {KEY}. {'x' * 900} {KEY * 9}")])
    options = {"argument": {"api_key": f"{KEY}\n"}, "header": {"extra_headers": {"X-Api-Key": KEY}}}
    if source == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    llm = llm_of(model, **options.get(source, {}))
    with caplog.at_level(logging.DEBUG, "portact"), pytest.raises(ModelError, match="Wrong key") as failure:
        ask(llm, "Hi")
    assert failure.value.__context__ is None
    assert KEY[:7] not in "".join([*traceback.format_exception(failure.value), caplog.text, repr(llm)])


def test_threads_and_loops_share_one_llm(model):
    model.play(lambda request: say(request.query))
    llm = llm_of(model, retries=0)

    def ask(n):
        return (asyncio.run(llm.acomplete(str(n))) if n % 2 else llm.complete(str(n))).text

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, range(18))) == list(map(str, range(18)))


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: LLM(""), "Give a name"),
        (lambda: LLM("no-such-model"), "provider/model"),
        (lambda: LLM("gpt-4o", fallbacks="gpt-4o-mini"), "is a list"),
        (lambda: LLM("gpt-4o", fallbacks=[3]), "Give a name"),
        (lambda: LLM("gpt-4o", num_retries=3), "retries="),
        (lambda: LLM("gpt-4o", base_url="http://127.0.0.1"), "api_base="),
        (lambda: LLM("gpt-4o", api_base="localhost:8000"), "http://"),
        (lambda: LLM("gpt-4o", retries=-1), "from 0 up"),
        (lambda: LLM("gpt-4o").complete("Hi", stream=True), "stream"),
        (lambda: LLM("gpt-4o").complete(["Hi"]), "role"),
    ],
)
def test_a_wrong_definition_names_its_remedy(make, remedy):
    with pytest.raises(DefinitionError, match=remedy):
        make()


_FRESH_PROCESS = """
import asyncio, json, sys

def audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            hosts.append(str(host))
            raise OSError("offline")

hosts = []
sys.addaudithook(audit)
from portact import LLM
from portact.errors import ModelError
early = "litellm" in sys.modules
llm = LLM("my-model", api_base=sys.argv[1], retries=0)
texts = []
for ask in [llm.complete, lambda text: asyncio.run(llm.acomplete(text))] * 2:
    for text in ("fail", "pass"):
        try:
            texts.append(ask(text).text)
        except ModelError as error:
            texts.append(error.status_code)
print(json.dumps([early, hosts, texts]))
"""


@pytest.mark.slow
def test_it_is_lazy_silent_and_off_the_network(model, tmp_path):
    model.play(lambda request: Reply(status=500) if request.query == "fail" else say("ok"))
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("LITELLM", "HF_"))}
    command = [sys.executable, "-c", _FRESH_PROCESS, model.base_url]
    done = subprocess.run(command, env=plain, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stderr == ""
    assert json.loads(done.stdout) == [False, [], [500, "ok"] * 4]
