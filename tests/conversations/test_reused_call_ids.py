"""Some models give every call the same id. After a pause, the OpenAI Agents SDK must tell them apart."""

from dataclasses import replace

from portact import SafeReactAgent
from portact.adapter import fresh_call_id
from portact.testing import call, harnesses
from tests.conversations.shop import in_turns, own_agent


def test_an_id_from_before_the_pause_is_not_taken_for_the_same_call(model, shop, store):
    [harness] = harnesses("openai_agents")
    asked = [call("email", text="a"), call("refund", order=7), call("email", text="b")]
    model.play(in_turns(*(replace(each, call_id="call_0") for each in asked)))

    def guard():
        return SafeReactAgent(harness.agent(shop.actions, model.endpoint), store=store)

    result = guard().resume(guard().run("Go.").token, True)
    assert shop.effects == [("email", "a"), ("refund", 7), ("email", "b")]
    assert result.output == "sent as mail 1 | refunded order 7 | sent as mail 3"


def test_a_fresh_id_after_a_pause_differs_from_those_before_it(model, shop, store):
    ids = []
    shop.after_effect = lambda name: ids.extend(fresh_call_id() for _ in range(10))
    model.play(in_turns(call("email", text="a"), call("refund", order=7)))
    guard = SafeReactAgent(own_agent(shop.actions, model), store=store)
    guard.resume(guard.run("Go.").token, True)
    assert len(set(ids)) == 20
