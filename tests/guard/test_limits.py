"""Each limit, in each framework. The conformance suite has the plainest case of most."""

from dataclasses import replace
from itertools import count

import genai_prices
import pytest

from portact import DefinitionError, SafeReactAgent, action
from portact.run.usage import measure
from portact.testing import Endpoint, call, calls, say, turns
from portact.types.replies import Reply


def look(a: int, b: int = 0) -> str:
    """Look something up.

    Args:
        a: The row.
        b: The column.
    """
    return "nothing"


def paging(request):
    return call("look", a=len(request.results))


def test_r34_a_repeat_is_a_loop_whatever_the_order_of_its_keys(build, model, guarded):
    model.play(lambda r: call("look", a=1, b=2) if len(r.results) % 2 else call("look", b=2, a=1))
    result = guarded(build(look), max_steps=20).run("Go.")
    assert (result.stop_reason, len(model.requests), len(result.tool_calls)) == ("loop", 4, 3)


def test_r34_paging_is_no_loop(build, model, guarded):
    model.play(turns(*[paging] * 4, say("done")))
    assert guarded(build(look)).run("Go.").output == "done"


def test_polling_is_a_loop_only_once_its_result_stops_changing(build, model, guarded):
    def poll() -> str:
        """Say how far the job is."""
        return f"{min(next(progress), 5)} parts"

    progress = count(1)
    model.play(turns(call("poll")))
    result = guarded(build(poll), max_steps=20).run("Go.")
    assert (result.stop_reason, len(result.tool_calls)) == ("loop", 7)


def test_a_call_that_keeps_failing_is_a_loop(harness, model, guarded):
    @action
    def flaky() -> str:
        """Fail."""
        raise OSError("down")

    model.play(turns(call("flaky")))
    result = guarded(harness.agent([flaky], model.endpoint), max_steps=20, max_repeats=2).run("Go.")
    assert (result.stop_reason, [each.status for each in result.tool_calls]) == ("loop", ["failed"] * 2)


@pytest.mark.slow
def test_max_steps_may_be_above_the_frameworks_own_default(build, model, guarded):
    model.play(paging)
    result = guarded(build(look), max_steps=52, timeout=120).run("Go.")
    assert (result.stop_reason, len(model.requests)) == ("max_steps", 52)


def test_an_answer_on_the_last_step_stands(build, model, guarded):
    model.play(turns(paging, say("done")))
    assert guarded(build(look), max_steps=2).run("Go.").status == "answered"


def test_spending_limits_stop_the_next_thing_that_would_start(build, model, guarded):
    agent = build(look)
    for limits, reason, requests in [
        ({"max_tokens": 220}, "max_tokens", 2),
        ({"max_cost": 0.001}, "max_cost", 3),  # $0.00035 a request, at the listed price.
        ({"max_cost": 0.2, "prices": (1000, 0)}, "max_cost", 2),
    ]:
        model.play(paging)
        result = guarded(agent, **limits).run("Go.")
        assert (result.stop_reason, len(model.requests)) == (reason, requests), limits
        assert (result.usage.tokens, len(result.tool_calls)) == (110 * requests, requests - 1)


def test_an_unknown_price_is_not_zero(harness, model, guarded):
    agent = harness.build([harness.own_tool(look)], Endpoint(model.base_url, model="house-model"))
    model.play(turns(paging, say("done")))
    assert guarded(agent).run("Go.").usage.cost is None
    result = guarded(agent, max_cost=100).run("Go.")
    assert result.stop_reason == "max_cost" and "prices=" in str(result.error)


def test_an_estimate_is_the_same_in_equal_runs_and_grows_with_the_prompt(build, model, guarded):
    model.play([replace(say("done"), usage=None)])
    guard = guarded(build(look))
    first, second, longer = (guard.run(query).usage for query in ("Go.", "Go.", "Go." + "x" * 3000))
    assert first == second and first.estimated and first.cost > 0
    assert 900 <= longer.input_tokens - first.input_tokens <= 1100


@pytest.mark.parametrize("tokens", [(None, None), (0, 0), (50, 0), (-5, 3), ("many", 3)])
def test_usage_that_cannot_be_true_is_estimated(tokens):
    reply = Reply(text="Some words.", input_tokens=tokens[0], output_tokens=tokens[1])
    usage = measure("gpt-4o", "A prompt.", reply, None)
    assert usage.estimated and usage.input_tokens > 0 and usage.output_tokens > 0


@pytest.mark.parametrize("name", ["gpt-4o", "claude-sonnet-4-5", "anthropic/claude-sonnet-4-5", "sonar"])
@pytest.mark.parametrize("sent", [900, 16_000, 300_000])
def test_cost_is_what_the_price_table_says(name, sent):
    tokens = genai_prices.Usage(input_tokens=sent, output_tokens=70, cache_read_tokens=400)
    provider = "perplexity" if name == "sonar" else None  # It charges for each request as well.
    listed = genai_prices.calc_price(tokens, name.rpartition("/")[2], provider_id=provider).total_price
    reply = Reply(input_tokens=sent, output_tokens=70, cached_tokens=400)
    assert measure(f"{provider}/{name}" if provider else name, "", reply, None).cost == pytest.approx(
        float(listed)
    )


def test_tool_limits_refuse_a_turn_as_a_whole(harness, build, model, guarded):
    agent = build(look)
    script = turns(paging, calls(*(call("look", a=9, b=column) for column in range(3))), say("done"))
    for limits in ({"max_tool_calls": 3}, {"max_calls_per_tool": 3}, {"max_calls_per_tool": {"look": 3}}):
        model.play(script)
        result = guarded(agent, **limits).run("Go.")
        # Code shows its calls only as it makes them.
        ran = 3 if "Code" in harness.name else 1
        assert (result.stop_reason, len(result.tool_calls)) == ("max_tool_calls", ran), limits
    result = guarded(agent, max_tool_calls=4, max_calls_per_tool={"other": 0}).run("Go.")
    assert result.status == "answered"


@pytest.mark.parametrize(
    "faulty",
    [
        {"max_steps": 0},
        {"max_steps": 2.5},
        {"timeout": "30"},
        {"timeout": float("nan")},
        {"fallback_timeout": -1},
        {"max_cost": 0},
        {"prices": 3},
        {"max_calls_per_tool": {"look": -1}},
        {"max_repeats": True},
        {"accept": "yes"},
        {"breaker": True},
    ],
    ids=str,
)
def test_a_faulty_limit_is_refused_by_name(faulty):
    with pytest.raises(DefinitionError, match=next(iter(faulty))):
        SafeReactAgent(str.upper, **faulty)
