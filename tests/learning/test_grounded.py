"""The option `grounded`: a made-up value is sent back to the model."""

from typing import Any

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


def is_run(model, llm, value, query="Go on.", history=(), before=(), kind=Any):
    """Whether a call with this id runs, after the model has made the calls in `before`."""

    def use(id: kind = 9) -> str:
        return "done"

    tools = [action(use, description="Use.", grounded=["id"]), search]
    model.play(turns(*before, call("use", id=value), say("Done.")))
    return ReActAgent(llm, tools).run(query, history=history).tool_calls[-1].status == "ok"


@action(read_only=True)
def search(text: str, page: int = 0) -> dict:
    """Search."""
    return {"page": page, "rows": [{"id": 1}]} if page else {"message": f"Nothing matches {text}."}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "query", "runs"),
    [
        (12, "It cost 12.50, or 3.12.", False),
        ("12", "It cost 12.50.", False),
        (345, "It cost 12,345 euros.", False),
        (12345, "It cost 12,345 euros.", True),
        (345, "Orders 101,345 and 7", True),
        (100, "row,id,name\n7,100,Ada", True),
        (100, "7,100,3A", True),
        (5, "Take 12.5kg of A1.5", False),
        (12, "On 2024-12-01 at 12:30, or 12/01/2024", False),
        (4821, "Key 550e8400-e29b-4821-a716-446655440000", False),
        (12, "See ORD-12.", True),
        (1, "The one that I ordered", False),
        (3, "Order three", True),
        ("007", "Agent 7", False),
        ("007", "Agent 007", True),
        ("2024-12-01", "At 2024-12-01T10:00", True),
        ("moss@example.com", "Write to ada.moss@example.com.", False),
        ("ada.moss@example.com", "Write to Ada.Moss@example.com.", True),
        ("ORD-12", "See ORD-12-B", False),
        (" Ada Moss ", "For Ada\nMoss's order", True),
        ("東京", "東京の天気", True),
        ({"12345": 2}, "Buy 2 of item 7", False),
        ({"items": [{"sku": "A1"}]}, "Buy A1", True),
        (9, "The default.", True),
    ],
    ids=str,
)
def test_only_a_whole_value_counts(model, llm, value, query, runs):
    assert is_run(model, llm, value, query) == runs


def test_a_list_that_is_sent_as_text_is_checked_item_by_item(model, llm):
    assert is_run(model, llm, "[5, 6]", "Merge 5 and 6.", kind=list[int])
    assert not is_run(model, llm, "[5, 7]", "Merge 5 and 6.", kind=list[int])


def test_a_result_that_only_repeats_the_models_own_value_is_no_source(model, llm):
    assert not is_run(model, llm, 12345, before=[call("search", text="12345")])
    assert not is_run(model, llm, 345, history=earlier("There is no 345."))
    assert not is_run(model, llm, 345, history=earlier('[{"text": "There is no 345."}]'))
    assert is_run(model, llm, 1, before=[call("search", text="Ada", page=1)])
    assert is_run(model, llm, "matches Ada", before=[call("search", text="Ada")])


def test_the_models_earlier_words_count_only_in_a_history_without_results(model, llm):
    said = [{"role": "user", "content": "Which?"}, {"role": "assistant", "content": "Order 700."}]
    assert is_run(model, llm, 700, history=said)
    assert not is_run(model, llm, 700, history=[*earlier("Nothing."), *said])


@pytest.mark.slow
def test_a_function_that_asks_a_model_itself_is_checked(model):
    from openai import OpenAI

    def agent(query):
        client = OpenAI(base_url=model.base_url, api_key="unused")
        reply = client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": query}])
        return KIT.invoke("latest_order", reply.choices[0].message.tool_calls[0].function.arguments).text

    model.play([call("latest_order", customer_id=12345)])
    assert "not in the conversation" in SafeReactAgent(agent, timeout=120).run("Ada's order?").output


@pytest.mark.slow
@pytest.mark.parametrize("harness", harnesses("smolagents", "langchain", "pydantic_ai"), ids=repr)
def test_each_framework_takes_a_value_from_the_history_and_none_from_an_echo(model, harness):
    agent = harness.agent([*KIT, search], model.endpoint)
    asked = [call("search", text="12345"), *(call("latest_order", customer_id=id) for id in (12345, 101))]
    model.play([*asked, say("Done.")])
    result = SafeReactAgent(agent, timeout=120).run("The first.", history=earlier("[101]"))
    assert [each.status for each in result.tool_calls] == ["ok", "failed", "ok"]
