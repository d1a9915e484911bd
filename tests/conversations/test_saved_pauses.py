"""With a store, a run pauses for approval, and any guard on that store resumes it once."""

import asyncio
import json
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from portact import (
    DataError,
    DefinitionError,
    PlanAndExecuteAgent,
    ResumeError,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
    events,
)
from portact.concurrency.cancel_scope import time_left
from portact.policies import Decision
from portact.stores import StoreUnavailable
from portact.testing import Reply, call, calls, say
from tests.conversations.shop import in_turns, is_valid, llm_for, own_agent

MAIL_THEN_REFUND = in_turns(call("email", text="Hi"), call("refund", order=7))
BOTH = [("email", "Hi"), ("refund", 7)]


@pytest.fixture
def guard(shop, model, store):
    """Builds the guard afresh each time, as another process would."""
    model.play(MAIL_THEN_REFUND)
    return lambda **options: SafeReactAgent(own_agent(shop.actions, model), store=store, **options)


def test_another_guard_resumes_by_token_with_fresh_deps(guard, shop, model, store):
    paused = guard().run("Refund 7.", deps={"key": "first-secret"})
    [approval] = paused.approvals
    assert (paused.status, approval.tool, approval.arguments["order"]) == ("paused", "refund", 7)
    assert (paused.stop_reason, shop.effects, len(model.requests)) == (None, BOTH[:1], 2)
    assert guard().pending(paused.token) == [approval]

    result = guard().resume(paused.token, True, deps={"key": "second-secret"})
    assert (result.status, result.output) == ("answered", "sent as mail 1 | refunded order 7")
    assert (shop.effects, shop.deps) == (BOTH, [{"key": "second-secret"}])
    assert shop.tickets == [approval.arguments["ticket"]]
    assert (result.usage.requests, len(model.requests), guard().pending(paused.token)) == (3, 3, [])
    assert "secret" not in "".join(store.texts)


def test_the_paused_result_itself_keeps_its_deps_and_a_copy_does_not(guard, shop):
    paused = guard().run("Refund 7.", deps="session")
    assert pickle.loads(pickle.dumps(paused))._pause is None
    guard().resume(paused, True)
    assert shop.deps == ["session"]


def test_racing_resumes_all_get_the_first_one_s_result(guard, shop):
    token = guard().run("Refund 7.").token
    shop.after_effect = lambda name: time.sleep(0.1)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: each.resume(token, True), [guard() for _ in range(4)]))
    results.append(guard().resume(token, False))
    assert shop.effects == BOTH
    assert all(result == results[0] and result.messages == results[0].messages for result in results)


@pytest.mark.parametrize(
    ("decision", "effects", "told"),
    [
        (False, [], "refused"),
        (Decision(False, reason="Too late."), [], "Too late."),
        ({"approved": True, "arguments": {"order": 8}}, [("refund", 8)], "changed these arguments"),
        (Decision(True, {"order": "eight"}), [], "did not run"),
    ],
)
def test_decisions(guard, shop, decision, effects, told):
    paused = guard().run("Refund 7.")
    result = guard().resume(paused.token, {paused.approvals[0].id: decision})
    assert shop.effects[1:] == effects
    assert told in result.output


@pytest.mark.parametrize("answer", [None, "yes", 1, {}, {"other": True}, {"approved": "yes"}])
def test_an_unfit_answer_leaves_the_pause_open(guard, shop, answer):
    token = guard().run("Refund 7.").token
    with pytest.raises(ResumeError):
        guard().resume(token, answer)
    assert shop.effects == BOTH[:1]
    assert guard().resume(token, True).status == "answered"


def test_each_call_of_a_turn_has_its_own_decision(guard, shop, model):
    model.play(in_turns(calls(call("refund", order=1), call("refund", order=1), call("refund", order=2))))
    paused = guard().run("Refund.")
    answers = dict(zip([each.id for each in paused.approvals], [False, True, True], strict=True))
    result = guard().resume(paused.token, answers)
    assert shop.effects == [("refund", 1), ("refund", 2)]
    assert result.output.startswith("Error: A person refused")


def test_an_approval_serves_one_call(guard, shop, model):
    model.play(in_turns(call("refund", order=7), call("refund", order=7)))
    second = guard().resume(guard().run("Refund 7 twice.").token, True)
    assert (second.status, shop.effects) == ("paused", [("refund", 7)])
    assert guard().resume(second.token, True).status == "answered"
    assert shop.effects == [("refund", 7)] * 2


