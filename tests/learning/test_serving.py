"""A router inside a guard: serving, audits, taking over, approvals, and the words of its answers."""

import asyncio

import pytest

from portact import ActionError, DefinitionError, LearnedRouter, SafeReactAgent, action, events
from portact.stores import MemoryStore
from tests.learning import shop

NEW = "Where is the parcel of Hugo Rossi?"


def down(query):
    raise ConnectionError("The provider is down.")


@pytest.fixture
def posted():
    return []


@pytest.fixture
def with_effect(posted):
    """The shop's actions, of which the second has a side effect."""

    @action
    def latest_order(customer_id: int) -> dict:
        """Get a customer's latest order."""
        posted.append(customer_id)
        return shop.latest_order.execute(customer_id=customer_id)

    return [shop.find_customer, latest_order, shop.track]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_served_answer_has_calls_events_and_messages(learned, is_async):
    safe, seen = SafeReactAgent(down, learn=learned), []
    result = (
        asyncio.run(safe.arun(NEW, on_event=seen.append)) if is_async else safe.run(NEW, on_event=seen.append)
    )
    assert (result.status, result.learned, result.output) == ("answered", True, shop.answer_for("Hugo Rossi"))
    assert [message["role"] for message in result.messages] == [
        "user",
        *["assistant", "tool"] * 3,
        "assistant",
    ]
    kinds = [events.ToolStarted, events.ToolEnded] * 3 + [events.TextArrived, events.Finished]
    assert list(map(type, seen)) == kinds


def test_every_twentieth_question_is_audited_and_a_route_that_has_drifted_stops(learned):
    safe = SafeReactAgent(shop.agent, learn=learned)
    assert [safe.run(NEW).learned for _ in range(20)] == [True] * 19 + [False]
    learned.flush()
    changed = SafeReactAgent(lambda query: shop.find_customer.invoke({"name": "Hugo Rossi"}), learn=learned)
    served = []
    for _ in range(24):
        served.append(len(changed.run(NEW).tool_calls) == 3)
        learned.flush()
    assert served == [True] * 19 + [False] * 5
    assert "disagreed with the agent" in learned.routes()[0].why_not_served


def test_a_fallback_serves_with_no_audit_and_teaches_nothing(learned):
    safe = SafeReactAgent(down, learn=learned, fallback=[learned, shop.agent])
    results = [safe.run(NEW) for _ in range(20)]
    assert all(result.learned for result in results) and results[-1].status == "fallback"
    assert not safe.run("Never mind the parcel of Hugo Rossi").learned
    SafeReactAgent(SafeReactAgent(down, fallback=shop.agent), learn=learned).run("Find the box of Ada Moss")
    assert [route.runs for route in learned.routes()] == [10]


def test_a_question_with_history_or_keywords_is_neither_served_nor_learned(learned):
    history = [{"role": "user", "content": "Use the Paris warehouse."}]
    safe = SafeReactAgent(lambda query, **options: shop.agent(query), learn=learned)
    assert not safe.run(NEW, history=history).learned and not safe.run(NEW, thread="t").learned
    assert learned.run(NEW, history=history).stop_reason == "rejected"
    assert [route.runs for route in learned.routes()] == [10]


def test_a_caller_with_no_scope_gets_the_agent():
    router = LearnedRouter(shop.ACTIONS, scope=lambda deps: deps.tenant)
    assert SafeReactAgent(shop.agent, learn=router).run(NEW).status == "answered" and router.routes() == []


def test_the_agent_takes_over_from_a_failed_plan_and_repeats_no_side_effect(with_effect, posted):
    def jammed(parcel: str) -> dict:
        raise ActionError("The tracker is down.")

    actions = [*with_effect[:2], action(jammed, name="track", read_only=True)]
    router = shop.teach(LearnedRouter(actions, 0.9, allow=actions[1]))
    result = SafeReactAgent(lambda query: actions[1].invoke({"customer_id": 147}), learn=router).run(NEW)
    assert (result.status, result.learned, result.output["order"], posted) == ("answered", False, 1029, [147])
    assert result.tool_calls[-1].is_repeat


def test_a_run_with_a_failed_call_is_not_learned(learned):
    safe = SafeReactAgent(lambda query: shop.find_customer.invoke({"name": "No One"}).text, learn=learned)
    assert safe.run("Where is the parcel of No One?").output == "Error: Nobody is called No One."
    assert [route.runs for route in learned.routes()] == [10]


@pytest.mark.parametrize(
    "rule",
    [{"accept": lambda result: result.output == 7}, {"output_type": int}, {"max_tool_calls": 2}],
    ids=" ".join,
)
def test_the_guards_rules_hold_for_a_served_plan(learned, rule):
    result = SafeReactAgent(lambda query: 7, learn=learned, **rule).run(NEW)
    assert (result.status, result.output, result.learned) == ("answered", 7, False)


