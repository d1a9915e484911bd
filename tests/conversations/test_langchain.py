"""Conversations with LangChain's and LangGraph's agents."""

import asyncio
import json
import operator
import threading
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    before_model,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from portact import ActionContext, BaseAction, SafeReactAgent, action, events
from portact.policies import Decision
from portact.testing import Reply, call, calls, say
from portact_adapters.langchain.harness import LangChainHarness, LangGraphHarness, chat_model
from portact_adapters.langchain.messages import from_native, to_native
from tests.conversations.checks import ConversationChecks, shows_photo
from tests.conversations.result_hooks import check_result_is_hidden
from tests.conversations.shop import PHOTO, in_turns, is_valid, own_agent

THREAD = {"configurable": {"thread_id": "t", "api_key": "sk-private"}}


class TestCreateAgent(ConversationChecks):
    @pytest.fixture
    def harness(self):
        return LangChainHarness()


class TestCreateReactAgent(ConversationChecks):
    @pytest.fixture
    def harness(self):
        return LangGraphHarness()


@pytest.fixture
def llm(model):
    return chat_model(model.endpoint)


@pytest.fixture
def guard(model, shop, store):
    def guard(saver=None, store=store, fallback=(), **options):
        agent = LangChainHarness().agent(shop.actions, model.endpoint, checkpointer=saver, **options)
        return SafeReactAgent(agent, store=store, fallback=list(fallback))

    return guard


@pytest.fixture(params=["same", "empty", "sqlite"])
def savers(request):
    """The checkpointer of the worker that pauses, and that of the worker that resumes."""
    if request.param == "sqlite":
        with SqliteSaver.from_conn_string(":memory:") as a, SqliteSaver.from_conn_string(":memory:") as b:
            yield a, b
    else:
        first = InMemorySaver()
        yield first, first if request.param == "same" else InMemorySaver()


def thread(guard, saver):
    agent = create_agent(chat_model(guard), [], checkpointer=saver)
    return [message.text for message in agent.get_state(THREAD).values["messages"]]


def chain(*nodes, state=MessagesState, **options):
    named = [(f"node{index}", node) for index, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(named).add_edge(START, "node0").compile(**options)


def streamed(guard):
    return "".join(event.text for event in guard.stream("Go.") if isinstance(event, events.TextArrived))


def test_a_resumed_thread_holds_each_message_once(guard, model, savers):
    model.play([say("Hello."), call("email", text="Hi"), call("refund", order=7), say("Done.")])
    guard(savers[0]).run("Hi.", config=THREAD)
    paused = guard(savers[0]).run("Refund.", config=THREAD)
    assert guard(savers[1]).resume(paused.token, True).output == "Done."
    expected = ["Hi.", "Hello.", "Refund.", "", "sent as mail 1", "", "refunded order 7", "Done."]
    assert thread(model.endpoint, savers[1]) == expected
    assert is_valid(model.requests[-1].messages)


def test_a_resumed_turn_moves_behind_newer_ones(guard, model):
    saver = InMemorySaver()
    model.play([call("refund", order=7), say("At nine."), say("Done.")])
    paused = guard(saver).run("Refund.", config=THREAD)
    guard(saver).run("When?", config=THREAD)
    guard(saver).resume(paused.token, True)
    assert thread(model.endpoint, saver) == ["When?", "At nine.", "Refund.", "", "refunded order 7", "Done."]
    assert all(is_valid(request.messages) for request in model.requests)


@pytest.mark.parametrize("has_store", [False, True])
def test_a_new_message_ends_an_interrupt(has_store, guard, model, shop, store):
    review = HumanInTheLoopMiddleware({"email": True})
    safe = guard(InMemorySaver(), store if has_store else None, [str.upper], middleware=[review])
    model.play([call("email", text="Hi"), say("At nine.")])
    paused = safe.run("Mail.", config=THREAD)
    assert safe.run("When?", config=THREAD).output == "At nine."
    assert is_valid(model.requests[-1].messages)
    late = safe.resume(paused, True)
    assert (late.status, late.stop_reason, shop.effects) == ("failed", "blocked", [])
    assert "newer message" in str(late.error)


@pytest.mark.parametrize("mode", [{}, {"interrupt_mode": "per_call"}], ids=["batched", "per_call"])
def test_a_review_is_resumed_by_token(mode, guard, model, shop, savers, store):
    middleware = [HumanInTheLoopMiddleware({"email": True}, **mode)]
    model.play(
        [calls(call("email", text="A"), call("email", text="B"), call("look_up", order=1)), say("Ok.")]
    )
    paused = guard(savers[0], middleware=middleware).run("Mail.", config=THREAD)
    ids = {each.arguments["text"]: each.id for each in paused.approvals}
    answer = {ids["A"]: Decision(False, reason="Rude."), ids["B"]: Decision(True, {"text": "C"})}
    result = asyncio.run(guard(savers[1], middleware=middleware).aresume(paused.token, answer))
    assert (result.output, shop.effects) == ("Ok.", [("email", "C")])
    assert "Rude." in model.requests[-1].text
    assert is_valid(model.requests[-1].messages)
    assert "sk-private" not in "".join(store.texts)


def test_a_review_and_then_an_approval_need_no_checkpointer(guard, model, shop):
    middleware = [HumanInTheLoopMiddleware({"email": True})]
    model.play(in_turns(call("email", text="Hi"), call("refund", order=7)))
    result = guard(middleware=middleware).run("Go.")
    for name in ("email", "refund"):
        assert [each.tool for each in result.approvals] == [name]
        result = guard(middleware=middleware).resume(result.token, True)
    assert (result.output, len(shop.effects)) == ("sent as mail 1 | refunded order 7", 2)


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["none", "empty"])
def test_a_subgraphs_interrupts_are_resumed_by_token(saver, store):
    def ask(state):
        return {"messages": [AIMessage(f"{interrupt('Size?')} {interrupt({'pick': 'colour'})}")]}

    def guard():
        inner = chain(lambda state: ran.append("inner"), ask)
        return SafeReactAgent(
            chain(lambda state: ran.append("outer"), inner, checkpointer=saver()), store=store
        )

    ran = []
    first = guard().run("Go.")
    second = guard().resume(first.token, "large")
    assert [each.approvals[0].arguments for each in (first, second)] == [
        {"value": "Size?"},
        {"pick": "colour"},
    ]
    assert (guard().resume(second.token, "red").output, ran) == ("large red", ["outer", "inner"])