def test_a_refusal_holds_for_the_model_and_for_the_fallback(guard, shop, model):
    model.play(lambda request: call("refund", order=7))
    fallback = RouterAgent([Route(shop.refund, match=r"(?P<order>\d)")], default="Sorry.")
    result = guard(fallback=fallback).resume(guard(fallback=fallback).run("Refund 7.").token, False)
    assert (result.status, result.output, shop.effects) == ("fallback", "Sorry.", [])


def test_the_budget_that_was_left_holds(guard, shop):
    fallback = RouterAgent([Route(shop.email, match="(?P<text>Hi)")])
    options = {"max_steps": 2, "fallback": fallback}
    result = guard(**options).resume(guard(**options).run("Hi").token, True)
    assert (result.stop_reason, result.output.splitlines()[0]) == ("max_steps", "sent as mail 1")
    assert shop.effects == BOTH


def test_the_time_that_was_used_is_gone(shop, model, store):
    left = []

    @action(requires_approval=True)
    def close() -> str:
        """Close the account."""
        left.append(time_left())
        return "closed"

    shop.after_effect = lambda name: time.sleep(0.3)
    model.play(in_turns(call("email", text="Hi"), call("close")))
    guard = SafeReactAgent(own_agent([shop.email, close], model), timeout=30, store=store)
    guard.resume(guard.run("Close.").token, True)
    assert left[0] < 29.7


def test_a_token_is_of_no_use_to_others(guard, shop, model, store):
    scoped = {"scope": lambda deps: deps["tenant"]}
    token = guard(**scoped).run("Refund 7.", deps={"tenant": "a"}).token
    for wrong in (
        lambda: guard(**scoped).resume(token, True, deps={"tenant": "b"}),
        lambda: guard(**scoped).pending(token, deps={"tenant": "b"}),
        lambda: guard().resume(token, True),
        lambda: guard(name="other", **scoped).resume(token, True, deps={"tenant": "a"}),
        lambda: guard(**scoped).resume(f"{token[:-4]}AAAA", True, deps={"tenant": "a"}),
        lambda: guard(**scoped).resume("*", True),
        lambda: SafeReactAgent(repr, store=store, **scoped).resume(token, True, deps={"tenant": "a"}),
        lambda: SafeReactAgent(repr).resume(token, True),
    ):
        with pytest.raises(ResumeError):
            wrong()
    assert guard(**scoped).resume(token, True, deps={"tenant": "a"}).status == "answered"
    with pytest.raises(ResumeError):
        guard(**scoped).resume(token, True, deps={"tenant": "b"})
    assert shop.effects == BOTH


def test_a_pause_expires(guard):
    token = guard(pause_ttl=0.01).run("Refund 7.").token
    time.sleep(0.02)
    with pytest.raises(ResumeError, match="expired"):
        guard().resume(token, True)


def test_a_later_format_is_refused(guard, store):
    token = guard().run("Refund 7.").token
    store.get = lambda key: {"version": 2}
    with pytest.raises(DataError, match="version"):
        guard().resume(token, True)


def test_a_store_that_is_down_loses_nothing(guard, shop, store):
    token = guard().run("Refund 7.").token
    store.is_down = True
    with pytest.raises(StoreUnavailable):
        guard().resume(token, True)
    failed = guard().run("Refund 7.")
    assert (failed.status, type(failed.error), failed.token) == ("failed", StoreUnavailable, None)
    store.is_down = False
    assert guard().resume(token, True).status == "answered"


def test_a_new_message_can_follow_a_pause(guard, model):
    paused = guard().run("Refund 7.")
    assert is_valid(paused.messages)
    assert "approval" in paused.messages[-1]["content"]
    model.play([say("At nine."), say("Refunded.")])
    assert guard().run("When do you open?", history=paused.messages).output == "At nine."
    assert is_valid(model.requests[0].messages)
    resumed = guard().resume(paused.token, True)
    assert [each["role"] for each in resumed.messages] == ["user", *["assistant", "tool"] * 2, "assistant"]


def test_resuming_streams(guard):
    *_, asked, finished = guard().stream("Refund 7.")
    assert asked.approval == finished.result.approvals[0]

    async def collect():
        return [event async for event in guard().astream_resume(finished.result.token, True)]

    for seen in (asyncio.run(collect()), list(guard().stream_resume(finished.result.token, True))):
        text = "".join(event.text for event in seen if isinstance(event, events.TextArrived))
        assert text == seen[-1].result.output
    assert not any(isinstance(event, events.ToolStarted) for event in seen)


