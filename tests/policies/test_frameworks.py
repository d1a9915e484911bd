"""Each framework's own context, pause and side channel, with no guard around the agent."""

import asyncio
import json
import sqlite3
from dataclasses import dataclass
from datetime import date

import pandas as pd
import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved
from pydantic_ai.capabilities import HandleDeferredToolCalls

from portact import ActionContext, ActionOutput, SafeReactAgent, action
from portact.testing import Reply, call, calls, say
from portact_adapters.langchain.harness import LangChainHarness, LangGraphHarness
from portact_adapters.pydantic_ai.harness import PydanticAIHarness
from portact_adapters.smolagents.harness import CodeHarness, ToolCallingHarness

TOOL_CALLING, CODE = ToolCallingHarness(), CodeHarness()
LANGCHAIN, LANGGRAPH, PYDANTIC_AI = LangChainHarness(), LangGraphHarness(), PydanticAIHarness()
THREAD = {"configurable": {"thread_id": "only"}}
QUESTION = {"messages": [("user", "Go.")]}


@dataclass
class Caller:
    name: str


@action
def whoami(context: ActionContext[Caller]) -> str:
    return f"{context.deps.name} {context.call_id}"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @action(requires_approval=True)
    def pay(to: str, on: date = date(2031, 5, 6)) -> str:
        paid.append(to)
        return f"paid {to}"

    return pay


@pytest.fixture
def run(mode):
    if mode == "sync":
        return lambda graph, given: graph.invoke(given, THREAD)
    return lambda graph, given: asyncio.run(graph.ainvoke(given, THREAD))


def code(text):
    return Reply(text=f"<code>\n{text}\n</code>", verbatim=True)


def tool_graph(*actions):
    """A graph of one's own, whose one node runs all the calls of a turn."""
    node = ToolNode([each.as_langchain_tool() for each in actions])
    return StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(InMemorySaver())


def turn(*asked):
    made = [{"name": name, "args": {"to": to}, "id": to} for name, to in asked]
    return {"messages": [AIMessage("", tool_calls=made)]}


@pytest.mark.parametrize("harness", [LANGCHAIN, LANGGRAPH, PYDANTIC_AI], ids=str)
def test_context_is_the_frameworks_own(harness, model):
    model.play([Reply(calls=(("whoami", {}),), call_id="call42"), say("done")])
    agent = harness.agent([whoami], model.endpoint)
    if harness is PYDANTIC_AI:
        agent.run_sync("Go.", deps=Caller("ann"))
    else:
        agent.invoke(QUESTION, context=Caller("ann"))
    assert model.requests[-1].results == ["ann call42"]


@pytest.mark.parametrize("harness", [TOOL_CALLING, CODE], ids=str)
def test_smolagents_takes_deps_with_the_tool(harness, model):
    model.play([call("whoami"), say("done")])
    harness.build([whoami.as_smolagent_tool(deps=Caller("ann"))], model.endpoint).run("Go.")
    assert model.requests[-1].results[0].startswith("ann ")


@pytest.mark.parametrize(
    ("answer", "done", "told"),
    [
        (True, ["ann"], "paid ann"),
        (False, [], "refused"),
        ({"approved": False, "reason": "Too much."}, [], "Too much."),
        ({"approved": True, "arguments": {"to": "bob"}}, ["bob"], "paid bob"),
    ],
)
def test_langgraph_interrupt(model, pay, paid, answer, done, told):
    model.play([call("pay", to="ann"), say("done")])
    agent = LANGCHAIN.agent([pay], model.endpoint, checkpointer=InMemorySaver())
    (asked,) = agent.invoke(QUESTION, THREAD)["__interrupt__"]
    assert (asked.value["arguments"], paid) == ({"to": "ann", "on": "2031-05-06"}, [])
    agent.invoke(Command(resume=answer), THREAD)
    assert paid == done and told in model.requests[-1].results[0]


