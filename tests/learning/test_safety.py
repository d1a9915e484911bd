"""What a router must not serve: another caller's data, the wrong branch, a negation or a stale value."""

from itertools import count, cycle

import pytest

from portact import LearnedRouter, ReActAgent, SafeReactAgent, action
from portact.agents.learning.knowledge import Knowledge
from portact.stores import MemoryStore
from portact.testing import call, harnesses, say, turns
from tests.learning import shop
from tests.learning.test_matching import report, taught
from tests.learning.test_serving import NEW, down

pytestmark = pytest.mark.slow


def tenant(deps):
    return deps["tenant"]


NORTH, SOUTH = {"tenant": "north"}, {"tenant": "south"}


def test_the_guards_scope_keeps_its_callers_apart(tmp_path):
    router, options = LearnedRouter(shop.ACTIONS, 0.9), {"store": MemoryStore(), "scope": tenant}
    safe = SafeReactAgent(shop.agent, learn=router, **options)
    for query in shop.questions(7):
        safe.run(query, deps=NORTH)
        router.flush()
    for guard in (
        SafeReactAgent(down, learn=router, **options),
        SafeReactAgent(down, fallback=router, **options),
    ):
        assert [guard.run(NEW, deps=deps).learned for deps in (NORTH, SOUTH)] == [True, False]
    assert not SafeReactAgent(down, learn=router).run(NEW, deps=NORTH).learned
    assert router.match(NEW, deps=NORTH) and router.forget(deps=SOUTH) == 0
    shop.teach(router, 1).save(tmp_path / "routes.json")
    assert LearnedRouter.load(tmp_path / "routes.json", shop.ACTIONS, scope=tenant).match(NEW, deps=NORTH)


def test_a_routers_own_scope_comes_before_the_guards(learned, caplog):
    shared = shop.teach(LearnedRouter(shop.ACTIONS, 0.9, scope=lambda deps: "all"))
    assert SafeReactAgent(down, learn=shared, store=MemoryStore(), scope=tenant).run(NEW, deps=SOUTH).learned
    safe = SafeReactAgent(down, learn=learned, store=MemoryStore(), scope=tenant)
    assert "learned with no scope" in caplog.text and not safe.run(NEW, deps=SOUTH).learned


def test_one_user_with_many_request_ids_is_one_caller():
    requests = count()
    router = taught({"unit": "metric"}, deps=lambda city: {"user": 1, "request": next(requests)})
    assert router.match("Report on Oslo", deps={"user": 1, "request": 99})
    assert not router.match("Report on Oslo", deps={"user": 2, "request": 1})


def test_a_value_that_was_always_the_callers_own_must_be_so_again():
    router = LearnedRouter([shop.latest_order], 0.9)
    for user in range(100, 108):
        calls = [{"name": "latest_order", "arguments": {"customer_id": user}}]
        router.learn(f"Latest order of customer {user}", calls, deps={"user": user})
    assert router.match("Latest order of customer 300", deps={"user": 300})
    assert not router.match("Latest order of customer 100", deps={"user": 300})


@pytest.mark.parametrize(
    "arguments",
    [
        {"unit": "30 December"},
        {"unit": "Dec 30"},
        {"unit": "12/30"},
        {"unit": "FY2019"},
        {"unit": "mercredi"},
        {"extra": {"day_from": 30}},
        {"extra": {"date": {"from": 30}}},
        {"extra": {"since": 14}},
        {"extra": {"is_weekend": True}},
    ],
    ids=str,
)
def test_a_date_in_any_form_is_no_constant(arguments):
    assert "clock" in taught(arguments, cities=["Lyon"]).routes()[0].why_not_served


def test_a_constant_that_holds_a_value_of_deps_is_not_kept():
    [route] = taught({"unit": "shop = 'north'"}, cities=["Lyon"], deps=lambda city: NORTH).routes()
    assert "north" not in route.model_dump_json()


def answered(answer, results, now, query="Order {}"):
    """Teach one run for each result, and give the answer for the result `now`."""

    @action(read_only=True)
    def order(number: int) -> dict:
        """Get an order."""
        return now

    router = LearnedRouter([order], 0.9)
    for number, result in enumerate(results, 50):
        calls = [{"name": "order", "arguments": {"number": number}, "result": result}]
        router.learn(query.format(number), calls, answer=answer.format(**result))
    return router.run(query.format(99)).output


def test_a_part_of_one_result_is_not_kept_as_fixed_text():
    results = [{"name": f"Ada {last}"} for last in shop.LAST]
    assert answered("Hello Ada! It is for {name}.", results, {"name": "Ada Lu"}).endswith("for Ada Lu.")
    assert answered("Hello Ada! It is for {name}.", results, {"name": "Ben Lu"}) == {"name": "Ben Lu"}


