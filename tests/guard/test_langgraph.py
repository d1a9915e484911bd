"""Custom graphs, middleware and structured answers."""

import gc
import operator
import sqlite3
import time
import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, tool
from langchain_openai.middleware import OpenAIModerationMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command
from openai.types.moderation import Categories, CategoryScores, Moderation
from pydantic import BaseModel

from portact import ActionError, DefinitionError, SafeReactAgent, action
from portact.run.run import active_run
from portact.testing import Reply, call, say, turns
from portact_adapters.langchain.harness import chat_model

DENIED = Reply(status=401, text="Incorrect API key.")


@tool
def look(page: int) -> str:
    """Read a page."""
    return "words"


def paging(request):
    return call("look", page=len(request.results))


@pytest.fixture
def llm(model):
    return chat_model(model.endpoint)


def chain(*nodes, state=MessagesState):
    named = [(f"node{index}", node) for index, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(named).add_edge(START, "node0").compile()


def test_a_hand_built_graph_with_sync_nodes_is_bounded(llm, model, guarded, ask):
    graph = StateGraph(MessagesState)
    graph.add_node("think", lambda state: {"messages": llm.bind_tools([look]).invoke(state["messages"])})
    graph.add_node("tools", ToolNode([look])).add_edge(START, "think").add_edge("tools", "think")
    guard = guarded(graph.add_conditional_edges("think", tools_condition).compile(), max_steps=3)
    model.play(turns(paging, say("done")))
    assert ask(guard).output == "done"
    model.play(paging)
    assert (ask(guard).stop_reason, len(model.requests)) == ("max_steps", 3)


def test_a_sync_nodes_client_does_not_retry_after_a_stop(llm, model, guarded):
    def think(state):
        runs.append(active_run())
        return {"messages": llm.invoke(state["messages"])}

    def busy(request):
        runs[0].stop("timeout", "no answer in time")
        return Reply(status=503, text="Busy.", headers={"retry-after-ms": "1"})

    runs = []
    model.play(busy)
    assert guarded(chain(think)).run("Go.").stop_reason == "timeout"
    time.sleep(0.1)
    assert len(model.requests) == 1


def test_the_agents_of_subgraphs_share_one_budget(llm, model, guarded):
    model.play([paging, say("draft"), paging, say("final")])
    graph = chain(create_agent(llm, [look]), create_agent(llm, [look]))
    assert (guarded(graph, max_steps=3).run("Go.").stop_reason, len(model.requests)) == ("max_steps", 3)


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


class Modelled(BaseModel):
    messages: list


@pytest.mark.parametrize("state", [MessagesState, Appended, Modelled])
def test_a_graph_with_no_model_is_given_messages_whatever_its_reducer(state, guarded):
    def shout(held):
        return {"messages": [("assistant", dict(held)["messages"][-1].content.upper())]}

    result = guarded(chain(shout, state=state)).run("Go.")
    assert (result.status, result.output, result.usage.requests) == ("answered", "GO.", 0)


def test_a_graph_that_says_nothing_has_not_answered(guarded):
    history = [HumanMessage("Hi"), AIMessage("An old answer.")]
    guard = guarded(chain(lambda state: {}), fallback=lambda query, history: history)
    result = guard.run("Go.", history=history)
    assert result.stop_reason == "empty_answer"
    assert result.output[1] == {"role": "assistant", "content": "An old answer."}


def test_a_graph_that_cycles_or_hangs_is_left(guarded, released):
    cycle = StateGraph(MessagesState).add_node("spin", lambda state: {})
    cycle = cycle.add_edge(START, "spin").add_edge("spin", "spin").compile()
    assert guarded(cycle, timeout=0.1).run("Go.").stop_reason == "timeout"
    assert guarded(cycle).run("Go.", config={"recursion_limit": 4}).stop_reason == "max_steps"
    assert guarded(chain(lambda state: released.wait()), timeout=0.1).run("Go.").stop_reason == "timeout"


def test_a_graph_without_messages_is_refused():
    with pytest.raises(DefinitionError, match="no messages"):
        SafeReactAgent(chain(lambda state: {}, state=TypedDict("Counted", {"count": int})))


def test_a_later_request_that_is_cut_off_does_not_spoil_the_answer(llm, model, guarded):
    def grade(state):
        llm.invoke("Grade it in one token.")

    model.play([say("49"), replace(say("A"), finish_reason="length")])
    graph = chain(lambda state: {"messages": llm.invoke(state["messages"])}, grade)
    assert guarded(graph).run("Go.").output == "49"


@pytest.mark.parametrize(
    ("middleware", "script", "reason"),
    [
        (ModelCallLimitMiddleware(run_limit=2), paging, "max_steps"),
        (ToolCallLimitMiddleware(run_limit=1, exit_behavior="end"), paging, "max_tool_calls"),
        (ModelRetryMiddleware(max_retries=1, initial_delay=0, retry_on=(Exception,)), [DENIED], "error"),
        (ModelRetryMiddleware(initial_delay=0), paging, "max_steps"),
        (ToolRetryMiddleware(initial_delay=0), [call("look", page=1)], "loop"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_middleware_cannot_pass_off_a_notice_or_swallow_a_stop(
    llm, model, guarded, middleware, script, reason
):
    model.play(script)
    result = guarded(create_agent(llm, [look], middleware=[middleware])).run("Go.")
    assert (result.stop_reason, result.output) == (reason, "spare")


def test_a_spare_model_may_answer(llm, model, guarded):
    model.play([DENIED, say("49")])
    result = guarded(create_agent(llm, middleware=[ModelFallbackMiddleware(llm)])).run("Go.")
    assert (result.status, result.usage.requests) == ("answered", 2)


def test_langgraphs_apology_is_no_answer(llm, model, guarded):
    model.play(paging)
    result = guarded(create_react_agent(llm, [look])).run("Go.", config={"recursion_limit": 6})
    assert result.stop_reason == "max_steps" and "Sorry" in str(result.error)


def test_parts_that_work_in_one_mode_only_serve_either_caller(llm, model, guarded, ask):
    @tool("look")
    async def alook(page: int) -> str:
        """Read a page."""
        return "words"

    class AsyncLook(BaseTool):
        name: str = "look"
        description: str = "Read a page."

        def _run(self, page: int):
            raise NotImplementedError

        async def _arun(self, page: int):
            return "words"

    async def apassing(request, handler):
        return await handler(request)

    async def anode(state):
        return {}

    passing = wrap_model_call(lambda request, handler: handler(request))
    model.play(turns(paging, say("done")))
    for agent in (
        create_agent(llm, [look], middleware=[passing]),
        create_agent(llm, [look], middleware=[wrap_model_call(apassing)]),
        create_agent(llm, [alook]),
        create_react_agent(llm, [AsyncLook()]),
        chain(anode, create_agent(llm, [look])),
    ):
        assert ask(guarded(agent)).output == "done"


class Stock(BaseModel):
    crates: int


def test_structured_answers_come_back_intact(llm, model, guarded):
    for agent, replies in [
        (create_agent(llm, [look], response_format=ToolStrategy(Stock)), [call("Stock", crates=49)]),
        (create_agent(llm, response_format=ToolStrategy(Stock)), [call("Stock", crates=49)]),
        (create_agent(llm, [look], response_format=ProviderStrategy(Stock)), [say('{"crates": 49}')]),
        (create_react_agent(llm, [look], response_format=Stock), [say("49"), say('{"crates": 49}')]),
    ]:
        model.play(replies)
        result = guarded(agent, max_tool_calls=0).run("Go.")
        assert (result.output, result.native["structured_response"]) == (Stock(crates=49),) * 2


def test_a_structured_answer_that_is_cut_off_is_paid_for(llm, model, guarded):
    model.play([replace(say('{"crates": 4'), finish_reason="length")])
    result = guarded(create_agent(llm, response_format=ProviderStrategy(Stock))).run("Go.")
    assert (result.stop_reason, result.usage.tokens) == ("truncated", 110)


def test_a_nodes_structured_request_is_no_tool_call(llm, model, guarded):
    def extract(state):
        stock = llm.with_structured_output(Stock, method="function_calling").invoke(state["messages"])
        return {"messages": AIMessage(f"{stock.crates} crates")}

    model.play([call("Stock", crates=49)])
    assert guarded(chain(extract), max_tool_calls=0).run("Go.").output == "49 crates"


def test_a_tool_may_give_the_answer(llm, model, guarded):
    model.play(paging)
    agent = create_agent(llm, [look.model_copy(update={"return_direct": True})])
    assert guarded(agent, max_steps=1).run("Go.").output == "words"


def test_a_tool_that_returns_a_command_can_loop(llm, model, guarded):
    @tool
    def note(runtime: ToolRuntime) -> Command:
        """Make a note."""
        return Command(update={"messages": [ToolMessage("noted", tool_call_id=runtime.tool_call_id)]})

    model.play([call("note")])
    assert guarded(create_agent(llm, [note])).run("Go.").stop_reason == "loop"


def test_deps_are_the_graphs_context(llm, model, guarded):
    @dataclass
    class User:
        name: str

    @tool
    def whoami(runtime: ToolRuntime[User]) -> str:
        """Name the caller."""
        return runtime.context.name

    model.play(turns(call("whoami"), lambda request: say(request.results[0])))
    assert (
        guarded(create_agent(llm, [whoami], context_schema=User)).run("Go.", deps=User("u42")).output == "u42"
    )


def test_own_callbacks_are_kept_and_a_stop_leaves_no_coroutine_unawaited(llm, model, guarded, ask):
    class Counting(BaseCallbackHandler):
        def on_llm_end(self, response, **details):
            heard.append(self)

    heard = []
    model.play(paging)
    guard = guarded(create_agent(llm, [look]).with_config(callbacks=[Counting()]), max_steps=2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        assert ask(guard, config={"callbacks": [Counting()]}).stop_reason == "max_steps"
        time.sleep(0.1)
        gc.collect()
    assert [str(each.message) for each in caught if "never awaited" in str(each.message)] == []
    assert (len(heard), len(set(heard))) == (4, 2)


def test_with_no_deadline_a_sync_graph_stays_on_the_callers_thread(guarded):
    with closing(sqlite3.connect(":memory:")) as connection:
        graph = chain(
            lambda state: {"messages": AIMessage(connection.execute("select 'here'").fetchone()[0])}
        )
        assert guarded(graph, timeout=None).run("Go.").output == "here"


@pytest.mark.parametrize("timeout", [None, 30])
def test_async_only_parts_serve_a_sync_caller_however_many_there_are(llm, model, guarded, timeout):
    async def read(**_):
        return "words"

    async def anode(state):
        return {"messages": AIMessage("done")}

    async def apassing(request, handler):
        return await handler(request)

    def tools(amount):
        return [
            StructuredTool(name=f"read{n}", args_schema={"properties": {}}, coroutine=read)
            for n in range(amount)
        ]

    model.play(turns(call("read0", page=1), say("done")))
    with SqliteSaver.from_conn_string(":memory:") as sync_only:
        for agent in (
            create_agent(llm, tools(600)),
            create_agent(llm, tools(1), checkpointer=sync_only),
            create_agent(
                llm, [look.model_copy(update={"name": "read0"})], middleware=[wrap_model_call(apassing)]
            ),
            chain(chain(anode)),
        ):
            assert guarded(agent, timeout=timeout).run("Go.").output == "done"


def test_a_subgraph_may_have_a_sync_only_checkpointer_of_its_own(llm, guarded, ask):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        inner = create_agent(llm, checkpointer=saver)
        assert ask(guarded(chain(inner)), config={"configurable": {"thread_id": "t"}}).output == "done"


def moderation(**options):
    flags = Moderation.model_construct(
        flagged=True,
        categories=Categories.model_construct(violence=True),
        category_scores=CategoryScores.model_construct(),
    )
    verdict = SimpleNamespace(results=[flags])

    async def acreate(**_):
        return verdict

    client = SimpleNamespace(moderations=SimpleNamespace(create=lambda **_: verdict))
    async_client = SimpleNamespace(moderations=SimpleNamespace(create=acreate))
    return OpenAIModerationMiddleware(client=client, async_client=async_client, **options)


@pytest.mark.parametrize(
    "guardrail",
    [
        PIIMiddleware("email", strategy="block"),
        moderation(exit_behavior="error"),
        moderation(violation_message="No."),
    ],
    ids=["pii", "moderation that raises", "moderation that ends"],
)
def test_a_guardrail_blocks_and_no_fallback_runs(llm, guarded, ask, guardrail):
    result = ask(guarded(create_agent(llm, middleware=[guardrail])), "Write to ann@example.com.")
    assert (result.status, result.stop_reason, len(result.attempts)) == ("failed", "blocked", 1)


def test_middleware_may_answer_in_the_models_place(llm, guarded):
    canned = wrap_model_call(lambda request, handler: AIMessage("We open at nine."))
    result = guarded(create_agent(llm, middleware=[canned])).run("Go.")
    assert (result.status, result.output) == ("answered", "We open at nine.")


def test_a_tools_error_that_ends_the_run_is_no_answer(llm, model, guarded):
    @action
    def weigh() -> str:
        raise ActionError("The scales are broken.")

    model.play([call("weigh")])
    assert (
        guarded(create_agent(llm, [weigh.as_langchain_tool(return_direct=True)])).run("Go.").output == "spare"
    )
