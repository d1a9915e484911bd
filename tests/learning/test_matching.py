"""What is traced, learned and matched."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest

from portact import BaseAction, DefinitionError, LearnedRouter, Toolkit, action
from portact.text.mentions import mentions
from tests.learning import shop

NEW = "Where is the parcel of Hugo Rossi?"


@action(read_only=True)
def report(city: str, limit: int = 5, unit: str = "", owner_id: int = 0, extra: Any = None) -> str:
    """Report on a city."""
    return city


def taught(arguments, query="Report on {}", cities=shop.CITIES, deps=lambda city: None):
    router = LearnedRouter([report], 0.9)
    for city in cities:
        calls = [{"name": "report", "arguments": {"city": city, **arguments}}]
        router.learn(query.format(city), calls, deps=deps(city))
    return router


def arguments_for(router, query, **keywords):
    plan = router.match(query, **keywords)
    return plan and plan.steps[0].arguments


def test_a_chain_becomes_a_plan_with_links(learned):
    plan = learned.match(NEW)
    assert [step.arguments for step in plan.steps] == [
        {"name": "Hugo Rossi"},
        {"customer_id": {"$step": "find_customer", "path": "id"}},
        {"parcel": {"$step": "latest_order", "path": "parcel"}},
    ]
    assert plan.run(shop.ACTIONS).output == shop.calls_for("Hugo Rossi")[-1]["result"]
    before = learned.routes()
    assert all(learned.match(NEW) == plan for _ in range(12)) and learned.routes() == before


def test_it_abstains_until_its_record_is_long_enough():
    router = shop.teach(LearnedRouter(shop.ACTIONS), 12)
    assert router.match(NEW) is None and "needs 20 checks" in router.routes()[0].why_not_served
    assert shop.teach(router, 16).match(NEW) is not None and router.routes()[0].why_not_served is None


def test_an_agent_that_disagrees_with_itself_is_not_copied():
    router = LearnedRouter(shop.ACTIONS, 0.9)
    for number, query in enumerate(shop.questions(40)):
        calls = shop.calls_for(shop.name_in(query))
        router.learn(query, calls[:2] if number % 3 == 2 else calls)
    assert router.match(NEW) is None
    assert all(route.why_not_served for route in router.routes())


@pytest.mark.parametrize(
    "query",
    [
        "Don't track the latest order for Hugo Rossi",
        "Don\u2019t track the latest order for Hugo Rossi",
        "Track the latest order for Hugo Rossi and cancel it",
        "Track the latest order for Hugo Rossi And Ada Moss",
        "Track the latest order for Hugo Rossi if paid",
        "Track the latest order for Hugo Rossi yesterday",
        "Track the latest order for Hugo Rossi. Track the latest order for Ada Moss",
        "Track the first order for Hugo Rossi",
        "Cancel the latest order for Hugo Rossi",
        "Track the latest order for him",
        "Track the latest order for",
        "What is the capital of Peru?",
        "?",
        "\ud800",
        NEW * 100,
    ],
    ids=lambda query: ascii(query[:60]),
)
def test_a_changed_question_is_not_matched(learned, query):
    assert learned.match(query) is None


def test_values_are_spelt_as_the_agent_spells_them():
    router = LearnedRouter([report], 0.9)
    for number, city in enumerate(shop.CITIES, 6):
        arguments = {"city": city.upper(), "limit": str(number)}
        router.learn(f"Show {number} rows for {city}", [{"name": "report", "arguments": arguments}])
    assert arguments_for(router, "Show 250 rows for Oslo") == {"city": "OSLO", "limit": 250}


def test_values_inside_lists_and_objects_are_traced():
    router = LearnedRouter([report], 0.9)
    for number, city in enumerate(shop.CITIES, 30):
        arguments = {"city": city, "extra": {"near": [city, number]}}
        router.learn(f"Report on {city} within {number} km", [{"name": "report", "arguments": arguments}])
    assert arguments_for(router, "Report on Oslo within 9 km") == {
        "city": "Oslo",
        "extra": {"near": ["Oslo", 9]},
    }


def test_a_constant_needs_many_questions_and_a_default_is_none():
    assert arguments_for(taught({"limit": 5}, cities=shop.CITIES[:8]), "Report on Oslo") == {"city": "Oslo"}
    few = taught({"unit": "metric"}, cities=shop.CITIES[:9])
    assert few.match("Report on Oslo") is None and "10 different questions" in few.routes()[0].why_not_served
    assert arguments_for(taught({"unit": "metric"}), "Report on Oslo") == {"city": "Oslo", "unit": "metric"}


@dataclass
class Session:
    user: Any


class Opaque:
    def __init__(self):
        self.profile = {"regions": ["north"]}


@pytest.mark.parametrize(
    ("arguments", "deps", "why"),
    [
        ({"unit": date.today().isoformat()}, None, "clock"),
        ({"limit": date.today().year}, None, "clock"),
        ({"unit": "Tuesday"}, None, "clock"),
        ({"unit": "north"}, Session("north"), "deps"),
        ({"unit": "north"}, Opaque(), "deps"),
        ({"unit": "south"}, Opaque(), "deps"),
        ({"unit": "x" * 2001}, None, "too long"),
        ({"owner_id": 42}, None, "id"),
        ({"extra": {"$step": "a"}}, None, "complex"),
    ],
)
def test_a_value_from_the_clock_or_deps_is_never_served(arguments, deps, why):
    router = taught(arguments, deps=lambda city: deps)
    assert router.match("Report on Oslo", deps=deps) is None and why in router.routes()[0].why_not_served


def test_one_callers_constant_is_not_anothers():
    router = taught({"unit": "metric"}, deps=lambda city: Session(1))
    assert router.match("Report on Oslo", deps=Session(1)) and not router.match(
        "Report on Oslo", deps=Session(2)
    )
    assert taught({"unit": "metric"}, deps=lambda city: Session(hash(city))).match(
        "Report on Oslo", deps=Session(2)
    )


@pytest.mark.parametrize(
    ("calls", "why"),
    [
        ([{"name": "browse"}], "not one of the router's actions"),
        ([{"name": "report", "arguments": {"city": "Oslo"}}] * 21, "more than 20 calls"),
        (
            [
                {"name": "report", "arguments": {"city": "Oslo"}, "result": "See also Bergen."},
                {"name": "report", "arguments": '{"city": "Bergen"}'},
            ],
            "inside the text of a result",
        ),
    ],
)
def test_a_run_that_cannot_be_planned_says_why(calls, why):
    router = LearnedRouter([report])
    router.learn("Report on Oslo", calls)
    assert why in router.routes()[0].why_not_served


def test_a_side_effect_is_served_only_if_it_is_named():
    actions = [*shop.ACTIONS[:2], shop.track.with_options(read_only=False)]
    router = shop.teach(LearnedRouter(actions, 0.9))
    assert router.match(NEW) is None and "track is not read-only" in router.routes()[0].why_not_served
    plan = shop.teach(LearnedRouter(actions, 0.9, allow=["track"])).match(NEW)
    assert plan.steps[-1].after == ["latest_order"]


def test_a_value_that_the_schema_refuses_is_not_matched():
    schema = {"type": "object", "properties": {"city": {"enum": shop.CITIES}}}
    router = LearnedRouter([BaseAction.from_schema("visit", "Visit.", schema, dict, read_only=True)], 0.9)
    for city in shop.CITIES[:-1]:
        router.learn(f"Visit {city}", [{"name": "visit", "arguments": {"city": city}}])
    assert router.match("Visit Riga") and not router.match("Visit Oslo")


def test_scopes_share_nothing_and_default_to_those_of_the_actions():
    router = shop.teach(
        LearnedRouter(Toolkit(shop.ACTIONS, scope=lambda deps: deps.user), 0.9), deps=Session("a")
    )
    assert router.match(NEW, deps=Session("a")) and not router.match(NEW, deps=Session("b"))
    assert [route.scope for route in router.routes()] == ["a"] and router.routes(deps=Session("b")) == []
    for deps in (None, Session([])):
        with pytest.raises(DefinitionError, match="scope"):
            router.match(NEW, deps=deps)


def test_new_wording_is_served_once_the_scored_record_is_long_enough():
    router = shop.teach(LearnedRouter(shop.ACTIONS, 0.9), 40)
    assert router.match("Please track the latest order for Hugo Rossi").steps[0].arguments == {
        "name": "Hugo Rossi"
    }


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 1},
        {"precision": "high"},
        {"audit": 0},
        {"max_runs": None},
        {"name": 1},
        {"allow": ["refund"]},
        {"llm": "gpt-4o"},
        {"store": "redis://"},
        {"scope": "tenant"},
        {"reply": "{result}"},
        {"reply": {"refund": "{result}"}},
        {"reply": {"track": "{town}"}},
    ],
    ids=str,
)
def test_a_faulty_option_is_named(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        LearnedRouter(shop.ACTIONS, **options)


@pytest.mark.parametrize(
    ("query", "calls"),
    [(7, []), ("Hi", "track"), ("Hi", [{}]), ("Hi", [{"name": "track", "arguments": "{"}])],
)
def test_a_faulty_run_is_refused(query, calls):
    with pytest.raises(DefinitionError, match="Give"):
        LearnedRouter(shop.ACTIONS).learn(query, calls)


@pytest.mark.parametrize(
    ("value", "text", "is_found"),
    [
        (12, "order 12.", True),
        (12, "ORD-12", True),
        (12, "order 123 or 3.12 or 12.5", False),
        (1200, "1,200 euros", True),
        (3, "Three stars", True),
        ("ann", "Hannah", False),
        ("東京", "東京の天気", True),
    ],
)
def test_a_mention_is_of_whole_words_or_numbers(value, text, is_found):
    assert any(mentions(value, text)) == is_found


def test_a_command_is_not_taken_for_the_question_whose_words_it_has():
    router = LearnedRouter(
        [action(lambda: "Fraud.", name="reason", description="Say why.", read_only=True)], 0.9
    )
    for query in ["Why did you freeze my account?", "Why is my account frozen?"] * 20:
        router.learn(query, [{"name": "reason"}])
    assert router.match("Please, why did you freeze my account?") and not router.match("Freeze my account")