def test_a_wording_is_not_used_for_a_new_status_that_it_quotes():
    results, answer = [{"status": "sent"}, {"status": "packed"}] * 3, "It is {status}, and will come soon."
    assert answered(answer, results, {"status": "sent"}) == "It is sent, and will come soon."
    assert answered(answer, results, {"status": "lost"}) == {"status": "lost"}


def test_a_wording_is_not_used_for_another_value_than_the_one_that_all_its_runs_had():
    router = LearnedRouter([report], 0.9)
    for limit in range(6, 12):
        calls = [{"name": "report", "arguments": {"city": "Lyon", "limit": limit}, "result": "Lyon"}]
        router.learn(f"Show {limit} rows for Lyon", calls, answer="Lyon is in France.")
    assert router.run("Show 30 rows for Lyon").output == "Lyon is in France."
    assert router.run("Show 30 rows for Oslo").output == "Oslo"


OPEN = {"id": 7, "status": "Open", "is_paid": False, "total": 20, "city": "Lyon"}


def cancelling(found, *, read_only=False, wrap=lambda order: order):
    """A router that has seen open orders looked up and cancelled, and the list of what it cancels."""
    cancelled = []

    @action(read_only=True)
    def find(name: str):
        """Find an order."""
        return found

    @action(read_only=read_only)
    def cancel(id: int) -> None:
        """Cancel an order."""
        cancelled.append(id)

    router = LearnedRouter([find, cancel], 0.9, allow="cancel")
    for id, name in enumerate(shop.NAMES[:7], 100):
        looked_up = {"name": "find", "arguments": {"name": name}, "result": wrap(OPEN | {"id": id})}
        router.learn(f"Cancel the order of {name}", [looked_up, {"name": "cancel", "arguments": {"id": id}}])
    return router, cancelled


@pytest.mark.parametrize(
    ("change", "is_served"),
    [
        ({"total": 35, "city": "Oslo"}, True),
        ({"status": "Shipped"}, False),
        ({"is_paid": True}, False),
        ({"total": 0}, False),
        ({"hold": "fraud"}, False),
    ],
    ids=str,
)
@pytest.mark.parametrize("read_only", [False, True])
def test_a_plan_stops_at_a_result_on_which_the_agent_might_choose_otherwise(change, is_served, read_only):
    router, cancelled = cancelling(OPEN | change, read_only=read_only)
    result = SafeReactAgent(lambda query: "No.", learn=router).run("Cancel the order of Hugo Rossi")
    assert (result.learned, cancelled) == (is_served, [7] * is_served)


def test_results_whose_keys_always_differ_stop_no_plan():
    router, cancelled = cancelling(
        {"id": 7, "o7": 1}, wrap=lambda order: {"id": order["id"], f"o{order['id']}": 1}
    )
    assert router.run("Cancel the order of Hugo Rossi").learned and cancelled == [7]


@pytest.mark.parametrize(("state", "is_served"), [("open", True), ("shipped", False)])
def test_a_result_in_words_may_stop_a_plan_too(state, is_served):
    @action(read_only=True)
    def check(id: int) -> str:
        """Check an order."""
        return f"Order {id} is {state}."

    router = LearnedRouter([check, report], 0.9)
    for id, city in enumerate(shop.CITIES[:7], 100):
        checked = {"name": "check", "arguments": {"id": id}, "result": f"Order {id} is open."}
        router.learn(
            f"Send the order {id} to {city}", [checked, {"name": "report", "arguments": {"city": city}}]
        )
    assert router.run("Send the order 7 to Oslo").learned == is_served


def test_no_side_effect_is_made_on_the_first_of_several_matches():
    router, cancelled = cancelling([OPEN, OPEN | {"id": 8}], wrap=lambda order: [order])
    assert "several items" in str(router.run("Cancel the order of Hugo Rossi").error) and cancelled == []


def test_the_agent_is_told_of_a_side_effect_of_the_plan_that_it_takes_over_from(model, llm):
    router, cancelled = cancelling(OPEN)
    model.play([say("It is cancelled.")])
    safe = SafeReactAgent(ReActAgent(llm, router.actions), learn=router, accept=lambda r: "It" in r.output)
    result = safe.run("Cancel the order of Hugo Rossi")
    assert (result.status, len(model.requests[0].results), cancelled) == ("answered", 2, [7])
    assert [message["role"] for message in result.messages].count("tool") == 2
    assert [(route.runs, route.why_not_served) for route in router.routes()] == [(7, None)]


def asked_in(wordings, values, *, read_only=True):
    """A router with a long record of some wordings for `cancel`, and of others for three more actions."""

    def do(what: str) -> str:
        return "Done."

    names = ["cancel", "first", "second", "third"]
    actions = [action(do, name=name, description=name, read_only=read_only) for name in names]
    router = LearnedRouter(actions, 0.9, allow=names)
    for name, wording, value in zip([*names * 12], cycle(wordings), cycle(values)):
        router.learn(wording.format(value), [{"name": name, "arguments": {"what": value}}])
    return router


