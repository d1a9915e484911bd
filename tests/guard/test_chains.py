"""What can be guarded, what can take over, and what the result says of it."""

import asyncio
import logging
import math
import pickle
import threading
from unittest.mock import Mock

import pytest

from portact import (
    ActionError,
    AgentFailed,
    DefinitionError,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
    events,
)
from portact.testing import Reply, call, harnesses, say, turns


def broken(query):
    raise ConnectionError("key sk-secret was refused")


async def shout(query):
    return query.upper()


def ping() -> str:
    """Answer."""
    return "pong"


class Runner:
    def run(self, query):
        return query.upper()


class AsyncRunner:
    async def run(self, query):
        return query.upper()


class AsyncCallable:
    async def __call__(self, query):
        return query.upper()


KINDS = {
    "built-in": str.upper,
    "async function": shout,
    "lambda in front of one": lambda query: shout(query),
    "object with run": Runner(),
    "object with async run": AsyncRunner(),
    "async callable": AsyncCallable(),
    "mock": Mock(return_value="GO."),
    "router": RouterAgent([Route(str.upper, match=".")]),
    "guard": SafeReactAgent(shout),
}


@pytest.mark.parametrize("agent", KINDS.values(), ids=KINDS)
def test_anything_that_takes_a_query_can_be_guarded_or_take_over(agent, ask):
    assert (ask(SafeReactAgent(agent)).status, ask(SafeReactAgent(agent)).output) == ("answered", "GO.")
    result = ask(SafeReactAgent(broken, fallback=agent))
    assert (result.status, result.output, type(result.error)) == ("fallback", "GO.", ConnectionError)


@pytest.mark.parametrize("agent", [None, "an answer", Runner, action(ping)], ids=repr)
def test_what_cannot_take_a_query_is_refused_at_once(agent):
    with pytest.raises(DefinitionError):
        SafeReactAgent(agent)


def test_a_coroutine_from_a_lambda_runs_on_the_callers_loop_and_is_cancelled(guarded, ask, mode, expire):
    threads, cancelled = [], threading.Event()

    async def stall():
        try:
            threads.append(threading.current_thread())
            expire()
            await asyncio.sleep(math.inf)
        finally:
            cancelled.set()

    assert ask(guarded(lambda query: stall())).stop_reason == "timeout"
    assert cancelled.wait(20)
    assert (threads[0] is threading.current_thread()) == (mode == "async")


def test_a_function_gets_history_and_deps_if_it_names_them(ask):
    history = [{"role": "user", "content": "Hi"}]
    guard = SafeReactAgent(broken, fallback=lambda query, history, deps: (history, deps))
    assert ask(guard, history=history, deps=7).output == (history, 7)


@pytest.mark.parametrize("answer", [0, False, [], {}], ids=repr)
def test_a_falsy_value_is_an_answer(answer, guarded):
    assert guarded(lambda query: answer).run("Go.").output is answer


def test_links_are_tried_in_order_each_under_its_own_deadline(ask, released):
    links = [
        lambda query: released.wait(),
        lambda query: None,
        RouterAgent([Route(shout, match="^$")]),
        shout,
    ]
    result = ask(SafeReactAgent(broken, fallback=[*links, broken], fallback_timeout=0.5))
    assert (result.status, result.output, result.stop_reason) == ("fallback", "GO.", "error")
    assert [each.stop_reason for each in result.attempts[:3]] == ["error", "timeout", "empty_answer"]
    assert [each.agent for each in result.attempts[3:]] == ["RouterAgent", "shout"]


def test_agent_failed_carries_every_cause():
    guard = SafeReactAgent(broken, fallback=[lambda query: 1 / 0, lambda query: ""])
    assert guard.run("Go.").status == "failed"
    with pytest.raises(AgentFailed, match=r"(?s)ConnectionError.*ZeroDivisionError.*empty") as raised:
        guard.run_with_fallback("Go.")
    assert [type(cause).__name__ for cause in pickle.loads(pickle.dumps(raised.value)).causes] == [
        "ConnectionError",
        "ZeroDivisionError",
        "AgentStopped",
    ]
    assert isinstance(raised.value.__cause__, ConnectionError)
    with pytest.raises(AgentFailed):
        asyncio.run(guard.arun_with_fallback("Go."))