def test_a_served_plan_pauses_and_a_worker_that_knows_nothing_resumes_it(with_effect, posted):
    actions = [with_effect[0], with_effect[1].with_options(requires_approval=True), with_effect[2]]
    store, router = MemoryStore(), shop.teach(LearnedRouter(actions, 0.9, allow="latest_order"))
    assert not SafeReactAgent(shop.agent, learn=router).run(NEW).learned  # It has no store to pause in.
    paused = SafeReactAgent(down, learn=router, store=store).run(NEW, request_id="r")
    assert ([each.arguments for each in paused.approvals], posted) == ([{"customer_id": 147}], [])
    other = SafeReactAgent(down, learn=LearnedRouter(actions, allow="latest_order"), store=store)
    for result in (other.resume(paused.token, True), other.run(NEW, request_id="r")):
        assert (result.output, result.learned, posted) == (shop.answer_for("Hugo Rossi"), True, [147])


def test_a_request_that_paused_in_the_agent_stays_with_the_agent(learned):
    asks = action(lambda: "sent", name="send", description="Send.", requires_approval=True)
    store = MemoryStore()
    paused = SafeReactAgent(lambda query: asks.invoke(), store=store).run(NEW)
    assert (
        SafeReactAgent(lambda query: asks.invoke(), store=store, learn=learned)
        .resume(paused.token, True)
        .output
        == "sent"
    )


def test_one_of_several_matches_is_not_picked_blindly():
    @action(read_only=True)
    def search(name: str) -> list[dict]:
        """Find customers."""
        return [{"id": 100 + len(name)}] * (2 if name == "Hugo Rossi" else 1)

    router = LearnedRouter([search, shop.latest_order], 0.9)
    for name in shop.NAMES[:10]:
        calls = [{"name": "search", "arguments": {"name": name}, "result": search.execute(name=name)}]
        router.learn(
            f"Order of {name}",
            [*calls, {"name": "latest_order", "arguments": {"customer_id": 100 + len(name)}}],
        )
    assert router.run("Order of Gita Rossi").output["order"] == 770
    assert "several items" in str(router.run("Order of Hugo Rossi").error)


def test_learn_takes_a_router():
    with pytest.raises(DefinitionError, match="LearnedRouter"):
        SafeReactAgent(down, learn=True)


def test_without_the_agents_wording_the_reply_or_the_plain_value_answers():
    city = shop.calls_for("Hugo Rossi")[-1]["result"]["city"]
    assert shop.teach(LearnedRouter(shop.ACTIONS, 0.9), answers=False).run(NEW).output == {"city": city}
    router = LearnedRouter(
        shop.ACTIONS, 0.9, reply={"track": "{name}: {latest_order[parcel]}, {result[city]}"}
    )
    assert shop.teach(router, answers=False).run(NEW).output == f"Hugo Rossi: PK-441, {city}"


def stock_answer(answer, now, *, deps=None, asked_by=None):
    """Teach ten answers whose results differ in `count` and `price`, and answer for the result `now`."""
    stock = _stock(now)
    router = LearnedRouter([stock], 0.9)
    for number, city in enumerate(shop.CITIES[:10], 995):
        result = {"count": number, "price": number / 2, "open": True, "state": "fine"}
        calls = [{"name": "stock", "arguments": {"city": city}, "result": result}]
        router.learn(f"Stock in {city}", calls, answer=answer(city=city, **result), deps=deps)
    return router.run("Stock in Oslo", deps=asked_by).output


def _stock(now):
    @action(read_only=True)
    def stock(city: str) -> dict:
        """Count."""
        return now

    return stock


USUAL = {"count": 4200, "price": 3.5, "open": True, "state": "fine"}
GOOD_NEWS = "Good news: {city} has {count:,} at {price:.2f}.".format


def test_the_agents_wording_keeps_its_formats():
    assert stock_answer(GOOD_NEWS, USUAL) == "Good news: Oslo has 4,200 at 3.50."


@pytest.mark.parametrize("change", [{"open": False}, {"state": "recalled"}, {"count": 0}, {"warning": "old"}])
def test_a_wording_is_not_used_for_a_result_of_another_kind(change):
    assert stock_answer(GOOD_NEWS, USUAL | change) == USUAL | change


@pytest.mark.parametrize(
    "answer",
    [
        lambda city, count, **_: f"{city} has {count}, which is {'many' if count > 1000 else 'few'}.",
        lambda city, count, **_: f"{city} has {count}, in 3 boxes.",
        lambda city, count, **_: f"{city} has {count}, as of Monday.",
        lambda city, **_: f"{city} has plenty.",
    ],
)
def test_what_the_agent_worked_out_is_not_repeated(answer):
    assert stock_answer(answer, USUAL) == USUAL


@pytest.mark.parametrize("deps", [{"name": "Ada"}, {"user": 17}])
def test_one_callers_name_never_reaches_another(deps):
    assert stock_answer("Ada, there are {count}.".format, USUAL, deps=deps, asked_by={"user": 18}) == USUAL
