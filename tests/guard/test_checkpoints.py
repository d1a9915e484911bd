"""A graph's pauses, and its saved thread after a stop."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import interrupt

from portact import AgentPaused, CircuitBreaker, DefinitionError, SafeReactAgent, action, current_run
from portact.testing import Reply, call, calls, say, turns
from portact_adapters.langchain.harness import chat_model

THREAD = {"configurable": {"thread_id": "t1"}}
REPEATING = turns(call("confirm"), lambda request: say(request.results[0]))


@tool
def look(page: int) -> str:
    """Read a page."""
    return "words"


@tool
def confirm() -> str:
    """Ask a person."""
    return f"they said {interrupt('Sure?')}"


@pytest.fixture
def llm(model):
    return chat_model(model.endpoint)


@pytest.fixture(params=["memory", "sqlite"])
def saver(request):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        yield InMemorySaver() if request.param == "memory" else SqliteSaver(connection)


def transcript(request):
    """Each message's role and text, after a check that a provider would take them."""
    waiting = []
    for message in request.messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, request.messages
            waiting = [each["id"] for each in message.get("tool_calls", ())]
    return [(message["role"], message["content"]) for message in request.messages]


def test_r39_an_interrupt_pauses_and_resumes(llm, model, saver, guarded, ask, resume):
    model.play(REPEATING)
    guard = guarded(create_agent(llm, [confirm], checkpointer=saver), max_tool_calls=1, max_repeats=1)
    paused = ask(guard, config=THREAD)
    assert (paused.status, paused.stop_reason, paused.output[0].value) == ("paused", None, "Sure?")
    result = resume(guard, paused, "yes")
    assert (result.status, result.output, result.usage.requests) == ("answered", "they said yes", 2)
    with pytest.raises(DefinitionError, match="already"):
        resume(guard, paused, "yes")


def test_r39_holds_for_an_action_with_retries_and_no_thread_id(llm, model, guarded):
    @action(name="confirm", retries=2, idempotent=True)
    def ask_person() -> str:
        """Ask a person."""
        starts.append(1)
        return interrupt("Sure?")

    starts = []
    model.play(REPEATING)
    guard = guarded(create_agent(llm, [ask_person.as_langchain_tool()], checkpointer=InMemorySaver()))
    with pytest.raises(AgentPaused) as first:
        guard.run_with_fallback("Go.")
    second = guard.run("Go.")
    assert len(starts) == 2
    assert (guard.resume(second, "no").output, guard.resume(first.value.result, "yes").output) == (
        "no",
        "yes",
    )


def test_a_resumed_run_has_the_steps_and_the_time_that_were_left(llm, model, guarded, monkeypatch):
    @tool
    def clock() -> str:
        """Tell the time."""
        left.append(current_run().time_left)
        return "noon"

    left, now = [], time.monotonic
    model.play([call("clock"), call("confirm"), call("clock"), say("done")])
    guard = guarded(
        create_agent(llm, [clock, confirm], checkpointer=InMemorySaver()), max_steps=3, timeout=100
    )
    paused = guard.run("Go.")
    monkeypatch.setattr(
        "portact.concurrency.cancel_scope.time", type("Later", (), {"monotonic": lambda: now() + 3600})
    )
    result = guard.resume(paused, "yes")
    assert (result.status, result.stop_reason, len(model.requests)) == ("fallback", "max_steps", 3)
    assert 50 < left[1] < left[0]


@pytest.mark.parametrize("approved", [True, False])
def test_human_in_the_loop_middleware_takes_a_plain_verdict(llm, model, guarded, approved):
    model.play(turns(call("look", page=1), say("done")))
    middleware = [HumanInTheLoopMiddleware({"look": True})]
    guard = guarded(create_agent(llm, [look], middleware=middleware, checkpointer=InMemorySaver()))
    result = guard.resume(guard.run("Go."), approved)
    assert (result.output, len(result.tool_calls)) == ("done", int(approved))


def test_a_breakpoint_is_a_pause(llm, model, guarded):
    model.play(turns(call("look", page=1), say("done")))
    agent = create_react_agent(llm, [look], checkpointer=InMemorySaver(), interrupt_before=["tools"])
    guard = guarded(agent, breaker=CircuitBreaker(failures=1))
    paused = guard.run("Go.")
    assert (paused.status, paused.tool_calls, guard.run("Go.").status) == ("paused", [], "paused")
    assert guard.resume(paused).output == "done"


def test_what_cannot_be_resumed_says_why(llm, model, guarded):
    model.play(REPEATING)
    guard = guarded(create_agent(llm, [confirm]))
    paused = guard.run("Go.")
    assert ([each.value for each in paused.output], len(paused.native["messages"])) == (["Sure?"], 2)
    with pytest.raises(DefinitionError, match="checkpointer"):
        guard.resume(paused, "yes")
    with pytest.raises(DefinitionError, match="paused"):
        guard.resume(SafeReactAgent(str.upper).run("Go."), "yes")