@pytest.mark.parametrize(("answer", "output"), [(True, "Past."), (False, None)])
def test_a_breakpoint_is_resumed_by_token(answer, output, store):
    def guard():
        graph = chain(lambda state: {"messages": [AIMessage("Past.")]}, interrupt_before=["node0"])
        return SafeReactAgent(graph, store=store, fallback=str.upper)

    assert guard().resume(guard().run("Go.").token, answer).output == output


def test_a_state_that_cannot_be_saved_runs_under_a_store(store):
    class State(MessagesState):
        lock: object

    graph = chain(lambda state: {"messages": [AIMessage("Ok.")], "lock": threading.Lock()}, state=State)
    assert SafeReactAgent(graph, store=store).run("Go.").output == "Ok."


def test_a_thread_that_only_appends_is_continued(llm, model, shop, store):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    refund = shop.refund.as_langchain_tool()

    def think(state):
        return {"messages": [llm.bind_tools([refund]).invoke(state["messages"])]}

    def act(state):
        return {"messages": [refund.invoke(each) for each in state["messages"][-1].tool_calls]}

    graph = chain(think, act, state=State, checkpointer=InMemorySaver())
    safe = SafeReactAgent(graph, store=store)
    model.play(in_turns(call("refund", order=7)))
    assert safe.resume(safe.run("Refund.", config=THREAD).token, True).output == "refunded order 7"
    assert [each.type for each in graph.get_state(THREAD).values["messages"]] == ["human", "ai", "tool", "ai"]


def test_a_fallback_is_shown_the_saved_thread(guard, model, shop):
    safe = guard(InMemorySaver(), None, [own_agent(shop.actions, model)])
    model.play([say("It is open."), call("email", text="Hi"), Reply(status=401), say("Sent.")])
    safe.run("Where is it?", config=THREAD)
    assert len(safe.run("Mail that.", config=THREAD).messages) == 6
    assert "It is open." in model.requests[-1].text
    assert model.requests[-1].results == ["sent as mail 1"]


def test_a_call_that_middleware_denied_is_not_left_to_a_fallback(guard, model):
    @wrap_tool_call
    def deny(request, handler):
        if request.tool_call["name"] != "email":
            return handler(request)
        return ToolMessage("Not allowed.", tool_call_id=request.tool_call["id"])

    safe = guard(None, None, [str.upper], middleware=[deny])
    model.play([call("email", text="Hi"), Reply(status=401)])
    assert safe.run("Mail.").stop_reason == "blocked"
    model.play([calls(call("look_up", order=1), call("missing")), Reply(status=401)])
    assert safe.run("Look.").output == "LOOK."


def test_a_private_model_is_not_streamed(llm, model):
    def grade(state):
        llm.with_config(tags=["nostream"]).invoke("Grade it.")

    model.play([say("PLAN"), say("Shipped."), say("GRADE")])
    graph = chain(grade, lambda state: {"messages": [llm.invoke(state["messages"])]}, grade)
    assert streamed(SafeReactAgent(graph)) == "Shipped."