NUMBERS = ["11", "12", "13", "14", "15"]


@pytest.mark.parametrize(
    ("wordings", "changed"),
    [
        (
            [
                "Je veux annuler la commande {}",
                "Je ne vois pas le colis {}",
                "Ne facture pas {}",
                "Ne livre pas {}",
            ],
            "Je ne veux pas annuler la commande 77",
        ),
        (
            [
                "Bitte storniere Bestellung {}",
                "Ich finde nicht {}",
                "Es geht nicht mit {}",
                "Zahle nicht für {}",
            ],
            "Bitte storniere nicht Bestellung 77",
        ),
        (
            ["Quiero anular el pedido {}", "Nunca vi la factura {}", "Nunca llegó {}", "Nunca pagué {}"],
            "Nunca quiero anular el pedido 77",
        ),
        (
            ["Chcę anulować zamówienie {}", "Wcale brak {}", "Wcale znikła {}", "Wcale zepsuty {}"],
            "Wcale chcę anulować zamówienie 77",
        ),
    ],
    ids=["French", "German", "Spanish", "no word of any list"],
)
def test_in_another_language_no_word_may_stand_in_a_new_place(wordings, changed):
    router = asked_in(wordings, NUMBERS)
    assert router.match(wordings[0].format(77)) and not router.match(changed)


@pytest.mark.parametrize("value", ["kaffee nicht", "kaffee morgen"])
def test_in_another_language_a_value_swallows_no_word(value):
    wordings = ["Bestelle {}", "Zähle {}", "Suche {}", "Wiege {}"]
    router = asked_in(wordings, ["grünen tee", "reis", "roten wein", "salz", "braunen zucker"])
    assert router.match("Bestelle kaffee") and not router.match(f"Bestelle {value}")


@pytest.mark.parametrize("read_only", [True, False])
def test_only_a_route_with_no_side_effect_takes_new_wording(read_only):
    wordings = ["Cancel the order {}", "Find {}", "Show {}", "Pay the {}"]
    router = asked_in(wordings, NUMBERS, read_only=read_only)
    assert router.match("Cancel the order 77")
    assert bool(router.match("Can I cancel the order 77?")) == read_only


def test_a_run_that_gave_up_on_a_refused_call_is_not_learned(model, llm):
    router = LearnedRouter(shop.ACTIONS)
    model.play(turns(call("find_customer", name="Ada Moss"), call("latest_order"), say("I cannot.")))
    SafeReactAgent(ReActAgent(llm, shop.ACTIONS), learn=router).run("Order of Ada Moss")
    assert router.routes() == []


def test_a_fault_in_matching_leaves_the_question_to_the_agent(learned, monkeypatch):
    monkeypatch.setattr(Knowledge, "match", lambda *_: 1 / 0)
    assert SafeReactAgent(shop.agent, learn=learned).run(NEW).status == "answered"


def test_an_action_that_the_caller_may_not_use_is_not_served():
    actions = [*shop.ACTIONS[:2], shop.track.with_options(available=lambda deps: deps == NORTH)]
    safe = SafeReactAgent(lambda query: "No.", learn=shop.teach(LearnedRouter(actions, 0.9)))
    assert [safe.run(NEW, deps=deps).learned for deps in (NORTH, SOUTH)] == [True, False]


@pytest.mark.parametrize("store", [None, MemoryStore()])
def test_a_run_that_its_framework_paused_for_a_person_is_not_learned(model, store):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    agent = create_agent(
        ChatOpenAI(model="gpt-4o", base_url=model.base_url, api_key="unused"),
        [shop.track.as_langchain_tool()],
        middleware=[HumanInTheLoopMiddleware({"track": True})],
        checkpointer=InMemorySaver(),
    )
    router = LearnedRouter(shop.ACTIONS)
    model.play(turns(call("track", parcel="PK-3"), say("Turin.")))
    safe = SafeReactAgent(agent, timeout=120, learn=router, store=store)
    answer = {"decisions": [{"type": "approve"}]} if store is None else True
    assert safe.resume(safe.run("Track PK-3"), answer).output == "Turin." and router.routes() == []


def test_as_a_fallback_it_serves_no_question_with_a_frameworks_own_history(learned, model):
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart

    from portact.testing import Reply

    history = [ModelRequest.user_text_prompt("Only last year's."), ModelResponse([TextPart("Yes.")])]
    model.play([Reply(status=401)])
    agent = harnesses("pydantic_ai")[0].agent(shop.ACTIONS, model.endpoint)
    safe = SafeReactAgent(agent, timeout=120, fallback=learned)
    assert safe.run(NEW).learned and not safe.run(NEW, message_history=history).learned