def _routed_by_model(shop, model):
    choice = json.dumps({"route": "refund", "arguments": {"order": 7}})
    model.play([say(choice), Reply(status=400)])
    return RouterAgent([Route(shop.refund)], llm_for(model)), BOTH[1:]


def _routed_agent(shop, model):
    return RouterAgent([Route(own_agent(shop.actions, model), match=".")], default="Sorry."), BOTH


def _agent_as_action(shop, model):
    delegate = in_turns(call("clerk", query="Inner."))
    model.play(lambda request: (MAIL_THEN_REFUND if request.query == "Inner." else delegate)(request))
    return own_agent([own_agent(shop.actions, model).as_action("clerk", "A clerk.")], model), BOTH


def _nested_guard(shop, model):
    return SafeReactAgent(own_agent(shop.actions, model), fallback=lambda query: "Sorry."), BOTH


def _function(shop, model):
    def agent(query):
        shop.email.invoke({"text": "Hi"})
        return shop.refund.invoke({"order": 7}).text

    return agent, BOTH


def _plan(shop, model):
    steps = [
        {"id": "a", "action": "email", "arguments": {"text": "Hi"}},
        {"id": "b", "action": "refund", "arguments": {"order": 7}, "after": ["a"]},
        {"id": "c", "action": "email", "arguments": {"text": "Bye"}, "after": ["b"]},
    ]
    model.play([say(json.dumps({"steps": steps})), say("refunded order 7")])
    return PlanAndExecuteAgent(llm_for(model), shop.actions, max_tool_calls=3), [*BOTH, ("email", "Bye")]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "build", [_routed_by_model, _routed_agent, _agent_as_action, _nested_guard, _function, _plan]
)
def test_a_pause_passes_through(build, is_async, shop, model, store):
    model.play(MAIL_THEN_REFUND)
    agent, effects = build(shop, model)
    guard = SafeReactAgent(agent, max_steps=5, store=store, fallback=lambda query: "Sorry.")
    paused = asyncio.run(guard.arun("Go.")) if is_async else guard.run("Go.")
    assert [each.tool for each in paused.approvals] == ["refund"]
    assert ("refund", 7) not in shop.effects
    result = asyncio.run(guard.aresume(paused.token, True)) if is_async else guard.resume(paused.token, True)
    assert (result.status, shop.effects) == ("answered", effects)
    assert "refunded order 7" in result.output
    assert is_valid(result.messages)


def test_a_fallback_pauses_and_the_stopped_agent_is_not_asked_again(shop, model, store):
    asked = []

    def broken(query):
        asked.append(query)
        raise RuntimeError("sk-secret")

    model.play(MAIL_THEN_REFUND)
    guard = SafeReactAgent(broken, fallback=own_agent(shop.actions, model), store=store)
    result = guard.resume(guard.run("Go.").token, True)
    assert (result.status, result.stop_reason, asked, shop.effects) == ("fallback", "error", ["Go."], BOTH)
    assert "sk-secret" not in "".join(store.texts)


def test_code_that_starts_again_reads_what_it_read(shop, store):
    balances = iter([1, 2])

    @action(read_only=True)
    def balance() -> int:
        """Read the balance."""
        return next(balances)

    def agent(query):
        shop.email.invoke({"text": f"You have {balance.invoke({}).output_value}."})
        return shop.refund.invoke({"order": 7})

    guard = SafeReactAgent(agent, store=store)
    guard.resume(guard.run("Go.").token, True)
    assert shop.effects == [("email", "You have 1."), ("refund", 7)]


def test_an_action_that_is_not_safe_to_start_again_cannot_pause(shop, store):
    @action
    def close() -> str:
        """Close the account."""
        shop.effects.append("closed")
        return shop.refund.invoke({"order": 7}).text

    result = SafeReactAgent(lambda query: close.invoke({}), store=store).run("Go.")
    assert (result.status, shop.effects) == ("answered", ["closed"])
    assert "needs a person's approval" in result.output


@pytest.mark.parametrize("options", [{"store": "redis://"}, {"scope": str}, {"pause_ttl": -1}, {"name": 3}])
def test_faulty_settings(options):
    with pytest.raises(DefinitionError):
        SafeReactAgent(repr, **options)
