"""Each replay runs on an address where no model is served."""

import asyncio
import importlib
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated

import httpx
import pytest

from portact import LLM, ActionOutput, Plan, ReActAgent, Route, RouterAgent, SafeReactAgent, action
from portact.events import TextArrived
from portact.run.run import Run
from portact.stores.memory import DEFAULT
from portact.stores.references import HANDLE
from portact.testing import (
    FAULTS,
    Endpoint,
    Fault,
    ReplayError,
    ScriptedModel,
    call,
    calls,
    harnesses,
    record,
    replay,
    say,
    turns,
)
from portact.testing.faults import QUERY

QUICK = ("Same call forever", "Tool raises, once", "Tool hangs", "Endpoint hangs", "401")


@pytest.fixture(scope="module")
def nowhere():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield Endpoint(f"http://127.0.0.1:{held.getsockname()[1]}/v1")


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send_mail(sent):
    def send_mail(to: str) -> str:
        """Send a mail.

        Args:
            to: The address.
        """
        sent.append(to)
        return f"mail {len(sent)} went to {to}"

    return send_mail


def sorry(query):
    return "Sorry."


def settled(result):
    """Parallel calls start in any order, and exceptions are equal only to themselves."""
    calls = sorted(result.tool_calls, key=lambda call: str(call.arguments))
    return replace(result, tool_calls=calls), type(result.error).__name__, str(result.error)


def llm(endpoint):
    return LLM("gpt-4o", api_base=endpoint.base_url)


@pytest.mark.parametrize(
    "fault",
    [pytest.param(f, marks=() if f.name in QUICK else pytest.mark.slow, id=f.name) for f in FAULTS],
)
def test_a_fault_replays_to_the_same_result(framework, fault, model, nowhere, tape, released):
    def guard(endpoint):
        agent = framework.build([framework.own_tool(tool) for tool in Fault.tools(released)], endpoint)
        return SafeReactAgent(agent, timeout=1.5 if "hangs" in fault.name else 30, fallback=sorry)

    model.play(fault.script)
    first, second = guard(model.endpoint), guard(nowhere)
    with record(tape):
        recorded = first.run(QUERY)
    with replay(tape):
        replayed = second.run(QUERY)
    assert settled(replayed) == settled(recorded)


@pytest.mark.parametrize("is_action", [True, False], ids=["action", "own tool"])
@pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "bare"])
def test_no_side_effect_is_repeated(harness, is_action, guarded, send_mail, sent, model, nowhere, tape):
    def ask(endpoint):
        tool = action(send_mail).as_tool(harness.framework) if is_action else harness.own_tool(send_mail)
        agent = harness.build([tool], endpoint)
        return SafeReactAgent(agent).run("Write.").output if guarded else harness.ask(agent, "Write.")

    model.play(turns(call("send_mail", to="ana"), lambda request: say(request.results[0])))
    with record(tape):
        recorded = ask(model.endpoint)
    with replay(tape):
        assert ask(nowhere) == recorded == "mail 1 went to ana"
    assert sent == ["ana"]


def test_async_and_streamed_runs_replay(framework, send_mail, sent, model, nowhere, tape):
    async def events(endpoint):
        guard = SafeReactAgent(framework.agent([action(send_mail)], endpoint))
        return [event async for event in guard.astream("Write.")]

    model.play(turns(call("send_mail", to="ana"), say("It has been sent to Ana.")))
    with record(tape):
        recorded = asyncio.run(events(model.endpoint))
    with replay(tape):
        assert asyncio.run(events(nowhere)) == recorded
    assert sum(isinstance(event, TextArrived) for event in recorded) > 1
    assert sent == ["ana"]


@pytest.mark.parametrize("is_async", [False, True])
def test_our_own_agents_replay_with_the_requests_inside_their_tools(
    is_async, send_mail, sent, model, nowhere, tape
):
    def ask(endpoint):
        clerk = ReActAgent(llm(endpoint), [send_mail]).as_action("clerk", "Sends mail.")
        agent = ReActAgent(llm(endpoint), [clerk])
        return asyncio.run(agent.arun("Write.")) if is_async else agent.run("Write.")

    model.play([call("clerk", query="To Ana."), call("send_mail", to="ana"), say("Sent."), say("Done.")])
    with record(tape):
        recorded = ask(model.endpoint)
    with replay(tape):
        assert ask(nowhere) == recorded
    assert (recorded.output, recorded.usage.requests, sent) == ("Done.", 4, ["ana"])


