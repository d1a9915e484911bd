"""A request that is sent again repeats no effect."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pydantic import BaseModel

from portact import DefinitionError, RequestConflict, SafeReactAgent, action
from portact.stores.leases import Lease
from portact.testing import call, say
from tests.conversations.shop import DyingStore, Killed, Shop, in_turns, is_valid, own_agent

TWO_MAILS = in_turns(call("email", text="a"), call("look_up", order=1), call("email", text="b"))
SENT = [("email", "a"), ("email", "b")]


@pytest.fixture
def guard(shop, model, store):
    model.play(TWO_MAILS)
    return lambda **options: SafeReactAgent(own_agent(shop.actions, model), store=store, **options)


def test_a_finished_request_gives_its_result(guard, shop, model):
    first = guard().run("Mail.", request_id="r")
    again = asyncio.run(guard().arun("Mail.", request_id="r"))
    assert (again, again.messages, shop.effects, len(model.requests)) == (first, first.messages, SENT, 4)
    guard().run("Mail.", request_id="other")
    assert shop.effects == SENT * 2


def test_a_running_request_is_awaited(guard, shop):
    shop.after_effect = lambda name: time.sleep(0.05)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: each.run("Mail.", request_id="r"), [guard() for _ in range(4)]))
    assert shop.effects == SENT
    assert all(result == results[0] for result in results)


def test_the_same_id_for_another_query_or_caller_is_refused(guard):
    guard().run("Mail.", request_id="r", deps={"user": 1})
    with pytest.raises(RequestConflict, match="another query"):
        guard().run("Other.", request_id="r", deps={"user": 1})
    with pytest.raises(RequestConflict, match="scope"):
        guard().run("Mail.", request_id="r", deps={"user": 2})


def test_an_id_is_private_to_its_scope(guard, shop):
    scoped = guard(scope=lambda deps: deps["tenant"])
    for deps in ({"tenant": "a", "n": 1}, {"tenant": "b"}, {"tenant": "a", "n": 2}):
        scoped.run("Mail.", request_id="r", deps=deps)
    assert shop.effects == SENT * 2


@pytest.mark.parametrize("writes", range(6))
@pytest.mark.parametrize("forgets", [False, True])
def test_a_worker_that_dies_at_any_write_repeats_nothing(writes, forgets, model):
    shop, store = Shop(), DyingStore()
    guard = SafeReactAgent(own_agent(shop.actions, model), max_steps=9, store=store)
    model.play(TWO_MAILS)
    store.writes_left = writes
    with suppress(Killed):
        guard.run("Mail.", request_id="r")
    store.writes_left = None
    if forgets:  # This model asks for everything again, whatever it is shown.
        model.play([call("email", text="a"), call("email", text="b"), say("done")])
    result = guard.run("Mail.", request_id="r")
    assert (result.status, shop.effects) == ("answered", SENT)
    assert is_valid(result.messages)
    assert ("unknown" in str(result.messages)) == (writes in (2, 4))


@pytest.mark.parametrize("writes", range(4))
def test_a_worker_that_dies_while_it_resumes_repeats_nothing(writes, shop, model):
    store = DyingStore()
    model.play(in_turns(call("email", text="a"), call("refund", order=7)))
    guard = SafeReactAgent(own_agent(shop.actions, model), store=store)
    token = guard.run("Go.").token
    store.writes_left = writes
    with suppress(Killed):
        guard.resume(token, True)
    store.writes_left = None
    assert guard.resume(token, True).status == "answered"
    assert shop.effects == [("email", "a"), ("refund", 7)]


def test_a_worker_that_was_taken_for_dead_starts_no_more_effects(guard, shop, store):
    is_stalled, may_go_on = threading.Event(), threading.Event()

    def stall(name):
        shop.after_effect = lambda name: None
        is_stalled.set()
        may_go_on.wait(10)

    shop.after_effect = stall
    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(guard().run, "Mail.", request_id="r")
        is_stalled.wait(10)
        store.lease = lambda *terms: 0
        second = guard().run("Mail.", request_id="r")
        may_go_on.set()
        stalled.result()
    assert shop.effects == SENT
    assert guard().run("Mail.", request_id="r") == second


def test_a_cancelled_request_goes_on_when_it_is_sent_again(guard, shop, model):
    async def give_up_and_send_again():
        task, loop = asyncio.create_task(guard().arun("Mail.", request_id="r")), asyncio.get_running_loop()
        shop.after_effect = lambda name: loop.call_soon_threadsafe(task.cancel)
        await asyncio.wait([task])
        return await guard().arun("Mail.", request_id="r")

    assert asyncio.run(give_up_and_send_again()).status == "answered"
    assert shop.effects == SENT


def test_with_the_store_down_reads_run_and_effects_do_not(guard, shop, store):
    store.is_down = True
    result = guard().run("Mail.", request_id="r")
    assert [each.status for each in result.tool_calls] == ["failed", "ok", "failed"]
    assert shop.effects == []


def test_a_paused_request_gives_its_token_and_later_its_answer(guard, shop, model):
    model.play(in_turns(call("refund", order=7)))
    paused = guard().run("Refund.", request_id="r")
    again = guard().run("Refund.", request_id="r")
    assert (again.token, again.approvals) == (paused.token, paused.approvals)
    answered = guard().resume(again, True)
    assert guard().run("Refund.", request_id="r") == answered
    assert shop.effects == [("refund", 7)]


class Receipt(BaseModel):
    number: int


def test_typed_values_come_back_as_their_type(model):
    store, issued = DyingStore(), []

    @action
    def issue() -> Receipt:
        """Issue a receipt."""
        issued.append(1)
        return Receipt(number=4)

    guard = SafeReactAgent(lambda query: issue.invoke({}).output_value.number, store=store)
    store.writes_left = 3
    with suppress(Killed):
        guard.run("Go.", request_id="r")
    store.writes_left = None
    assert (guard.run("Go.", request_id="r").output, issued) == (4, [1])

    model.play([say('{"number": 5}')])
    guard = SafeReactAgent(own_agent([], model, output_type=Receipt), store=store)
    assert [guard.run("Go.", request_id="s").output for _ in range(2)] == [Receipt(number=5)] * 2


def test_only_side_effects_cost_writes(guard, store):
    guard().run("Mail.")
    assert store.operations == []
    guard().run("Mail.", request_id="r")
    assert store.operations == ["add", "lease", "add", "add", "add", "add", "set"]


def test_faulty_ids(guard, model):
    for request_id in ("", 7):
        with pytest.raises(DefinitionError, match="request_id"):
            guard().run("Mail.", request_id=request_id)
    with pytest.raises(DefinitionError, match="request_id"):
        SafeReactAgent(own_agent([], model)).run("Mail.", request_id="r")
    assert SafeReactAgent(lambda query, request_id: request_id).run("Go.", request_id="r").output == "r"


def test_a_request_whose_pause_expired_says_so(guard, model, shop):
    model.play(in_turns(call("refund", order=1)))
    guard(pause_ttl=0.05).run("Refund.", request_id="r")
    time.sleep(0.06)
    again = guard(pause_ttl=0.05).run("Refund.", request_id="r")
    assert (again.status, again.stop_reason, again.token, shop.effects) == ("failed", "timeout", None, [])
    assert "new request_id" in str(again.error)


def test_a_worker_that_was_taken_over_leaves_the_result_alone(store, monkeypatch):
    monkeypatch.setattr(Lease, "may_have_lapsed", True)
    monkeypatch.setattr(store, "lease", lambda *terms: 0)  # As if each lease had run out.
    second = SafeReactAgent(lambda query: "second", store=store)

    def stalls(query):
        with ThreadPoolExecutor() as pool:
            pool.submit(second.run, query, request_id="r").result()
        return "first"

    SafeReactAgent(stalls, store=store).run("Go.", request_id="r")
    assert second.run("Go.", request_id="r").output == "second"
