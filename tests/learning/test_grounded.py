"""The option `grounded`: a made-up value is sent back to the model."""

import pytest

from portact import BaseAction, DefinitionError, Plan, ReActAgent, SafeReactAgent, Toolkit, action
from portact.testing import call, harnesses, say, turns
from tests.learning import shop

KIT = Toolkit(shop.ACTIONS, grounded=["customer_id", "parcel"])
GUESSES_FIRST = turns(
    call("latest_order", customer_id=12345),
    call("latest_order", customer_id=12345),
    call("find_customer", name="Ada Moss"),
    call("latest_order", customer_id="100"),
    say("Order 700."),
)


@pytest.mark.parametrize(
    "framework",
    [
        None,
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("smolagents", "langchain", "pydantic_ai")),
    ],
)
def test_an_invented_id_is_sent_back_each_time_and_one_from_a_result_runs(model, llm, framework):
    model.play(GUESSES_FIRST)
    agent = ReActAgent(llm, KIT) if framework is None else harnesses(framework)[0].agent(KIT, model.endpoint)
    result = SafeReactAgent(agent, max_steps=6, timeout=120).run("What did Ada Moss order?")
    assert [each.status for each in result.tool_calls] == ["failed", "failed", "ok", "ok"]
    assert "customer_id: 12345 is not in the conversation" in model.requests[1].results[0]


def earlier(result):
    asked = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"id": 345}'}}
    return [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [asked]},
        {"role": "tool", "tool_call_id": "c", "content": result},
        {"role": "assistant", "content": "Yes?"},
    ]


@pytest.mark.parametrize(
    ("query", "history", "runs"),
    [
        ("Customer #345, please.", [], True),
        ("Customer 12345, please.", [], False),
        ("Mine, please.", [{"role": "system", "content": "The user is customer 345."}], True),
        ("The second.", earlier("[101,345]"), True),
        ("That one.", earlier("Error: there is no 345."), False),
    ],
)
def test_what_counts_as_the_conversation(model, llm, query, history, runs):
    model.play(turns(call("latest_order", customer_id=345), say("Done.")))
    [made] = ReActAgent(llm, KIT).run(query, history=history).tool_calls
    assert (made.status == "ok") == runs


def test_an_id_that_one_model_makes_up_for_another_is_not_grounded(model, llm):
    inner = ReActAgent(llm, KIT).as_action("ask", "Ask a colleague.")
    model.play(
        [call("ask", query="Order of 345?"), call("latest_order", customer_id=345), say("No."), say("No.")]
    )
    result = ReActAgent(llm, [inner]).run("What did Ada order?")
    assert [each.status for each in result.tool_calls if each.name == "latest_order"] == ["failed"]


def test_each_item_of_a_list_is_checked_and_a_default_is_not(model, llm):
    @action(grounded=["ids", "shop"])
    def merge(ids: list[str], shop: int = 9) -> str:
        """Merge customers."""
        return "merged"

    model.play(turns(call("merge", ids=["A1", "B2"]), call("merge", ids=["a1"]), say("Done.")))
    assert [each.status for each in ReActAgent(llm, [merge]).run("Merge A1.").tool_calls] == ["failed", "ok"]


def test_with_no_model_nothing_is_checked():
    assert KIT.invoke("latest_order", {"customer_id": 5}).ok
    assert Plan(steps=[{"id": "a", "action": "latest_order", "arguments": {"customer_id": 5}}]).run(KIT).ok


@pytest.mark.parametrize("names", ["parcel", ["id"]])
def test_a_faulty_option_is_refused(names):
    with pytest.raises(DefinitionError, match="grounded"):
        shop.track.with_options(grounded=names)


def test_an_authors_own_attribute_of_that_name_is_left_alone():
    class Answer(BaseAction):
        """Answer."""

        grounded = True

        def execute(self) -> bool:
            return self.grounded

    assert Answer().invoke().output_value is True
