"""The check that a user's hook sees the result of a call that was approved after a saved pause."""

from portact import SafeReactAgent
from portact.testing import call
from tests.conversations.shop import in_turns


def check_result_is_hidden(agent, model, shop, store):
    """`agent` has a hook that replaces each result with the word HIDDEN."""
    model.play(in_turns(call("refund", order=7), call("refund", order=7)))
    guard = SafeReactAgent(agent, store=store)
    result = guard.resume(guard.run("Refund.").token, True)
    assert not any("refunded" in each for request in model.requests for each in request.results)
    assert "HIDDEN" in result.output
    assert shop.effects == [("refund", 7)]
