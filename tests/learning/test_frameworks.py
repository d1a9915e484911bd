"""A chain of three calls is learned from each framework's agent, and answers with the model stopped."""

import pytest

from portact import LearnedRouter, ReActAgent, SafeReactAgent, Toolkit, action
from portact.stores.references import HANDLE
from portact.testing import Reply, ScriptedModel, call, calls, harnesses, say, turns
from tests.learning import shop

MAIN = harnesses("smolagents", "langchain", "pydantic_ai")


@pytest.mark.slow
@pytest.mark.parametrize("harness", MAIN, ids=repr)
def test_a_chain_is_learned_and_then_needs_no_model(harness):
    learned = LearnedRouter(shop.ACTIONS)
    with ScriptedModel(shop.script) as model:
        agent = harness.agent(shop.ACTIONS, model.endpoint)
        safe = SafeReactAgent(agent, timeout=120, learn=learned, fallback=[learned, lambda query: "Sorry."])
        for query in shop.questions(26):
            assert safe.run(query).output == shop.answer_for(shop.name_in(query))
            learned.flush()
        model.play([Reply(status=401)])
        result = safe.run("Where is the parcel of Hugo Rossi?")
        assert (result.status, result.learned, model.requests) == ("answered", True, [])
        assert result.output == shop.answer_for("Hugo Rossi")
        assert [call.name for call in result.tool_calls] == ["find_customer", "latest_order", "track"]
        assert safe.run("Don't track the latest order for Hugo Rossi").output == "Sorry."
    [route] = learned.routes()
    assert route.requests_saved == 4 * route.served > 0


def learned_plan(model, llm, script, tools, actions, runs=1):
    learned = LearnedRouter(actions)
    model.play(script)
    for _ in range(runs):
        SafeReactAgent(ReActAgent(llm, tools), learn=learned).run("Look up Ada Moss and PK-3")
    [route] = learned.routes()
    return [(step.action, step.arguments) for step in route.plan.steps]


FIND = ("find_customer", {"name": {"$step": "name"}})


def test_parallel_calls_agree_in_any_order_and_a_slip_is_left_out(model, llm):
    find, track = call("find_customer", name="Ada Moss"), call("track", parcel="PK-3")
    script = [calls(find, track), say("Done."), call("track"), calls(track, find), say("Done.")]
    plan = learned_plan(model, llm, script, shop.ACTIONS, shop.ACTIONS, runs=2)
    assert plan == [FIND, ("track", {"parcel": {"$step": "parcel"}})]


def test_a_call_through_search_is_learned_as_the_action_itself(model, llm):
    found = call("call_tool", name="find_customer", arguments='{"name": "Ada Moss"}')
    script = turns(call("search_tools", query="customer"), found, say("Done."))
    assert learned_plan(model, llm, script, Toolkit(shop.ACTIONS).searchable(), shop.ACTIONS) == [FIND]


def test_a_handle_is_traced_to_the_whole_result(model, llm):
    @action(read_only=True)
    def greet(customer: dict) -> str:
        """Greet a customer."""
        return "Hello."

    def pass_on(request):
        return call("greet", customer=HANDLE.findall(request.results[0])[0])

    actions = [shop.find_customer.with_options(by_reference=True), greet]
    script = turns(call("find_customer", name="Ada Moss"), pass_on, say("Done."))
    plan = learned_plan(model, llm, script, actions, actions)
    assert plan == [FIND, ("greet", {"customer": {"$step": "find_customer"}})]
