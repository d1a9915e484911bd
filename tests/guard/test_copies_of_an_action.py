"""An agent and its fallback may hold copies of one action that have different options."""

import pytest

from portact import SafeReactAgent, action


@pytest.mark.parametrize("agent_has_it", [False, True])
@pytest.mark.parametrize("option", [{"idempotency_key": "invoice"}, {"scope": lambda deps: deps}])
def test_an_option_on_one_copy_repeats_no_effect(option, agent_has_it):
    paid = []

    @action
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        return "Paid."

    first, second = pay, pay.with_options(**option)
    if agent_has_it:
        first, second = second, first

    def agent(query):
        first.invoke({"invoice": 1})
        raise RuntimeError

    def fallback(query):
        return [second.invoke({"invoice": invoice}) for invoice in (1, 2)]

    repeat, other = SafeReactAgent(agent, fallback=fallback).run("Pay.", deps="north").output
    assert paid == [1, 2] and other.ok
    assert repeat.is_unknown if "scope" in option else repeat.text == "Paid."
