"""Mistakes that a small model made in chains of calls, and what the agents do about them."""

import json
from dataclasses import dataclass

import pytest

from portact import LLM, Plan, PlanAndExecuteAgent, ReActAgent, Toolkit, action
from portact.testing import ScriptedModel, call, say, turns


@dataclass
class Customer:
    customer_id: int


@action(read_only=True)
def find_customer(name: str) -> dict:
    """Find a customer's id."""
    return {"customer_id": 41, "name": name}


@action(read_only=True)
def points(customer_id: int) -> int:
    """Count a customer's points."""
    return 2 * customer_id


@action
def register(name: str) -> int:
    """Make a customer, and give the id."""
    return 42


SHOP = Toolkit([points, register, find_customer], grounded=["customer_id"])


@pytest.fixture
def model():
    with ScriptedModel([say("Done.")]) as model:
        yield model


@pytest.fixture
def llm(model):
    return LLM("scripted", api_base=model.base_url, retries=0)


def step(id, action, **arguments):
    return {"id": id, "action": action, "arguments": arguments}


def planned(*steps):
    return say(json.dumps({"steps": steps}))


def pass_whole(result, taker, parameter):
    @action
    def give():
        """Give the result."""
        return result

    steps = [step("a", "give"), step("b", taker.name, **{parameter: {"$step": "a"}})]
    return Plan.model_validate({"steps": steps}).run([give, taker])


@pytest.mark.parametrize("result", [{"customer_id": 41, "age": 7}, '{"customer_id": 41}', Customer(41), 41])
def test_a_parameter_takes_the_field_of_its_name_from_a_whole_result(result):
    assert pass_whole(result, points, "customer_id").output == 82


def test_a_field_of_another_name_is_not_guessed():
    assert "expected integer" in pass_whole({"id": 41}, points, "customer_id").failed["b"]


@pytest.mark.parametrize(("kind", "result"), [(dict, {"body": {"a": 1}}), (str, '{"body": "a"}')])
def test_a_parameter_that_can_take_the_whole_result_gets_it(kind, result):
    @action
    def echo(body: kind):
        """Give the body back."""
        return body

    assert pass_whole(result, echo, "body").output == result


def test_a_finished_step_is_known_again_by_the_field_that_it_took(model, llm):
    find, count = step("a", "find_customer", name="Ada"), step("b", "points", customer_id={"$step": "a"})
    failing = step("c", "points", customer_id={"$step": "a", "path": "x"})
    model.play([planned(find, count, failing), planned(step("d", "points", customer_id=41)), say("82")])
    result = PlanAndExecuteAgent(llm, SHOP).run("Points of Ada?")
    assert [each.name for each in result.tool_calls] == ["find_customer", "points"]


def test_react_names_the_lookups_after_an_invented_id(model, llm):
    lookup = [call("find_customer", name="Ada"), call("points", customer_id=41)]
    model.play([call("points", customer_id=123), *lookup, say("82")])
    result = ReActAgent(llm, SHOP).run("Points of Ada?")
    roles = [each["role"] for each in model.requests[1].messages]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]
    assert (model.requests[1].query, len(model.requests[1].results)) == ("Points of Ada?", 1)
    assert model.requests[1].messages[-1]["content"] == "Call find_customer now, if it can find that value."
    assert "Call find_customer" not in model.requests[2].text
    assert result.output == "82" and "Call find_customer" not in json.dumps(result.messages)


def advice_in(model):
    last_messages = [request.messages[-1] for request in model.requests[1:]]
    return [each["content"] if each["role"] == "user" else None for each in last_messages]


@action(read_only=True)
def latest_order(customer_id: int) -> dict:
    """Get a customer's latest order."""
    return {"order": {"order_id": 700}}


@action(read_only=True)
def invoice(order_id: int) -> int:
    """Get an order's price."""
    return 35


@action
def refund(customer_id: int) -> str:
    """Pay a customer back."""
    return "Refunded."


def test_react_advises_each_lookup_of_a_chain_and_then_the_refused_call(model, llm):
    tools = Toolkit([invoice, refund, latest_order, find_customer], grounded=["customer_id", "order_id"])
    lookups = [call("find_customer", name="Ada"), call("latest_order", customer_id=41)]
    model.play(turns(call("invoice", order_id=1), *lookups, call("invoice", order_id=700), say("35")))
    assert ReActAgent(llm, tools).run("What did Ada pay?").output == "35"
    assert advice_in(model) == [
        "Call find_customer now, if it can find that value.",
        "Call latest_order now, if it can find that value.",
        "Call invoice now, with the value that you found.",
        None,
    ]