def test_a_limit_that_was_reached_inside_a_tool_is_reached_again(send_mail, model, nowhere, tape):
    def ask(endpoint):
        clerk = ReActAgent(llm(endpoint), [send_mail]).as_action("clerk", "Sends mail.")
        return SafeReactAgent(ReActAgent(llm(endpoint), [clerk]), max_steps=2, fallback=sorry).run("Write.")

    model.play([call("clerk", query="To Ana."), call("send_mail", to="ana"), say("Sent.")])
    with record(tape):
        recorded = ask(model.endpoint)
    with replay(tape):
        assert settled(ask(nowhere)) == settled(recorded)
    assert recorded.stop_reason == "max_steps"


def test_a_timeout_is_replayed_without_waiting_for_the_deadline(framework, model, nowhere, tape, released):
    def ask(endpoint, timeout):
        agent = framework.agent(map(action, Fault.tools(released)), endpoint)
        return SafeReactAgent(agent, timeout=timeout, fallback=sorry).run(QUERY)

    model.play([calls(call("inspect_bay", how="hang"), call("count_crates", bay=7))])
    with record(tape):
        recorded = ask(model.endpoint, 1.5)
    with replay(tape):
        assert settled(ask(nowhere, None)) == settled(recorded)
    assert sorted(call.status for call in recorded.tool_calls) == ["ok", "unknown"]


def test_a_deadline_that_passed_between_two_retries_is_replayed(frameworks, model, nowhere, tape):
    def ask(endpoint, timeout):
        return SafeReactAgent(frameworks[2].build([], endpoint), timeout=timeout, fallback=sorry).run(QUERY)

    model.play([replace(say("Slow down."), status=429, headers={"Retry-After": "1.5"})])
    with record(tape):
        recorded = ask(model.endpoint, 1)
    with replay(tape):
        assert ask(nowhere, None) == recorded
    assert recorded.stop_reason == "timeout"


def test_handles_and_artifacts_replay(framework, model, nowhere, tape):
    @action
    def load() -> list[dict[str, int]]:
        """Load the rows."""
        return [{"n": n} for n in range(9_000)]

    @action
    def draw(rows: list[dict[str, int]]) -> ActionOutput:
        """Draw the rows."""
        return ActionOutput("draw", b"\x89PNG" + bytes([len(rows) % 256]), artifact=True)

    def pass_on(request):
        return call("draw", rows="ref_" + request.results[0].split("ref_")[1][:32])

    model.play(turns(call("load"), pass_on, say("Drawn.")))
    with record(tape):
        recorded = SafeReactAgent(framework.agent([load, draw], model.endpoint)).run("Draw.")
    DEFAULT.delete(recorded.steps[1].calls[0][1]["rows"])
    with replay(tape):
        assert SafeReactAgent(framework.agent([load, draw], nowhere)).run("Draw.") == recorded
    assert recorded.artifacts == [b"\x89PNG("]


@pytest.mark.parametrize("which", [1, 2], ids=["langchain", "pydantic_ai"])
def test_a_pause_and_its_resumption_replay(which, frameworks, send_mail, sent, model, nowhere, tape):
    from langgraph.checkpoint.memory import InMemorySaver
    from pydantic_ai import DeferredToolRequests

    def converse(endpoint):
        built = (
            {"checkpointer": InMemorySaver()} if which == 1 else {"output_type": [str, DeferredToolRequests]}
        )
        asked = {"config": {"configurable": {"thread_id": "1"}}} if which == 1 else {}
        tool = action(send_mail, requires_approval=True)
        guard = SafeReactAgent(frameworks[which].agent([tool], endpoint, **built))
        paused = guard.run("Write.", **asked)
        return paused.status, guard.resume(paused, True).output

    model.play(turns(call("send_mail", to="ana"), say("Sent.")))
    with record(tape):
        recorded = converse(model.endpoint)
    with replay(tape):
        assert converse(nowhere) == recorded == ("paused", "Sent.")
    assert sent == ["ana"]


def test_a_langchain_tool_keeps_its_injected_arguments_and_its_command(frameworks, model, nowhere, tape):
    from langchain_core.messages import ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import InjectedToolCallId, tool
    from langgraph.prebuilt import InjectedState
    from langgraph.types import Command

    def note(text, state, call_id, config):
        """Take a note."""
        return Command(update={"messages": [ToolMessage(f"noted {text}", tool_call_id=call_id)]})

    note.__annotations__ = {
        "text": str,
        "state": Annotated[dict, InjectedState],
        "call_id": Annotated[str, InjectedToolCallId],
        "config": RunnableConfig,
    }
    model.play(turns(call("note", text="milk"), lambda request: say(request.results[0])))
    with record(tape):
        recorded = frameworks[1].ask(frameworks[1].build([tool(note)], model.endpoint), "Note.")
    with replay(tape):
        assert (
            frameworks[1].ask(frameworks[1].build([tool(note)], nowhere), "Note.") == recorded == "noted milk"
        )


