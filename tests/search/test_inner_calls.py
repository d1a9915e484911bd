"""Calls through `call_tool` in the cases that need no more than one framework."""

import asyncio
import json
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from mcp import Client
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset

from portact import PlanAndExecuteAgent, ProgressReport, ReActAgent, SafeReactAgent, Toolkit, action
from portact.testing import ScriptedModel, call, calls, harnesses, record, say
from tests.conversations.shop import JsonStore, Shop, in_turns, llm_for, own_agent
from tests.mcp.servers import answering
from tests.observing.test_tracing import Traces
from tests.search.checks import jam, listed, through, wipe

_, LANGGRAPH, PYDANTIC_AI = harnesses("langchain", "pydantic_ai")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def small(shop):
    return Toolkit([*shop.actions, wipe]).searchable()


def test_there_is_one_span_and_it_is_the_inner_actions(model, small):
    model.play([through("email", text="Hi"), say("Done.")])
    traces = Traces()
    with traces.on():
        SafeReactAgent(PYDANTIC_AI.agent(small, model.endpoint)).run("Go.")
    spans = [span.name for span in traces.exporter.get_finished_spans()]
    assert [name for name in spans if name.startswith("execute_tool")] == ["execute_tool email"]


def test_a_fallback_that_searches_repeats_no_direct_call(model, shop, small):
    model.play([call("email", text="Hi"), through("email", text="Hi"), say("Done.")])
    guard = SafeReactAgent(own_agent(shop.actions, model), 1, fallback=own_agent(small, model))
    result = guard.run("Go.")
    assert (result.output, shop.effects) == ("Done.", [("email", "Hi")])
    assert [(each.name, each.is_repeat) for each in result.tool_calls] == [("email", False), ("email", True)]


def test_a_progress_report_names_the_inner_action(model, small):
    model.play([call("search_tools", query="mail"), through("email", text="Hi")])
    output = SafeReactAgent(own_agent(small, model), 2, fallback=ProgressReport()).run("Go.").output
    assert "- email (text: Hi)" in output and "_tool" not in output


def test_a_request_that_is_sent_again_keeps_its_calls(model, shop, small):
    model.play(in_turns(through("email", text="Hi")))
    guard = SafeReactAgent(own_agent(small, model), store=JsonStore())
    first, second = (guard.run("Go.", request_id="r1") for _ in range(2))
    assert (second.messages, listed(second), shop.effects) == (
        first.messages,
        listed(first),
        [("email", "Hi")],
    )


def test_a_renamed_call_tool_that_the_guard_cannot_find_is_limited_all_the_same(model, shop, small):
    model.play([call("shop_call_tool", name="email", arguments={"text": text}) for text in "ab"])
    toolsets = [FunctionToolset(small.as_pydantic_ai_tools()).prefixed("shop")]
    guard = SafeReactAgent(PYDANTIC_AI.build([], model.endpoint), max_calls_per_tool={"email": 1})
    result = guard.run("Go.", toolsets=toolsets)
    assert (result.stop_reason, shop.effects) == ("max_tool_calls", [("email", "a")])
    assert listed(result) == [("email", "ok"), ("email", "failed")]
    assert result.messages[1]["tool_calls"][0]["function"]["name"] == "shop_call_tool"


def test_a_plan_is_checked_against_the_limits_of_its_inner_actions(model, shop, small):
    asked = [{"name": "email", "arguments": {"text": text}} for text in "ab"]
    steps = [{"id": f"s{n}", "action": "call_tool", "arguments": each} for n, each in enumerate(asked)]
    for most, effects in (1, 0), (2, 2):
        model.play([say(json.dumps({"steps": steps})), say("Done.")])
        result = PlanAndExecuteAgent(llm_for(model), small, max_calls_per_tool={"email": most}).run("Go.")
        assert (listed(result), len(shop.effects)) == ([("email", "ok")] * effects, effects)


def test_a_users_own_call_tool_is_an_ordinary_action(model, shop):
    @action
    def call_tool(name: str, arguments: str) -> str:
        return "mine"

    model.play([through("email", text="Hi"), say("Done.")])
    assert listed(own_agent([call_tool, shop.email], model).run("Go.")) == [("call_tool", "ok")]


