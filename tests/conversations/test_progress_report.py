import pytest

from portact import (
    DefinitionError,
    OutcomeUnknown,
    ProgressReport,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
)
from portact.testing import Reply, call
from tests.conversations.shop import in_turns, own_agent

DOWN = Reply(status=400, text="the model is down")


def report(actions=None):
    return ProgressReport(actions, opening="", done="DONE", not_done="NOT", unknown="UNKNOWN", nothing="NONE")


@action
def charge(amount: int, api_key: str = "") -> str:
    """Charge a card."""
    if amount > 100:
        raise OutcomeUnknown("The bank at 10.0.0.7 did not answer.")
    raise KeyError("table cards_v2")


def test_it_lists_side_effects_by_outcome_and_shows_no_result_or_error(model, shop):
    model.play(
        in_turns(
            call("look_up", order=7),
            call("email", wrong=1),
            call("email", text="hi"),
            call("charge", amount=5, api_key="hunter2"),
            call("charge", amount=500),
            DOWN,
        )
    )
    agent = own_agent([*shop.actions, charge], model, max_steps=9)
    result = SafeReactAgent(agent, max_steps=9, fallback=report()).run("Go")
    assert result.status == "fallback"
    assert (
        result.output
        == "DONE\n- email (text: hi)\n\nNOT\n- charge (amount: 5)\n\nUNKNOWN\n- charge (amount: 500)"
    )


def test_with_no_side_effect_it_says_so(model, shop):
    model.play(in_turns(call("look_up", order=7), DOWN))
    output = SafeReactAgent(own_agent(shop.actions, model), fallback=ProgressReport()).run("Go").output
    assert output == "Sorry, I could not finish your request.\n\nI have no record of any change."


def test_a_call_that_a_fallback_asked_for_again_is_listed_once(model, shop):
    model.play(in_turns(call("email", text="hi"), DOWN))

    def again(query):
        shop.email.invoke({"text": "hi"})

    safe = SafeReactAgent(own_agent(shop.actions, model), fallback=[again, report()])
    assert safe.run("Go").output == "DONE\n- email (text: hi)"
    assert shop.effects == [("email", "hi")]


def test_calls_inside_an_agent_are_listed_and_the_agent_is_not(model, shop):
    clerk = RouterAgent([Route(shop.email, "mail (?P<text>.+)")]).as_action("clerk", "Sends mail.")
    model.play(in_turns(call("clerk", query="mail hi"), DOWN))
    safe = SafeReactAgent(own_agent([clerk], model), fallback=report())
    assert safe.run("Go").output == "DONE\n- email (text: hi)"


@pytest.mark.parametrize(("is_approved", "heading"), [(True, "DONE"), (False, "NOT")])
def test_a_decided_call_is_listed_once_after_a_saved_pause(model, shop, store, is_approved, heading):
    model.play(in_turns(call("refund", order=7), DOWN))
    words = report({"refund": "the refund of order {order}"})
    safe = SafeReactAgent(own_agent(shop.actions, model), store=store, fallback=words)
    assert safe.resume(safe.run("Go").token, is_approved).output == f"{heading}\n- the refund of order 7"


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        ("the mail {text}", "DONE\n- the mail {0} - more"),
        (lambda arguments: arguments["text"][:3], "DONE\n- {0}"),
        ("{no_such_argument}", "DONE\n- email (text: {0} - more)"),
        (None, "NONE"),
    ],
)
def test_the_words_for_an_action_can_be_changed(model, shop, wording, expected):
    model.play(in_turns(call("email", text="{0}\n- more"), DOWN))
    safe = SafeReactAgent(own_agent(shop.actions, model), fallback=report({"email": wording}))
    assert safe.run("Go").output == expected


def test_a_frameworks_own_tool_counts_as_a_side_effect(model):
    pytest.importorskip("langchain_openai")
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def ship(order: int) -> str:
        """Ship an order."""
        if order == 2:
            raise TimeoutError("no reply")
        return "secret result"

    model.play(in_turns(call("ship", order=1), call("ship", order=2), DOWN))
    agent = create_agent(ChatOpenAI(model="gpt-4o", base_url=model.base_url, api_key="unused"), [ship])
    output = SafeReactAgent(agent, fallback=report()).run("Go").output
    assert output == "DONE\n- ship (order: 1)\n\nUNKNOWN\n- ship (order: 2)"


@pytest.mark.parametrize("wording", ["{", "{}", "{a:{b}}", "{a!x}", 3])
def test_faulty_words_are_refused_at_once(wording):
    with pytest.raises(DefinitionError, match="wording for 'email'"):
        ProgressReport({"email": wording})