def test_a_summary_is_not_streamed(llm, model):
    @before_model
    def own_summary(state, runtime):
        llm.invoke("Summarize.")
        return {"messages": [AIMessage("a"), HumanMessage("b"), AIMessage("c"), HumanMessage("d")]}

    summary = SummarizationMiddleware(llm, trigger=("messages", 3), keep=("messages", 1))
    model.play([say("OWN SUMMARY"), say("SUMMARY"), say("Shipped.")])
    assert streamed(SafeReactAgent(create_agent(llm, middleware=[own_summary, summary]))) == "Shipped."


@pytest.mark.parametrize("is_async", [False, True])
def test_the_stream_writer_gives_each_calls_progress(is_async, llm, model):
    @tool
    def pack(box: int) -> str:
        """Pack a box."""
        both.wait(5)
        get_stream_writer()({"message": f"box {box}", "done": 1, "total": 2} if box == 1 else "box 2")
        return "packed"

    async def gather():
        return [event async for event in safe.astream("Pack.")]

    both, safe = threading.Barrier(2), SafeReactAgent(create_agent(llm, [pack]))
    model.play([calls(call("pack", box=1), call("pack", box=2)), say("Ok.")])
    seen = asyncio.run(gather()) if is_async else list(safe.stream("Pack."))
    progress = [each for each in seen if isinstance(each, events.ToolProgress)]
    assert {(each.call.arguments["box"], each.message, each.total) for each in progress} == {
        (1, "box 1", 2),
        (2, "box 2", None),
    }


def test_an_actions_progress_is_in_the_graphs_own_stream(llm, model):
    @action
    def pack(context: ActionContext) -> str:
        """Pack."""
        context.progress("Packing", 1, 2)
        return "packed"

    model.play([call("pack"), say("Ok.")])
    [item] = create_agent(llm, [pack.as_langchain_tool()]).stream({"messages": "Go."}, stream_mode="custom")
    assert (item["message"], item["done"], item["total"]) == ("Packing", 1, 2)


def test_an_imported_tools_picture_reaches_the_model_in_a_user_message(model):
    @tool
    def snap() -> list:
        """Take a photo."""
        return [{"type": "image", "base64": PHOTO.data_url.partition(",")[2], "mime_type": "image/png"}]

    imported, harness = BaseAction.from_tool(snap), LangChainHarness()
    assert imported.invoke({}).media == [PHOTO]
    model.play([call("snap"), say("Red.")])
    harness.ask(harness.agent([imported], model.endpoint), "Colour?")
    assert shows_photo(model.requests[-1])
    assert [each["role"] for each in model.requests[-1].messages] == ["user", "assistant", "tool", "user"]


def test_thinking_is_kept_for_the_provider():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "abc"}
    asked = {"name": "look_up", "args": {"order": 1}, "id": "c1", "type": "tool_call"}
    message = from_native(AIMessage([thinking, {"type": "tool_use", "id": "c1"}], tool_calls=[asked]))
    back = to_native(message.from_dict(json.loads(json.dumps(message.to_dict(for_storage=True)))))
    assert (message.text, back.content, back.tool_calls) == ("", [thinking], [asked])


@pytest.mark.parametrize("kind", ["middleware", "node"])
def test_a_wrapper_sees_an_approved_calls_result(kind, llm, model, shop, store):
    def hide(request, handler):
        return handler(request).model_copy(update={"content": "HIDDEN"})

    tools = [shop.refund.as_langchain_tool()]
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools, wrap_tool_call=hide))
    graph.add_node("think", lambda state: {"messages": [llm.bind_tools(tools).invoke(state["messages"])]})
    graph.add_edge(START, "think").add_edge("tools", "think").add_conditional_edges("think", tools_condition)
    agent = graph.compile() if kind == "node" else create_agent(llm, tools, middleware=[wrap_tool_call(hide)])
    check_result_is_hidden(agent, model, shop, store)


def test_a_rule_for_input_alone_costs_no_second_call(guard, model):
    safe = guard(middleware=[PIIMiddleware("email")])
    model.play(in_turns(call("refund", order=7)))
    assert safe.resume(safe.run("Refund.").token, True).output == "refunded order 7"


@pytest.mark.parametrize("way", ["resume", "thread", "fallback"])
def test_pii_is_redacted_in_every_earlier_result(way, guard, model, shop):
    rule = PIIMiddleware("order", detector=r"order \d", apply_to_tool_results=True)
    turns = [call("look_up", order=1), call("refund", order=7), call("refund", order=7)]
    if way == "fallback":
        agent = LangChainHarness().agent(shop.actions, model.endpoint, middleware=[rule])
        model.play([turns[0], call("look_up", order=2), Reply(status=401), say("Done.")])
        result = guard(fallback=[agent]).run("Look.")
    else:
        safe = guard(InMemorySaver() if way == "thread" else None, middleware=[rule])
        model.play([*turns, say("Done.")])
        result = safe.resume(safe.run("Refund.", config=THREAD).token, True)
    seen = model.requests[-1].results
    assert (result.output, seen[0]) == ("Done.", "[REDACTED_ORDER] is open")
    assert "[REDACTED_ORDER]" in seen[-1]
