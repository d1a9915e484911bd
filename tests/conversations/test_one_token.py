"""One approval leads to one effect: a request gives out one token, and a token is used once."""

import time

import pytest

from portact import SafeReactAgent
from portact.stores import StoreUnavailable
from portact.testing import call
from tests.conversations.shop import in_turns, own_agent

REFUND = in_turns(call("refund", order=7))


@pytest.fixture
def guard(shop, model, store):
    model.play(REFUND)
    return lambda **options: SafeReactAgent(own_agent(shop.actions, model), store=store, **options)


def fail_next_write(store, kind):
    """Let the next write of an entry of this kind fail."""
    faults = [StoreUnavailable("The store is down.")]

    def failing(write):
        def write_or_fail(key, *terms):
            if key.startswith(f"{kind}:") and faults:
                raise faults.pop()
            return write(key, *terms)

        return write_or_fail

    store.add, store.set = failing(store.add), failing(store.set)


def approve_all(guard, results):
    for result in results:
        if result.token is not None:
            guard().resume(result.token, True)


@pytest.mark.parametrize("kind", ["request", "pause", "result"])
def test_a_request_that_met_an_outage_gives_one_token(kind, guard, store, shop):
    fail_next_write(store, kind)
    results = [guard().run("Refund.", request_id="r") for _ in range(3)]
    approve_all(guard, results)
    assert shop.effects == [("refund", 7)]
    assert [each.status for each in results] == ["failed", "paused", "paused"]


def test_a_worker_that_was_taken_for_dead_gives_no_token(guard, store, shop, model):
    results = []

    def send_again_meanwhile(request):
        model.play(REFUND)
        store.lease = lambda *terms: 0
        results.append(guard().run("Refund.", request_id="r"))
        return REFUND(request)

    model.play(send_again_meanwhile)
    results.append(guard().run("Refund.", request_id="r"))
    results.append(guard().run("Refund.", request_id="r"))
    approve_all(guard, results)
    assert shop.effects == [("refund", 7)]
    assert [each.token for each in results] == [results[0].token, None, results[0].token]


def test_a_token_that_outlives_request_ttl_is_still_used_once(guard, shop):
    token = guard(request_ttl=0.01).run("Refund.").token
    first = guard(request_ttl=0.01).resume(token, True)
    time.sleep(0.02)
    assert guard(request_ttl=0.01).resume(token, True) == first
    assert shop.effects == [("refund", 7)]