@pytest.mark.parametrize("is_action", [True, False], ids=["action", "own tool"])
def test_like_calls_in_parallel_get_their_own_results(framework, is_action, send_mail, model, nowhere, tape):
    def ask(endpoint):
        tool = action(send_mail).as_tool(framework.framework) if is_action else framework.own_tool(send_mail)
        return framework.ask(framework.build([tool], endpoint), "Write.")

    model.play(turns(calls(*[call("send_mail", to="ana")] * 3), lambda request: say(str(request.results))))
    with record(tape):
        recorded = ask(model.endpoint)
    header, *lines = tape.read_text().splitlines(keepends=True)
    started = [line for line in lines if line.startswith('{"event": "tool"')]  # As if in the other order.
    tape.write_text(
        "".join([header, *(started.pop() if '{"event": "tool"' in line else line for line in lines)])
    )
    with replay(tape):
        assert ask(nowhere) == recorded


def test_tool_results_may_be_listed_in_any_order(model, nowhere, tape):
    results = [{"role": "tool", "tool_call_id": name, "content": name} for name in "ab"]
    model.play([say("Both.")])
    with record(tape):
        httpx.post(f"{model.base_url}/chat/completions", json={"model": "m", "messages": results})
    with replay(tape):
        reply = httpx.post(
            f"{nowhere.base_url}/chat/completions", json={"model": "m", "messages": results[::-1]}
        )
    assert "Both." in reply.text


def test_what_a_plan_hands_from_step_to_step_is_compared(send_mail, tape):
    def run(path):
        look_up = action(lambda: ["ana", "bob"], name="look_up", description="Look up.")
        mail = {"id": "b", "action": "send_mail", "arguments": {"to": {"$step": "a", "path": path}}}
        Plan.model_validate({"steps": [{"id": "a", "action": "look_up"}, mail]}).run(
            [look_up, action(send_mail)]
        )

    with record(tape):
        run("0")
    with pytest.raises(ReplayError, match=r'recorded: "ana"\n  now: +"bob"'), replay(tape):
        run("1")


def test_like_steps_of_a_plan_get_their_own_results(send_mail, tape):
    steps = [{"id": name, "action": "send_mail", "arguments": {"to": "ana"}} for name in "ab"]
    with record(tape):
        recorded = Plan.model_validate({"steps": steps}).run([action(send_mail)], max_concurrency=1)
    with replay(tape):
        replayed = Plan.model_validate({"steps": steps[::-1]}).run([action(send_mail)], max_concurrency=1)
    assert replayed["a"] == recorded["a"] != recorded["b"]


def test_a_request_that_hangs_in_an_inner_run_is_counted_when_the_outer_one_stops():
    inner = Run(parent=(outer := Run()))
    step = inner.before_request("gpt-4o", "A question of some length.")
    outer.stop("timeout", "too slow")
    outer.finish()
    assert step.usage.estimated and step.usage.tokens


def test_a_handle_that_code_printed_can_be_passed_on(model, nowhere, tape):
    @action
    def load() -> list[int]:
        """Load the rows."""
        return list(range(30_000))

    @action
    def count(rows: list[int]) -> int:
        """Count the rows."""
        return len(rows)

    def ask(endpoint):
        return SafeReactAgent(harnesses("smolagents")[1].agent([load, count], endpoint)).run("Count.").output

    def pass_on(request):
        return call("count", rows=HANDLE.findall(request.results[0])[0])

    model.play(turns(call("load"), pass_on, lambda request: say(request.results[1])))
    with record(tape):
        recorded = ask(model.endpoint)
    for handle in HANDLE.findall(tape.read_text()):
        DEFAULT.delete(handle)
    with replay(tape):
        assert ask(nowhere) == recorded == "30000"


@pytest.mark.slow
def test_a_chart_comes_back_as_the_same_chart(model, nowhere, tape):
    import pandas

    from portact_actions import SQLExecutor, data_router

    executor = SQLExecutor()
    executor.add_table("sales", pandas.DataFrame({"year": [2024, 2025], "amount": [1.5, 2.5]}))
    model.play([say("SELECT year, amount FROM sales")])
    with record(tape):
        recorded = data_router(llm(model.endpoint), executor).run("Sales by year, as a chart")
    with replay(tape):
        replayed = data_router(llm(nowhere), executor).run("Sales by year, as a chart")
    assert recorded == replayed
    assert replayed.artifacts[0].to_dict() == recorded.artifacts[0].to_dict()


