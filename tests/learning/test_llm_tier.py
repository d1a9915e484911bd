"""The `llm=` tier, and the evaluation that measures it."""

import json

import pytest

from benchmarks.chains import __main__ as evaluation
from benchmarks.chains import shop as chains
from portact import LearnedRouter, SafeReactAgent
from portact.testing import Reply, call, say
from tests.learning import shop

REWORDED = "How far has the box for Hugo Rossi got?"


def choice(plan="track", **values):
    return say(json.dumps({"choice": {"plan": plan, "values": values}}))


def picks(request):
    return choice(name=shop.name_in(request.query))


@pytest.fixture
def router(llm):
    return shop.teach(LearnedRouter(shop.ACTIONS, 0.9, llm=llm))


def test_one_small_request_fills_a_plan_and_only_its_end_changes(router, model):
    model.play(picks)
    result = router.run(REWORDED)
    assert (result.output, result.learned, result.usage.requests) == (shop.answer_for("Hugo Rossi"), True, 1)
    router.run("Any news on the box for Gita Rossi?")
    first, second = model.requests
    assert first.messages[:-1] == second.messages[:-1] and first.query == REWORDED and len(first.text) < 500
    assert router.run("Where is the parcel of Hugo Rossi?").usage.requests == 0


@pytest.mark.parametrize(
    ("query", "reply"),
    [
        (REWORDED, choice("none")),
        (REWORDED, choice()),
        (REWORDED, choice(name="Ada Moss")),
        (REWORDED, choice(name="Hugo Rossi", town="box")),
        (REWORDED, say("[]")),
        ("Do not look for Hugo Rossi", choice(name="Hugo Rossi")),
    ],
)
def test_a_choice_that_the_question_does_not_bear_out_runs_nothing(router, model, query, reply):
    model.play([reply])
    result = router.run(query)
    assert (result.stop_reason, result.tool_calls) == ("rejected", [])


def ask_in_new_words(safe, router, count):
    results = []
    for word, name in zip(
        ["box", "packet", "crate", "carton", "bag", "sack"][:count], shop.NAMES[20:], strict=False
    ):
        results.append(safe.run(f"Locate {word} meant for {name}"))
        router.flush()
    return results


def test_before_a_working_agent_it_needs_a_good_record(router, model):
    model.play(picks)
    results = ask_in_new_words(SafeReactAgent(shop.agent, learn=router), router, 5)
    assert [result.learned for result in results] == [False] * 3 + [True] * 2
    model.play([choice("none")])
    declined = SafeReactAgent(shop.agent, learn=router).run(REWORDED)
    router.flush()
    assert (declined.status, declined.learned, len(model.requests)) == ("answered", False, 1)


def test_with_a_bad_record_it_is_not_even_a_fallback(router, model):
    model.play([choice(name="Locate")])
    assert not any(
        each.learned for each in ask_in_new_words(SafeReactAgent(shop.agent, learn=router), router, 4)
    )
    model.play(picks)
    assert (router.run(REWORDED).stop_reason, model.requests) == ("rejected", [])


def test_with_no_record_it_is_offered_no_side_effect(llm, model):
    actions = [*shop.ACTIONS[:2], shop.track.with_options(read_only=False)]
    model.play(picks)
    result = shop.teach(LearnedRouter(actions, 0.9, llm=llm, allow="track")).run(REWORDED)
    assert (result.stop_reason, model.requests) == ("rejected", [])


def test_it_words_an_answer_and_the_plain_value_stands_in_if_it_is_down(llm, model):
    router = shop.teach(LearnedRouter(shop.ACTIONS, 0.9, llm=llm), answers=False)
    value = shop.calls_for("Hugo Rossi")[-1]["result"]
    model.play([say("It is on its way."), Reply(status=500)])
    outputs = [router.run("Where is the parcel of Hugo Rossi?").output for _ in range(2)]
    assert outputs == ["It is on its way.", value] and value["city"] in model.requests[0].query


def knows_the_answers(request):
    """Answers every contestant rightly, except that as a ReAct agent it first makes an id up."""
    case = next(case for case in chains.questions() if case.query in request.text)
    if "Choose the plan" in request.text:
        return choice(case.calls[-1]["name"], **case.calls[0]["arguments"])
    if request.tools:
        replies = [
            call("loyalty_points", customer_id=12345),
            *(call(c["name"], c["arguments"]) for c in case.calls),
        ]
        return [*replies, say(case.answer)][len(request.results)]
    if "The steps:" in request.text:
        return say(case.answer)
    steps = [{"id": "0", "action": "find_customer", "arguments": case.calls[0]["arguments"]}]
    for number, each in enumerate(case.calls[1:]):
        arguments = {name: {"$step": str(number), "path": name} for name in each["arguments"]}
        steps.append({"id": str(number + 1), "action": each["name"], "arguments": arguments})
    return say(json.dumps({"steps": steps}))


@pytest.mark.slow
def test_the_evaluation_counts_each_contestant(model, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model.play(knows_the_answers)
    assert evaluation.main(["--model", "gpt-4o", "--base-url", model.base_url]) == 0
    out = capsys.readouterr().out
    for name, requests, invented, refused in [
        ("learned", 20, 0, 0),
        ("learned+grounded", 20, 0, 0),
        ("react", 90, 20, 0),
        ("react+grounded", 90, 0, 20),
        ("planner", 40, 0, 0),
        ("planner+grounded", 40, 0, 0),
    ]:
        [line] = [line for line in out.splitlines() if line.startswith(f"{name}: ")]
        assert f"20 of 20 right; {requests} requests" in line
        assert f"{invented} calls ran with an invented id, and {refused} were sent back" in line
    model.play([choice("none")])
    assert evaluation.main(["learned", "--model", "gpt-4o", "--base-url", model.base_url]) == 1