def test_a_fallback_and_a_guard_inside_a_guard_can_pause(llm, model):
    model.play(REPEATING)
    agent = create_agent(llm, [confirm], checkpointer=InMemorySaver())
    guard = SafeReactAgent(lambda query: None, fallback=SafeReactAgent(agent))
    result = guard.resume(guard.run("Go."), "yes")
    assert (result.status, result.stop_reason, result.output) == ("fallback", "empty_answer", "they said yes")


def test_an_action_in_a_turn_that_is_played_again_takes_effect_once(llm, model, guarded):
    @action
    def post_parcel() -> str:
        """Post a parcel."""
        posted.append(1)
        return "posted"

    posted = []
    model.play([calls(call("post_parcel"), call("confirm")), call("post_parcel"), say("done")])
    tools = [post_parcel.as_langchain_tool(), confirm]
    guard = guarded(create_react_agent(llm, tools, checkpointer=InMemorySaver(), version="v1"))
    result = guard.resume(guard.run("Go."), "yes")
    assert (result.output, len(posted)) == ("done", 2)  # The second is one that the model asked for anew.


@pytest.mark.parametrize("create", [create_agent, create_react_agent])
def test_a_thread_is_usable_after_every_kind_of_stop(create, llm, model, saver, guarded, ask):
    guard = guarded(create(llm, [look], checkpointer=saver).with_config(THREAD), max_repeats=1)
    for query, reply in [
        ("loop", call("look", page=1)),
        ("denied", Reply(status=401, text="Incorrect API key.")),
        ("unparsed", call("look", '{"page": ')),
        ("cut", replace(say("It i"), finish_reason="length")),
    ]:
        model.play([reply])
        assert ask(guard, query).status == "fallback"
        assert guard.agent.get_state(THREAD).next == ()
        model.play([say("done")])
        assert ask(guard, "next").output == "done"
        assert transcript(model.requests[0])[-2:] == [("assistant", "spare"), ("user", "next")]


def test_a_thread_keeps_finished_calls_and_not_a_late_result(llm, model, saver, guarded, released, expire):
    @tool
    def stall() -> str:
        """Wait."""
        looked.wait()
        time.sleep(0.2)  # For the other call's result to be saved.
        expire()
        released.wait()
        return "late"

    looked = threading.Event()
    model.play([calls(call("look", page=1), call("stall")), say("done")])
    guard = guarded(create_agent(llm, [look, stall], checkpointer=saver))
    first = guard.run(
        "Go.", config=THREAD, on_event=lambda e: type(e).__name__ == "ToolEnded" and looked.set()
    )
    released.set()
    time.sleep(0.1)
    assert (first.stop_reason, guard.run("next", config=THREAD).output) == ("timeout", "done")
    seen, unknown = (text for role, text in transcript(model.requests[-1]) if role == "tool")
    assert seen == "words" and "outcome is unknown" in unknown


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_node_that_ends_late_does_not_write_over_the_thread(saver, guarded, released, expire, durability):
    def reply(state):
        if (query := state["messages"][-1].text) == "slow":
            expire()
            released.wait()
        return {"messages": AIMessage(f"re: {query}")}

    graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(saver)
    for query in ("slow", "quick"):
        guarded(graph).run(query, config=THREAD, durability=durability)
    released.set()
    time.sleep(0.2)
    saved = graph.get_state(THREAD).values["messages"]
    assert [message.text for message in saved] == ["slow", "spare", "quick", "re: quick"]


def test_a_checkpointer_that_hangs_does_not_hold_the_caller(llm, guarded, ask, released):
    class Hanging(SqliteSaver):
        def get_tuple(self, config):
            released.wait()
            raise OSError("the database is gone")

    result = ask(guarded(create_agent(llm, checkpointer=Hanging(None)), timeout=0.05), config=THREAD)
    assert (result.stop_reason, result.output) == ("timeout", "spare")


def test_an_async_saver_is_usable_after_a_cancellation(llm, model, guarded):
    @tool
    async def stall() -> str:
        """Wait."""
        running.cancel()
        await asyncio.sleep(60)

    async def main():
        nonlocal running
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            guard = guarded(create_react_agent(llm, [stall], checkpointer=saver))
            running = asyncio.create_task(guard.arun("Go.", config=THREAD))
            await asyncio.wait([running])
            return await guard.arun("next", config=THREAD)

    running = None
    model.play([call("stall"), say("done")])
    assert (asyncio.run(main()).output, running.cancelled()) == ("done", True)
    assert [role for role, _ in transcript(model.requests[-1])] == ["user", "assistant", "tool", "user"]


@pytest.mark.parametrize("state", [MessagesState, TypedDict("Unreduced", {"messages": list})])
def test_a_custom_graphs_thread_holds_what_the_user_was_told(state, guarded):
    graph = StateGraph(state).add_node("fail", lambda held: 1 / 0).add_node("after", lambda held: {})
    graph = graph.add_edge(START, "fail").add_edge("fail", "after").compile(InMemorySaver())
    guard = guarded(graph, breaker=CircuitBreaker(failures=1))
    assert [guard.run(query, config=THREAD).stop_reason for query in "ab"] == ["error", "circuit_open"]
    saved = graph.get_state(THREAD)
    assert [message.text for message in saved.values["messages"]] == ["a", "spare", "b", "spare"]
    assert saved.next == () and isinstance(saved.values["messages"][-1], AIMessage)
