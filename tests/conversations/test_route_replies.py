import asyncio
import json

import pytest

from portact import (
    ActionError,
    DefinitionError,
    OutcomeUnknown,
    Plan,
    ProgressReport,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
)
from portact.events import TextArrived
from portact.policies import Decision
from portact.testing import say
from tests.conversations.shop import llm_for

ORDER = r"order (?P<order>\w+)"


@action(read_only=True)
def get_order(order: int, unit: str = "EUR") -> dict:
    """Get an order."""
    if order == 99:
        raise ActionError("No order 99")
    if order == 13:
        raise KeyError("table orders_v2")
    return {"id": order, "total": 12.5}


def ask(route, query, is_async=False):
    router = RouterAgent([route], default="default")
    return asyncio.run(router.arun(query)) if is_async else router.run(query)


def plan(*steps):
    return Plan(steps=[{"id": id, "action": name, "arguments": arguments} for id, name, arguments in steps])


async def worded_later(result, **arguments):
    return f"Order {arguments['order']:03d}: {result['total']:.2f} {arguments['unit']}"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        "Order {order:03d}: {result[total]:.2f} {unit}",
        lambda order, result: f"Order {order:03d}: {result['total']:.2f} EUR",
        worded_later,
    ],
)
def test_a_reply_gets_the_validated_arguments_and_the_result(reply, is_async):
    assert ask(Route(get_order, ORDER, reply=reply), "order 7", is_async).output == "Order 007: 12.50 EUR"


@pytest.mark.parametrize("is_async", [False, True])
def test_the_users_text_is_never_a_format(shop, is_async):
    query = "{result.__class__} {"
    assert ask(Route(shop.email, ".", reply="Sent {text}"), query, is_async).output == f"Sent {query}"
    assert ask(Route(str.upper, ".", reply="{query}={result}"), "{a}", is_async).output == "{a}={A}"


def test_a_reply_has_the_arguments_as_an_approver_changed_them(shop):
    refund = shop.refund.with_options(approver=lambda request: Decision(True, arguments={"order": 8}))
    assert ask(Route(refund, ORDER, reply="Refunded {order}"), "order 7").output == "Refunded 8"


@pytest.mark.parametrize(
    "reply", ["{ordr}", "{}", "{result", "{result:{unit}}", "{error}", lambda r: r, len, 3]
)
def test_a_faulty_reply_is_refused_when_the_route_is_made(reply):
    with pytest.raises(DefinitionError, match="Route to 'get_order': reply"):
        Route(get_order, ORDER, reply=reply)


def test_only_an_actions_own_error_is_the_answer_and_only_if_asked_for():
    route = Route(get_order, ORDER, error_reply="{error} ({order}).")
    result = ask(route, "order 99")
    assert (result.status, result.output) == ("answered", "No order 99 (99).")
    assert ask(route, "order 13").output == ask(route, "order x").output == "default"
    assert ask(Route(get_order, ORDER), "order 99").output == "default"


@pytest.mark.parametrize("error", [OutcomeUnknown("No reply"), TimeoutError()])
def test_an_unknown_outcome_is_never_the_answer(error):
    @action
    def pay(order: int) -> str:
        """Pay."""
        raise ActionError("It failed") from error

    assert ask(Route(pay, ORDER, error_reply="{error}"), "order 7").output == "default"


@pytest.mark.parametrize(("reply", "text"), [(None, '{"id":7,"total":12.5}'), ("Order {order}", "Order 7")])
def test_the_answer_is_streamed_once_as_text(reply, text):
    safe = SafeReactAgent(lambda query: None, fallback=RouterAgent([Route(get_order, ORDER, reply=reply)]))
    assert [event.text for event in safe.stream("order 7") if isinstance(event, TextArrived)] == [text]


def refund_route(shop, match=ORDER, **options):
    steps = plan(
        ("found", "get_order", {"order": {"$step": "order"}}),
        ("paid", "refund", {"order": {"$step": "found", "path": "id"}}),
    )
    return Route(steps, match, actions=[get_order, shop.refund], **options)


def test_a_plan_pauses_through_a_store_and_words_its_answer(shop, store):
    def guard():
        route = refund_route(shop, reply="{order}: {result}, {found[total]}", error_reply="{error}")
        return SafeReactAgent(RouterAgent([route]), store=store)

    paused = guard().run("order 7")
    assert ([each.tool for each in paused.approvals], shop.effects) == (["refund"], [])
    assert guard().resume(paused.token, True).output == "7: refunded order 7, 12.5"
    assert guard().run("order 99").output == "No order 99"
    assert guard().run("order 13").status == "failed"
    assert shop.effects == [("refund", 7)]


def test_a_models_choice_fills_a_plan_and_holds_after_a_pause(shop, store, model):
    model.play([say(json.dumps({"route": "plan", "arguments": {"order": "7"}})), say('{"route": "none"}')])
    safe = SafeReactAgent(RouterAgent([refund_route(shop, None)], llm_for(model)), store=store)
    result = safe.resume(safe.run("I want my money back").token, True)
    assert (result.output, result.usage.requests) == ("refunded order 7", 1)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_plan_checks_the_users_values_first_and_hides_no_effect_behind_an_error(shop, is_async):
    steps = plan(
        ("mail", "email", {"text": "hi"}),
        ("found", "get_order", {"order": {"$step": "order"}, "unit": {"$step": "unit"}}),
    )
    route = Route(
        steps, ORDER + "( in (?P<unit>.+))?", actions=[shop.email, get_order], error_reply="{error}"
    )
    assert (ask(route, "order x", is_async).output, shop.effects) == ("default", [])
    assert ask(route, "order 7", is_async).output == {"id": 7, "total": 12.5}

    def again(query):
        shop.email.invoke({"text": "hi"})

    result = SafeReactAgent(RouterAgent([route]), fallback=[again, ProgressReport()]).run("order 99")
    assert "This was done:\n- email (text: hi)" in result.output
    assert len(shop.effects) == 2


def test_faults_in_a_plans_route_are_found_when_it_is_made(shop):
    with pytest.raises(DefinitionError, match="'id' is no placeholder"):
        refund_route(shop, r"(?P<id>\d+)")
    with pytest.raises(DefinitionError, match="nothing fills order"):
        RouterAgent([refund_route(shop, "refund")])
    with pytest.raises(DefinitionError, match="no action 'ship'"):
        Route(plan(("a", "ship", {})), "ship", actions=[get_order])
    with pytest.raises(DefinitionError, match="no step 'order'"):
        refund_route(shop).target.run([get_order, shop.refund])
