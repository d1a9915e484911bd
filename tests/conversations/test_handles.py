"""A handle that the model was given before a pause works in the worker that resumes."""

import re

import pytest

from portact import ActionError, SafeReactAgent, action
from portact.stores import references
from portact.stores.memory import DEFAULT
from portact.testing import call, say, turns
from tests.conversations.shop import own_agent


def test_an_approved_call_gets_the_value_in_another_process(model, store):
    @action(read_only=True, by_reference=True, scope=str)
    def late_orders() -> list[int]:
        """List the late orders."""
        return [1, 2, 3]

    @action(requires_approval=True, scope=str)
    def refund(orders: list[int]) -> int:
        """Refund orders."""
        return sum(orders)

    def hand_over(request):
        return call("refund", orders=re.search(r"ref_\w+", request.results[0])[0])

    model.play(turns(call("late_orders"), hand_over, lambda request: say(request.results[1])))
    guard = SafeReactAgent(own_agent([late_orders, refund], model), store=store)
    paused = guard.run("Refund the late ones.", deps="acme")
    handle = re.search(r"ref_\w+", str(paused.messages))[0]
    DEFAULT.delete(handle)  # Another process does not have it.
    assert guard.resume(paused.token, True, deps="acme").output == "6"
    with pytest.raises(ActionError):
        references.look_up(handle, "other")
