"""`RouterAgent`: rules, then one model call, then the default."""

import asyncio
import json
import math
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from pydantic import BaseModel

from portact import LLM, ActionError, Route, RouterAgent, SafeReactAgent, action, events
from portact.errors import DefinitionError
from portact.testing import Reply, ScriptedModel, say

SORRY = "Sorry."
ROOT = r"root of (?P<number>-?[\d.]+)"


@action(read_only=True)
def root(number: float) -> float:
    """Compute a square root."""
    if number < 0:
        raise ActionError("number must not be negative")
    return math.sqrt(number)


class Place(BaseModel):
    city: str


@action(read_only=True)
async def weather(place: Place, days: int = 1) -> str:
    """Forecast the weather."""
    return f"{days} days of rain in {place.city}"


def chat(query):
    """Small talk."""
    return f"You said: {query}"


def choice(route, **arguments):
    return say(json.dumps({"route": route, "arguments": arguments}))


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda agent, query, **options: agent.run(query, **options)
    return lambda agent, query, **options: asyncio.run(agent.arun(query, **options))


@pytest.fixture
def model():
    with ScriptedModel([choice("none")]) as model:
        yield model


@pytest.fixture
def router(model):
    routes = [Route(root, match=ROOT), Route(weather, match="weather"), Route(chat)]
    return RouterAgent(routes, LLM("gpt-4o", api_base=model.base_url, retries=0), SORRY)


def test_named_groups_become_validated_arguments(run):
    result = run(RouterAgent([Route(root, match=ROOT)]), "What is the square root of 6.25?")
    assert (result.status, result.output, result.usage.requests) == ("answered", 2.5, 0)
    assert [(c.name, c.arguments, c.status) for c in result.tool_calls] == [("root", {"number": 6.25}, "ok")]


def test_a_number_may_end_the_sentence():
    assert RouterAgent([Route(root, match=ROOT)]).run("Give the root of 16.").output == 4


def test_the_first_rule_that_fits_wins(run):
    async def shout(query):
        return query.upper()

    router = RouterAgent(
        [
            Route(shout, match=lambda query: query.endswith("!")),
            Route(RouterAgent([Route(root, match=ROOT)]), match=re.compile("ROOT", re.IGNORECASE)),
            Route(chat, match=""),
        ]
    )
    assert [run(router, q).output for q in ("root of 4!", "root of 4", "")] == ["ROOT OF 4!", 2, "You said: "]


def test_a_lone_text_parameter_gets_the_query_and_an_unmatched_group_its_default():
    @action
    def search(text: str, limit: int = 5) -> list:
        """Search."""
        return [text, limit]

    router = RouterAgent([Route(search, match=r"find(?: (?P<limit>\d+))?")])
    assert [router.run(q).output for q in ("find 2 cats", "find")] == [["find 2 cats", 2], ["find", 5]]


@pytest.mark.parametrize("value", [0, False, []])
def test_a_falsy_result_is_an_answer(value):
    result = RouterAgent([Route(action(lambda: value, name="give"), match="")], default=SORRY).run("x")
    assert (result.status, result.output) == ("answered", value)


@pytest.mark.parametrize(
    ("default", "output"),
    [(SORRY, SORRY), (chat, "You said: hi"), (RouterAgent([], default="inner"), "inner")],
)
def test_the_default_answers_when_nothing_fits(run, default, output):
    result = run(RouterAgent([Route(root, match=ROOT)], default=default), "hi")
    assert (result.status, result.output) == ("answered", output)


def test_with_no_default_the_run_fails(run):
    result = run(RouterAgent([Route(root, match=ROOT)]), "hi")
    assert (result.status, result.stop_reason, result.output) == ("failed", "rejected", None)
    assert "no route" in str(result.error)


@pytest.mark.parametrize(("query", "cause"), [("root of -1", "negative"), ("root of 1.2.3", "number")])
def test_a_route_that_fails_is_no_answer(run, query, cause):
    assert run(RouterAgent([Route(root, match=ROOT)]), query).status == "failed"
    result = run(RouterAgent([Route(root, match=ROOT)], default=SORRY), query)
    assert (result.status, result.output, result.stop_reason) == ("fallback", SORRY, "error")
    assert cause in str(result.error)


def test_a_predicate_that_raises_goes_to_the_default(run):
    result = run(RouterAgent([Route(chat, match=lambda query: 1 / 0)], default=SORRY), "hi")
    assert result.output == SORRY and isinstance(result.error, ZeroDivisionError)


def test_a_hung_route_is_given_up(run):
    released = threading.Event()
    router = RouterAgent([Route(lambda query: released.wait(30), match="")], default=SORRY, timeout=0.5)
    result = run(router, "hi")
    released.set()
    assert (result.stop_reason, result.output) == ("timeout", SORRY)