def test_langgraph_agent_asks_about_each_call_of_a_turn(model, pay, paid):
    model.play([calls(call("pay", to="ann"), call("pay", to="bob")), say("done")])
    agent = LANGCHAIN.agent([pay], model.endpoint, checkpointer=InMemorySaver())
    asked = agent.invoke(QUESTION, THREAD)["__interrupt__"]
    agent.invoke(Command(resume={a.id: a.value["arguments"]["to"] == "bob" for a in asked}), THREAD)
    assert len(asked) == 2 and paid == ["bob"]


def test_pause_passes_through_every_other_policy(run, pay, paid):
    async def own(call, proceed):
        return await proceed()

    graph = tool_graph(pay.with_options(policies=[own], timeout=30, idempotency_key="to", rate_limit="1/day"))
    assert "__interrupt__" in run(graph, turn(("pay", "ann")))
    assert run(graph, Command(resume=True))["messages"][-1].content == "paid ann"


def test_in_a_shared_node_an_answer_reaches_only_the_call_that_was_shown(run, pay, paid):
    graph = tool_graph(pay)
    (asked,) = run(graph, turn(("pay", "ann"), ("pay", "bob")))["__interrupt__"]
    last = run(graph, Command(resume=True))["messages"][-1]
    assert paid == [asked.value["arguments"]["to"]] == ["ann"] and "on its own" in last.content


@pytest.mark.parametrize("read_only", [False, True])
def test_shared_node_pauses_only_if_no_side_effect_would_run_again(run, pay, paid, read_only):
    other = pay.with_options(name="other", requires_approval=False, read_only=read_only)
    state = run(tool_graph(pay, other), turn(("other", "bob"), ("pay", "ann")))
    assert ("__interrupt__" in state) == read_only
    assert paid == ["bob"] or (read_only and not paid)  # An async node pauses without waiting for the rest.


def test_guard_lets_a_shared_node_pause_and_repeats_nothing(pay, paid):
    guard = SafeReactAgent(tool_graph(pay, pay.with_options(name="other", requires_approval=False)))
    paused = guard.run("Go.", input=turn(("other", "bob"), ("pay", "ann")), config=THREAD)
    assert guard.resume(paused, True).output == "paid ann" and paid == ["bob", "ann"]


@pytest.mark.parametrize(
    ("answer", "done"), [(True, ["ann"]), (False, []), (ToolApproved(override_args={"to": "bob"}), ["bob"])]
)
def test_pydantic_ai_deferred_call(model, pay, paid, answer, done):
    model.play([call("pay", to="ann"), say("done")])
    agent = PYDANTIC_AI.agent([pay], model.endpoint)
    first = agent.run_sync("Go.", output_type=[str, DeferredToolRequests])
    (asked,) = first.output.approvals
    assert first.output.metadata[asked.tool_call_id]["arguments"]["on"] == "2031-05-06" and not paid
    answers = DeferredToolResults(approvals={asked.tool_call_id: answer})
    assert (
        agent.run_sync(message_history=first.all_messages(), deferred_tool_results=answers).output == "done"
    )
    assert paid == done


def test_pydantic_ai_handler_is_a_way_to_ask(model, pay, paid):
    model.play([call("pay", to="ann"), say("done")])
    handler = HandleDeferredToolCalls(lambda ctx, asked: asked.build_results(approve_all=True))
    PYDANTIC_AI.agent([pay], model.endpoint, capabilities=[handler]).run_sync("Go.")
    assert paid == ["ann"]


@pytest.mark.parametrize("harness", [LANGCHAIN, PYDANTIC_AI], ids=str)
def test_pause_is_no_reason_to_fall_back(harness, model, pay, paid):
    model.play([call("pay", to="ann"), say("done")])
    built, asked = harness.pause_options()
    guard = SafeReactAgent(harness.agent([pay], model.endpoint, **built), fallback=lambda _: pay("ann"))
    assert (guard.run("Go.", **asked).status, paid) == ("paused", [])