def test_reads_of_one_turn_run_side_by_side(model, shop):
    both = threading.Barrier(2, timeout=30)

    @action(read_only=True)
    def meet(number: int) -> int:
        return both.wait()

    model.play([calls(through("meet", number=1), through("meet", number=2)), say("Done.")])
    result = own_agent(Toolkit([meet, shop.email]).searchable(), model).run("Go.")
    assert listed(result) == [("meet", "ok")] * 2


def test_a_node_that_starts_again_knows_which_inner_call_pauses(model, shop, small):
    model.play([calls(through("look_up", order=7), through("refund", order=7)), say("Done.")])
    graph = LANGGRAPH.agent(small, model.endpoint, checkpointer=InMemorySaver(), version="v1")
    guard = SafeReactAgent(graph)
    assert (guard.resume(guard.run("Go."), True).output, shop.effects) == ("Done.", [("refund", 7)])


def test_without_a_guard_an_approval_holds_only_for_the_inner_call_that_was_shown(model, shop, small):
    model.play([through("refund", order=7), say("Done.")])
    agent: Agent = PYDANTIC_AI.agent(small, model.endpoint, output_type=[str, DeferredToolRequests])
    paused = agent.run_sync("Go.")
    (shown,) = paused.output.metadata.values()
    assert (shown["action"], shown["arguments"]["order"], shop.effects) == ("refund", 7, [])
    results = paused.output.build_results(approve_all=True)
    agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)
    assert shop.tickets == [shown["arguments"]["ticket"]]


def test_a_secret_argument_is_masked_in_a_recording(model, tmp_path):
    @action
    def log_in(password: str) -> str:
        return "in"

    model.play([through("log_in", password="open-sesame-7"), say("Done.")])
    with record(tmp_path / "run.jsonl"):
        own_agent(Toolkit([log_in]).searchable(), model).run("Go.")
    assert "open-sesame-7" not in (tmp_path / "run.jsonl").read_text()


@pytest.mark.parametrize("deps", ["admin", "guest"])
def test_text_prompts_list_only_what_the_caller_may_use(model, deps):
    for agent, replies in [
        (ReActAgent(llm_for(model), [wipe, jam], protocol="text"), [say("Final Answer: Done.")]),
        (PlanAndExecuteAgent(llm_for(model), [wipe, jam]), [say('{"steps": []}'), say("Done.")]),
    ]:
        model.play(replies)
        assert agent.run("Go.", deps=deps).status == "answered"
        assert ("wipe" in json.dumps(model.requests[0].body)) == (deps == "admin")


def test_a_users_own_prepare_still_runs(model):
    def prepare(ctx, definition):
        return None

    model.play([say("Done.")])
    PYDANTIC_AI.build([wipe.as_pydantic_ai_tool(prepare=prepare)], model.endpoint).run_sync(
        "Go.", deps="admin"
    )
    assert model.requests[0].tools == {}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_mcp(shop, mode):
    server = Toolkit([*shop.actions, wipe]).searchable([wipe]).as_mcp_server(deps="guest")
    questions = []

    async def session():
        async with Client(server, mode=mode, elicitation_callback=answering("accept", questions)) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["search_tools", "call_tool"]
            found = await client.call_tool("search_tools", {"query": "refund or wipe"})
            assert [each["name"] for each in json.loads(found.content[0].text)] == ["refund"]
            sent = [("email", {"text": "Hi"}), ("refund", '{"order": 7}'), ("wipe", "{}"), ("email", "{}")]
            return [await client.call_tool("call_tool", {"name": n, "arguments": a}) for n, a in sent]

    assert [each.is_error for each in asyncio.run(session())] == [False, False, True, True]
    assert shop.effects == [("email", "Hi"), ("refund", 7)]
    assert len(questions) == 1 and questions[0].startswith('Run refund with {"order":7')


def test_a_client_that_validates_may_send_an_object_too(shop, small):
    with Toolkit.from_mcp(small.as_mcp_server()) as tools:
        assert tools.invoke("call_tool", {"name": "email", "arguments": {"text": "Hi"}}).ok
    assert shop.effects == [("email", "Hi")]


def test_an_mcp_servers_tools_can_be_searched_and_called(shop):
    with Toolkit.from_mcp(Toolkit(shop.actions).as_mcp_server()) as tools:
        small = tools.searchable()
        assert small.invoke("search_tools", {"query": "mail"}).output_value[0]["name"] == "email"
        assert small.invoke("call_tool", {"name": "email", "arguments": {"text": "Hi"}}).ok
    assert shop.effects == [("email", "Hi")]