@pytest.mark.slow
def test_a_run_replays_in_a_process_that_orders_sets_otherwise(tape):
    program = """
import sys
from portact import Route, RouterAgent, action, testing

tags = action(lambda: set("abcdefgh"), name="tags", description="List the tags.")
with getattr(testing, sys.argv[1])(sys.argv[2]):
    print(tags.invoke(None).text, sorted(RouterAgent([Route(tags, match="tags")]).run("tags").output))
"""
    recorded, replayed = (
        subprocess.check_output(
            [sys.executable, "-c", program, mode, tape], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for mode, seed in (("record", "1"), ("replay", "2"))
    )
    assert recorded == replayed


@pytest.mark.parametrize("library", ["urllib3", "aiohttp"])
def test_a_model_that_is_not_on_httpx_is_refused_and_not_called(library, model, tape, caplog):
    client, url = importlib.import_module(library), f"{model.base_url}/chat/completions"
    body = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}

    async def post():
        async with client.ClientSession() as session, session.post(url, json=body) as response:
            await response.read()

    def ask():
        return client.request("POST", url, json=body) if library == "urllib3" else asyncio.run(post())

    model.play([say("Hello.")])
    with record(tape):
        ask()
    assert f"goes through {library}, so it is not recorded" in caplog.text
    with pytest.raises(ReplayError, match=f"through {library} and cannot be replayed"), replay(tape):
        ask()
    assert len(model.requests) == 1


def test_only_the_block_is_recorded_and_other_threads_go_on_live(send_mail, sent, tmp_path):
    router = RouterAgent([Route(action(send_mail), match=r"(?P<to>\w+)")])

    def recorded(name):
        with record(tmp_path / name):
            time.sleep(0.01)
            return router.run(name).output

    with ThreadPoolExecutor(8) as pool:
        names = [f"user{n}" for n in range(8)]
        for name, answer in zip(names, list(pool.map(recorded, names)), strict=True):
            with replay(tmp_path / name):
                pool.submit(router.run, "live").result()
                assert router.run(name).output == answer
    assert sorted(sent) == ["live"] * 8 + names


class TestDepartures:
    @pytest.fixture
    def ask(self, frameworks, send_mail, model, nowhere, tape):
        def ask(query="Write to Ana, on 2026-01-05.", endpoint=nowhere, fallback=sorry, **limits):
            agent = frameworks[1].agent([action(send_mail)], endpoint)
            return SafeReactAgent(agent, fallback=fallback, **{"max_steps": 2, **limits}).run(query)

        model.play([call("send_mail", to="ana"), call("send_mail", to="bob")])
        with record(tape):
            ask(endpoint=model.endpoint)
        return ask

    def test_the_first_difference_is_shown_and_no_fallback_starts(self, framework, model, nowhere, tape):
        model.play([say("Hello.")])
        with record(tape):
            SafeReactAgent(framework.build([], model.endpoint)).run("Greet Ana.")
        fell_back = []
        shown = r'(?s)at body\.messages\[\d\]\.content.*recorded: .*Greet Ana\."\n  now: .*Greet Bob\."'
        with pytest.raises(ReplayError, match=shown), replay(tape):
            SafeReactAgent(framework.build([], nowhere), fallback=fell_back.append).run("Greet Bob.")
        assert not fell_back

    def test_text_that_may_differ_is_ignored(self, ask, tape):
        with replay(tape, ignore=r"\d{4}-\d\d-\d\d"):
            assert ask("Write to Ana, on 2027-03-09.").stop_reason == "max_steps"

    def test_a_run_that_goes_further(self, ask, tape):
        with (
            pytest.raises(ReplayError, match="came to a model request where the recording has the end"),
            replay(tape),
        ):
            ask(max_steps=3)

    def test_a_run_that_ends_sooner(self, ask, tape):
        with (
            pytest.raises(ReplayError, match="came to the end of a run where the recording has a model"),
            replay(tape),
        ):
            ask(max_steps=1)

    def test_another_answer(self, ask, tape):
        with pytest.raises(ReplayError, match=r'result\.output\n  recorded: "Sorry."'), replay(tape):
            ask(fallback=lambda query: "No.")

    def test_a_block_that_does_nothing(self, ask, tape):
        with pytest.raises(ReplayError, match="the recording goes on with a model request"), replay(tape):
            pass


def test_the_fixture_makes_a_recording_a_regression_test(replay_run, frameworks, send_mail, sent, tape):
    history = [{"role": "user", "content": "I am Ana."}, {"role": "assistant", "content": "Hello."}]
    with ScriptedModel(turns(call("send_mail", to="ana"), say("Sent."))) as model, record(tape):
        guard = SafeReactAgent(frameworks[2].agent([action(send_mail)], model.endpoint))
        *_, finished = guard.stream("Write to me.", history=history)
    assert replay_run(tape, guard) == finished.result
    assert sent == ["ana"]
    with pytest.raises(ReplayError, match=r"at body\.tool"):
        replay_run(tape, SafeReactAgent(frameworks[2].agent([], model.endpoint)))