@pytest.mark.parametrize("harness", [LANGCHAIN, PYDANTIC_AI], ids=str)
def test_fallback_does_not_get_round_a_refusal_in_the_frameworks_pause(harness, model, pay, paid):
    model.play([call("pay", to="ann"), Reply(status=401, text="Incorrect API key.")])
    built, asked = harness.pause_options()
    lenient = pay.with_options(approver=lambda request: True)
    agent = harness.agent([pay], model.endpoint, **built)
    guard = SafeReactAgent(agent, fallback=lambda _: lenient.invoke({"to": "ann"}).text)
    result = guard.resume(guard.run("Go.", **asked), False)
    assert (result.status, paid) == ("fallback", [])


@pytest.mark.parametrize("is_guarded", [False, True])
def test_code_cannot_reach_past_the_approval(model, pay, paid, is_guarded):
    ways = "pay.action.execute('a')", "pay.__portact__[0].execute('b')", "pay.forward('c')"
    model.play([*map(code, ways), say("done")])
    agent = CODE.agent([pay], model.endpoint)
    (SafeReactAgent(agent) if is_guarded else agent).run("Go.")
    assert len(model.requests) == 4 and not paid


def test_code_holds_real_rows_and_prints_a_preview(model):
    rows = [{"text": "x" * 300} for _ in range(50_000)]  # More than a model may send as arguments.

    @action
    def fetch() -> list[dict[str, str]]:
        return rows

    @action
    def count(rows: list[dict[str, str]]) -> int:
        return len(rows)

    model.play([code("rows = fetch()"), code("final_answer([count(rows), rows[-1], len(rows)])")])
    assert CODE.agent([fetch, count], model.endpoint).run("Go.") == [50_000, rows[-1], 50_000]
    assert len(model.requests[1].results[0]) + model.requests[1].text.count("x" * 300) * 300 < 2000


ARTIFACTS = [
    (b"\x89PNG\xff", b"\x89PNG\xff"),
    (pd.DataFrame({"n": [1.0, None]}), [{"n": 1.0}, {"n": None}]),
    ({"on": date(2031, 5, 6), "by": Caller("ann")}, {"on": "2031-05-06", "by": {"name": "ann"}}),
    ({"n": 2**70}, None),
    ("odd \ud800", None),
    (sqlite3.connect(":memory:"), None),
]


@action
def draw(index: int) -> ActionOutput:
    return ActionOutput("draw", ARTIFACTS[index][0], artifact=True)


def draw_all(model):
    model.play([calls(*(call("draw", index=index) for index in range(len(ARTIFACTS)))), say("done")])


def test_artifacts_survive_a_langgraph_checkpoint(model):
    draw_all(model)
    with SqliteSaver.from_conn_string(":memory:") as saver:
        agent = LANGCHAIN.agent([draw], model.endpoint, checkpointer=saver)
        agent.invoke(QUESTION, THREAD)
        saved = LANGCHAIN.artifacts(agent.get_state(THREAD).values)
    assert len(saved) == len(ARTIFACTS) and saved[:3] == [data for _, data in ARTIFACTS[:3]]


def test_artifacts_survive_a_saved_pydantic_ai_history(model):
    draw_all(model)
    result = PYDANTIC_AI.agent([draw], model.endpoint).run_sync("Go.")
    assert PYDANTIC_AI.artifacts(result)[:3] == [data for _, data in ARTIFACTS[:3]]
    assert len(json.loads(result.all_messages_json())) == 4


@pytest.mark.parametrize(
    ("decision", "payees", "read"),
    [
        ({"type": "approve"}, ["ann"], "paid ann"),
        ({"type": "edit", "edited_action": {"name": "pay", "args": {"to": "bob"}}}, ["bob"], "paid bob"),
        ({"type": "reject", "message": "Too late."}, [], "Too late."),
    ],
)
def test_a_graph_takes_the_decisions_of_langchains_own_middleware(pay, paid, decision, payees, read):
    graph = tool_graph(pay)
    graph.invoke(turn(("pay", "ann")), THREAD)
    state = graph.invoke(Command(resume={"decisions": [decision]}), THREAD)
    assert paid == payees and read in state["messages"][-1].content
