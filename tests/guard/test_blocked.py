"""A refusal is no failure: no fallback runs, and no breaker counts it."""

import pytest

from portact import (
    LLM,
    CircuitBreaker,
    DefinitionError,
    ReActAgent,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
)
from portact.run.run import active_run
from portact.testing import call, say


class Forbidden(Exception):
    pass


def refuses(query):
    raise Forbidden("no fireworks")


def wraps_the_refusal(query):
    try:
        refuses(query)
    except Forbidden as error:
        raise RuntimeError("the node failed") from error


def fails(query):
    raise RuntimeError


def guarded(agent, **options):
    return SafeReactAgent(agent, **{"fallback": lambda query: "shipped", "blocked_by": Forbidden, **options})


@pytest.mark.parametrize(
    "agent",
    [
        refuses,
        wraps_the_refusal,
        SafeReactAgent(refuses, fallback=lambda query: "shipped"),
        SafeReactAgent(fails, fallback=refuses),
        RouterAgent([Route(refuses, match=".")], default="shipped"),
    ],
)
def test_a_refusal_ends_the_run(agent):
    result = guarded(agent).run("Ship fireworks.")
    assert (result.status, result.stop_reason, result.output, len(result.attempts)) == (
        "failed",
        "blocked",
        None,
        1,
    )


def test_an_inner_guards_refusal_stops_the_outer_one():
    assert (
        SafeReactAgent(guarded(refuses), fallback=lambda query: "shipped").run("Go.").stop_reason == "blocked"
    )


def test_a_refusal_by_a_fallback_stops_those_after_it():
    result = guarded(fails, fallback=[refuses, lambda query: "shipped"]).run("Go.")
    assert [each.stop_reason for each in result.attempts] == ["error", "blocked"]
    assert (result.stop_reason, type(result.error)) == ("blocked", Forbidden)


async def forbid(call, proceed):
    raise Forbidden


@pytest.mark.parametrize(
    "options", [{}, {"timeout": 5}, {"policies": [forbid]}], ids=["body", "timed", "policy"]
)
def test_a_refusal_inside_an_action_is_not_handed_to_the_model(model, options):
    ship = action(lambda: refuses(""), name="ship", **options)
    model.play([call("ship"), say("I could not.")])
    result = guarded(ReActAgent(LLM("scripted", api_base=model.base_url), [ship])).run("Go.")
    assert (result.stop_reason, result.usage.requests, result.tool_calls[0].status) == (
        "blocked",
        1,
        "failed",
    )


def test_a_function_cannot_go_on_past_a_refusal_inside_an_action():
    ship = action(lambda: refuses(""), name="ship")
    assert guarded(lambda query: ship.invoke().text).run("Go.").stop_reason == "blocked"


def test_refusals_do_not_open_the_circuit():
    guard = guarded(refuses, breaker=CircuitBreaker(failures=1))
    assert [guard.run("Go.").stop_reason for _ in range(3)] == ["blocked"] * 3


def test_blocked_by_takes_only_exception_classes():
    with pytest.raises(DefinitionError, match="exception class"):
        guarded(refuses, blocked_by=[Forbidden("an instance")])


@pytest.mark.parametrize(("answer", "ending"), [("I may not.", None), ("", "blocked")])
def test_after_a_denied_call_the_agent_may_answer_but_no_fallback_starts(answer, ending):
    def agent(query):
        active_run().note_denied_call()
        return answer

    result = guarded(agent).run("Go.")
    assert (result.stop_reason, len(result.attempts)) == (ending, 1)


@pytest.mark.parametrize(
    "ask", [SafeReactAgent.run_with_fallback, lambda inner, query: inner.run(query).output]
)
def test_a_refusal_that_only_an_inner_guard_knows_starts_no_outer_fallback(ask):
    inner = guarded(refuses)
    result = guarded(lambda query: ask(inner, query), blocked_by=()).run("Ship.")
    assert (result.status, result.stop_reason, result.output) == ("failed", "blocked", None)