def test_router_fallback_can_be_overridden(ask):
    class Sync(SafeReactAgent):
        def router_fallback(self, query):
            return f"sync {query}"

    class Async(SafeReactAgent):
        async def router_fallback(self, query):
            return f"async {query}"

    assert ask(Sync(broken)).output == "sync Go."
    assert ask(Async(broken, fallback=broken)).output == "async Go."


def test_a_fallback_is_logged_without_the_providers_words(guarded, caplog):
    seen = []
    with caplog.at_level(logging.WARNING, "portact"):
        guarded(broken).run("Go.", on_event=seen.append)
    assert "broken was given up (error: ConnectionError); falling back" in caplog.text
    assert "sk-secret" not in caplog.text
    kinds = [events.Stopped, events.FallbackStarted, events.TextArrived, events.Finished]
    assert list(map(type, seen)) == kinds


def test_another_frameworks_agent_takes_over_with_the_history(harness, build, model):
    [other, *_] = harnesses("langchain" if harness.framework == "pydantic_ai" else "pydantic_ai")
    model.play([Reply(status=401, text="Incorrect API key."), call("count_crates", bay=7), say("49")])
    history = [{"role": "user", "content": "I like plums."}, {"role": "assistant", "content": "Noted."}]
    result = SafeReactAgent(other.build([], model.endpoint), fallback=build()).run("Go.", history=history)
    assert (result.status, result.output, result.error.status_code) == ("fallback", "49", 401)
    assert [each.usage.requests for each in result.attempts] == [1, 2]
    assert (result.usage.requests, result.usage.cost) == (3, pytest.approx(0.0007))
    assert "I like plums." in model.requests[-1].text and result.native is not None


def test_a_frameworks_agent_that_takes_over_is_bounded_too(build, model):
    model.play([call("count_crates", bay=7)])
    result = SafeReactAgent(broken, max_steps=2, fallback=[build(), shout]).run("Go.")
    assert [each.stop_reason for each in result.attempts] == ["error", "max_steps", None]


def test_a_history_with_tool_turns_and_content_parts_is_taken(build, model, guarded):
    made = {"id": "c1", "type": "function", "function": {"name": "count_crates", "arguments": '{"bay": 2}'}}
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Bay 2?"}]},
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c1", "content": "4 crates"},
        {"role": "assistant", "content": "Four."},
    ]
    assert guarded(build()).run("Go.", history=history).output == "done"
    assert all(words in model.requests[0].text for words in ("Be brief.", "Bay 2?", "4 crates", "Four."))


def test_required_tools_must_have_succeeded(harness, model, guarded):
    @action(name="stock.count")
    def count(bay: int) -> int:
        """Count the crates in a bay."""
        if bay < 0:
            raise ActionError("no such bay")
        return 49

    guard = guarded(harness.agent([count], model.endpoint), required_tools=[count])
    for asked, reason in [([], "rejected"), ([-1], "rejected"), (["x"], "rejected"), ([-1, 7], None)]:
        model.play(turns(*(call(count.tool_name, bay=bay) for bay in asked), say("49")))
        assert guard.run("Go.").stop_reason == reason, asked


def test_a_required_tool_may_be_a_plain_function(build, model, guarded):
    model.play(turns(call("ping"), say("done")))
    assert guarded(build(ping), required_tools=[ping]).run("Go.").status == "answered"


def test_accept_judges_the_agent_and_not_the_fallback(guarded, ask, released):
    async def is_loud(result):
        return result.output.isupper()

    assert ask(guarded(shout, accept=is_loud)).status == "answered"
    for accept, reason in [
        (is_loud, "rejected"),
        (lambda result: result.output.missing, "rejected"),
        (lambda result: released.wait(), "timeout"),
    ]:
        result = ask(guarded(str.lower, accept=accept, timeout=0.1 if reason == "timeout" else 30))
        assert (result.stop_reason, result.output) == (reason, "spare")