def test_history_and_deps_reach_a_route():
    router = RouterAgent([Route(lambda query, history, deps: [len(history), deps], match="")])
    assert router.run("hi", history=[{"role": "user", "content": "a"}], deps="me").output == [1, "me"]


def test_its_events_say_the_answer_once():
    kinds = [
        type(event) for event in RouterAgent([Route(root, match=ROOT)], default=SORRY).stream("root of -1")
    ]
    assert kinds == [
        events.ToolStarted,
        events.ToolEnded,
        events.Stopped,
        events.FallbackStarted,
        events.TextArrived,
        events.Finished,
    ]


def test_threads_get_their_own_answers():
    router = RouterAgent([Route(root, match=ROOT)])
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(lambda n: router.run(f"root of {n * n}").output, range(100))) == list(range(100))


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: Route(root, match="("), "no regular expression"),
        (lambda: Route(root, match=3), "predicate"),
        (lambda: Route(root, match="(?P<n>.)"), "Name groups after: number"),
        (lambda: Route("root"), "function of the query"),
        (lambda: RouterAgent([root]), r"Route\("),
        (lambda: RouterAgent(Route(chat)), "is a list"),
        (lambda: RouterAgent([Route(root, match="root")]), "nothing fills number"),
        (lambda: RouterAgent([], llm="gpt-4o"), r"LLM\("),
    ],
)
def test_a_wrong_definition_names_its_remedy(make, remedy):
    with pytest.raises(DefinitionError, match=remedy):
        make()


def test_a_rule_costs_no_model_call(router, model):
    assert (router.run("root of 9").output, model.requests) == (3, [])


def test_one_call_picks_the_route_and_fills_its_arguments(router, model, run):
    model.play([reply := choice("weather", place={"city": "Oslo"}, days=2)])
    result = run(router, "Will it rain in Oslo?")
    assert (result.status, result.output, result.usage.requests) == ("answered", "2 days of rain in Oslo", 1)
    [request] = model.requests
    assert all(text in request.text for text in ("square root", "Forecast the weather.", "Small talk."))
    schema = jsonschema.Draft202012Validator(request.body["response_format"]["json_schema"]["schema"])
    assert schema.is_valid(json.loads(reply.text))
    assert not schema.is_valid({"route": "rm", "arguments": {}})
    assert not schema.is_valid({"route": "root", "arguments": {"number": "many"}})


def test_the_model_may_pick_a_function_or_nothing(router, model):
    model.play([choice("chat"), choice("none")])
    assert [router.run("hi").output, router.run("hi").output] == ["You said: hi", SORRY]


def test_a_rule_that_leaves_arguments_open_offers_only_its_route(router, model):
    model.play([choice("weather", place={"city": "Lima"})])
    assert router.run("weather in Lima").output == "1 days of rain in Lima"
    assert "square root" not in model.requests[0].text


@pytest.mark.parametrize("bad", [choice("rm"), choice("root", number="many"), say("[]"), say("Use root.")])
def test_an_invalid_choice_runs_nothing_and_is_asked_for_once_more(router, model, bad):
    model.play([bad, choice("root", number=4)])
    assert router.run("racine de 4").output == 2
    model.play([bad])
    result = router.run("racine de 4")
    assert (result.status, result.output, result.tool_calls, len(model.requests)) == (
        "fallback",
        SORRY,
        [],
        2,
    )


def test_a_model_that_fails_leaves_it_to_the_default(router, model, run):
    model.play([Reply(status=500)])
    result = run(router, "hi")
    assert (result.status, result.output, result.error.status_code) == ("fallback", SORRY, 500)


def test_the_model_reads_only_what_was_said_before(router, model):
    said = [{"role": "user", "content": "Oslo?"}, {"role": "assistant", "content": "Rain."}]
    calling = [{"role": "assistant", "tool_calls": [{}]}, {"role": "tool", "content": "x"}, object()]
    router.run("And Lima?", history=[said[0], *calling, said[1]])
    assert model.requests[0].messages[1:] == [*said, {"role": "user", "content": "And Lima?"}]


def test_routes_of_one_name_stay_apart(model):
    routes = [Route(lambda query: "a", description="A"), Route(lambda query: "b", description="B")]
    model.play(lambda request: choice(re.search(r"- (\w+): B", request.text)[1]))
    assert RouterAgent(routes, LLM("gpt-4o", api_base=model.base_url)).run("hi").output == "b"


def test_it_serves_as_a_fallback(router, model, run):
    model.play([choice("root", number=4)])
    result = run(SafeReactAgent(lambda query: "", fallback=router), "racine de 4")
    assert (result.status, result.stop_reason, result.output) == ("fallback", "empty_answer", 2)
    assert result.usage.requests == 1
