"""The scripted model, as a real client sees it."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import openai
import pytest

from portact.testing import Reply, Request, ScriptedModel, call, calls, say, turns

HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("unused")]) as served:
        yield served


@pytest.fixture(scope="module")
def client(model):
    with openai.OpenAI(base_url=model.base_url, api_key="unused", max_retries=0) as client:
        yield client


def ask(client, messages=HELLO, **options):
    return client.chat.completions.create(model="gpt-4o", messages=messages, **options)


def test_replies_come_in_order_and_requests_are_recorded(model, client):
    model.play([say("one"), lambda request: say(request.query)])
    assert [ask(client).choices[0].message.content for _ in range(3)] == ["one", "Hello.", "Hello."]
    assert [request.messages for request in model.requests] == [HELLO] * 3


@pytest.mark.parametrize("reply", [say("é" * 40), calls(call("a", text="x" * 40), call("b", "{faulty"))])
def test_stream_adds_up_to_the_whole_reply(model, client, reply):
    def summary(completion):
        (choice,) = completion.choices
        asked = [(each.function.name, each.function.arguments) for each in choice.message.tool_calls or ()]
        return choice.message.content, asked, choice.finish_reason, completion.usage.total_tokens

    model.play([reply])
    options = {"model": "gpt-4o", "messages": HELLO, "stream_options": {"include_usage": True}}
    with client.chat.completions.stream(**options) as stream:
        assert sum(event.type == "chunk" for event in stream) > 4
        assert summary(stream.get_final_completion()) == summary(ask(client))


def test_calls_have_distinct_ids_and_text_is_sent_as_it_is(model, client):
    model.play([calls(call("a", n=1), call("a", "{faulty"))])
    first, second = ask(client).choices[0].message.tool_calls
    assert first.id != second.id
    assert (first.function.arguments, second.function.arguments) == ('{"n": 1}', "{faulty")


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(status=429, text="Slow down."), openai.RateLimitError),
        (replace(say("late"), delay=math.inf), openai.APITimeoutError),
        (replace(say("half"), dropped=True), openai.APIConnectionError),
    ],
)
def test_failure_and_then_service_again(model, client, reply, error):
    model.play([reply, say("back")])
    with pytest.raises(error):
        ask(client, timeout=0.3 if reply.delay else 30)
    assert ask(client).choices[0].message.content == "back"


def test_turns_serves_many_conversations_at_once(model, client):
    def answer(results):
        messages = HELLO + [{"role": "tool", "tool_call_id": "c", "content": "r"}] * results
        return ask(client, messages).choices[0].message.content

    model.play(turns(say("first"), say("later")))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, [0, 1, 2] * 4)) == ["first", "later", "later"] * 4


def test_results_are_those_since_the_last_query():
    roles = [("user", "old"), ("tool", "1"), ("user", "new"), ("tool", "2")]
    request = Request({"messages": [{"role": role, "content": text} for role, text in roles]})
    assert (request.query, request.results) == ("new", ["2"])


def test_fault_in_a_script_is_raised_on_leaving(client):
    with (
        pytest.raises(IndexError),
        ScriptedModel(lambda request: say(request.results[0])) as broken,
        pytest.raises(openai.BadRequestError),
    ):
        ask(client.with_options(base_url=broken.base_url))


def test_script_needs_a_reply():
    with pytest.raises(ValueError, match="at least one"):
        ScriptedModel([])