@pytest.mark.parametrize(
    "found", [[{"customer_id": 41}, {"customer_id": 42}], [], {"customer_id": None}, "Nobody has that name."]
)
def test_react_does_not_urge_a_call_unless_exactly_one_value_was_found(model, llm, found):
    @action(read_only=True)
    def search(name: str):
        """Find customers."""
        return found

    model.play([call("points", customer_id=123), call("search", name="Ada"), say("Which Ada?")])
    ReActAgent(llm, Toolkit([points, latest_order, search], grounded=["customer_id"])).run("Points of Ada?")
    assert advice_in(model) == ["Call search now, if it can find that value.", None]


def test_react_never_urges_a_side_effect(model, llm):
    model.play([call("refund", customer_id=123), call("find_customer", name="Ada"), say("Shall I?")])
    ReActAgent(llm, Toolkit([refund, find_customer], grounded=["customer_id"])).run("Refund Ada?")
    assert advice_in(model) == ["Call find_customer now, if it can find that value.", None]


def test_react_gives_no_advice_if_no_action_can_look_the_value_up(model, llm):
    model.play([call("points", customer_id=123), say("Which id?")])
    ReActAgent(llm, [SHOP["points"], SHOP["register"]]).run("Points of Ada?")
    assert model.requests[1].messages[-1]["role"] == "tool"


def test_the_planner_is_told_the_lookups_after_an_invented_id(model, llm):
    model.play([planned(step("a", "points", customer_id=123)), planned(), say("Sorry.")])
    PlanAndExecuteAgent(llm, SHOP).run("Points of Ada?")
    assert "Start with find_customer, if" in model.requests[1].query


@pytest.mark.parametrize("text", ["It is 41. Now, let's call the points function.", "I will use `points`."])
def test_react_asks_once_for_a_call_that_was_only_announced(model, llm, text):
    model.play([call("find_customer", name="Ada"), say(text), say(text)])
    result = ReActAgent(llm, SHOP).run("Points of Ada?")
    assert model.requests[-1].messages[-1]["content"] == "Call points now, as you said."
    assert (model.requests[-1].query, len(model.requests), result.output) == ("Points of Ada?", 3, text)


@pytest.mark.parametrize(
    "replies",
    [
        [say("Give me an id, and I will use points.")],
        [call("find_customer", name="Ada"), say("She is unknown. If you agree, I will call register.")],
        [call("find_customer", name="Ada"), say("For other names, I will use find_customer too.")],
        [call("find_customer", name="Ada"), say("It is 41. You can use points to buy things.")],
    ],
)
def test_any_other_mention_of_an_action_is_part_of_the_answer(model, llm, replies):
    model.play(replies)
    assert ReActAgent(llm, SHOP).run("Who is Ada?").usage.requests == len(replies)


def test_the_planners_thought_is_not_part_of_the_plan(model, llm):
    steps = [step("a", "find_customer", name="Ada")]
    model.play([say(json.dumps({"thought": "Look her up.", "steps": steps})), say("41")])
    plan = PlanAndExecuteAgent(llm, SHOP).run("Who is Ada?").native.plan
    assert plan == Plan.model_validate({"steps": steps})


def test_a_planner_that_names_an_action_as_a_step_is_told_to_add_the_step(model, llm):
    model.play([planned(step("a", "points", customer_id={"$step": "find_customer"})), planned(), say("No.")])
    PlanAndExecuteAgent(llm, SHOP).run("Points of Ada?")
    assert "That is an action: start with a step that calls it" in model.requests[1].query


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_a_script_of_turns_goes_on_after_advice(model, llm, protocol):
    lookup = [call("find_customer", name="Ada"), call("points", customer_id=41)]
    model.play(turns(call("points", customer_id=123), *lookup, say("82")))
    result = ReActAgent(llm, SHOP, protocol=protocol).run("Points of Ada?")
    assert [each.status for each in result.tool_calls] == ["failed", "ok", "ok"]
