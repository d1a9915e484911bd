"""A side effect happens once in a run, whoever asks for it."""

import asyncio
import math
import threading

import pytest
from pydantic import BaseModel

from portact import ActionError, BaseAction, Route, RouterAgent, SafeReactAgent, action, current_run
from portact.testing import Reply, call, harnesses, say


class PostParcel(BaseAction):
    """Post a parcel."""

    def __init__(self, meanwhile=lambda: None):
        self.posted, self.meanwhile = [], meanwhile

    def execute(self, id: int, express: bool = False) -> str:
        self.posted.append(id)
        self.meanwhile()
        return f"receipt {len(self.posted)}"


@pytest.fixture
def post():
    return PostParcel()


def asking(tool, *payloads, then_fail=False):
    def agent(query):
        texts = [tool.invoke(payload).text for payload in payloads]
        return None if then_fail else texts

    return agent


def test_r38_another_frameworks_agent_gets_the_recorded_result(harness, model, post, ask):
    def say_last_two(request):  # Before them, the fallback is shown the first agent's call.
        return say(", ".join(request.results[-2:]))

    [other, *_] = harnesses("pydantic_ai" if harness.framework == "langchain" else "langchain")
    first = [call("post_parcel", id=7), Reply(status=401, text="Incorrect API key.")]
    second = [call("post_parcel", id=7), call("post_parcel", id=8), say_last_two]
    model.play(first + second)
    guard = SafeReactAgent(
        other.agent([post], model.endpoint), fallback=harness.agent([post], model.endpoint)
    )
    assert (ask(guard).output, post.posted) == ("receipt 1, receipt 2", [7, 8])


def test_calls_are_compared_as_validated(post, ask):
    router = RouterAgent([Route(post, match=r"(?P<id>\d+)")])
    guard = SafeReactAgent(asking(post, '{"express": false, "id": 7}', then_fail=True), fallback=router)
    assert (ask(guard, "Post 7").output, post.posted) == ("receipt 1", [7])


def test_models_and_mappings_are_compared_by_value_as_they_were_sent():
    class Parcel(BaseModel):
        labels: dict[str, int]

    @action
    def send(parcel: Parcel) -> int:
        """Send a parcel."""
        sent.append(parcel.labels.pop("a"))
        return len(sent)

    sent = []
    first = asking(send, {"parcel": {"labels": {"a": 1, "b": 2}}}, then_fail=True)
    guard = SafeReactAgent(first, fallback=asking(send, {"parcel": {"labels": {"b": 2, "a": 1}}}))
    assert (guard.run("Go.").output, sent) == (["1"], [1])


def test_an_idempotency_key_makes_different_arguments_one_call(post):
    keyed = post.with_options(idempotency_key=lambda id, express: f"ledger-test-{id}")
    guard = SafeReactAgent(
        asking(keyed, {"id": 7}, then_fail=True),
        fallback=asking(keyed, {"id": 7, "express": True}, {"id": 8}),
    )
    assert (guard.run("Go.").output, post.posted) == (["receipt 1", "receipt 2"], [7, 8])


def test_every_link_is_held_to_what_those_before_it_did(post):
    second = asking(post, {"id": 7}, {"id": 8}, then_fail=True)
    inner = SafeReactAgent(second, fallback=asking(post, {"id": 8}, {"id": 7}))
    guard = SafeReactAgent(asking(post, {"id": 7}, then_fail=True), fallback=inner)
    assert (guard.run("Go.").output, post.posted) == (["receipt 2", "receipt 1"], [7, 8])


def test_a_new_run_starts_clean(post):
    guard = SafeReactAgent(asking(post, {"id": 7}, then_fail=True), fallback=asking(post, {"id": 7}))
    assert [guard.run("Go.").output for _ in range(2)] == [["receipt 1"], ["receipt 2"]]


def test_an_agent_may_repeat_its_own_call(post):
    assert SafeReactAgent(asking(post, {"id": 7}, {"id": 7})).run("Go.").output == ["receipt 1", "receipt 2"]


def test_a_read_and_a_failed_call_are_made_again():
    def fail():
        raise ActionError("The office is shut.")

    for tool in (PostParcel().with_options(read_only=True), PostParcel(fail)):
        SafeReactAgent(asking(tool, {"id": 7}, then_fail=True), fallback=asking(tool, {"id": 7})).run("Go.")
        assert tool.posted == [7, 7]


def test_a_call_in_flight_is_awaited(harness, model, ask, released, expire):
    post = PostParcel(lambda: (expire(), released.wait()))

    def fallback(query):
        threading.Timer(0.02, released.set).start()
        return post.invoke({"id": 7}).text

    model.play([call("post_parcel", id=7)])
    result = ask(SafeReactAgent(harness.agent([post], model.endpoint), fallback=fallback))
    assert (result.stop_reason, result.output, post.posted) == ("timeout", "receipt 1", [7])


def test_a_call_that_stays_in_flight_is_reported_as_unknown(ask, released, expire):
    post = PostParcel(lambda: (expire(), released.wait()))
    result = ask(
        SafeReactAgent(asking(post, {"id": 7}), fallback=asking(post, {"id": 7}), fallback_timeout=1)
    )
    assert "outcome is unknown" in result.output[0] and post.posted == [7]
    assert [each.status for each in result.tool_calls] == ["unknown", "unknown"]


def test_a_call_that_was_cancelled_half_way_is_not_started_again(ask, expire):
    @action
    async def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        expire()
        await asyncio.sleep(math.inf)

    paid = []
    result = ask(SafeReactAgent(asking(pay, {"amount": 5}), fallback=asking(pay, {"amount": 5})))
    assert "outcome is unknown" in result.output[0] and paid == [5]


def test_a_call_that_passed_its_own_timeout_is_not_started_again(released):
    post = PostParcel(released.wait).with_options(timeout=0.05)
    result = SafeReactAgent(asking(post, {"id": 7}, {"id": 7}), timeout=1).run("Go.")
    assert all("outcome is unknown" in text for text in result.output) and post.posted == [7]


def test_a_fallback_reads_what_plain_tools_gathered(build, model):
    def summary(query):
        return [(each.name, each.arguments, each.status, each.result) for each in current_run().tool_calls]

    model.play([call("count_crates", bay=7), Reply(status=401, text="Incorrect API key.")])
    result = SafeReactAgent(build(), fallback=summary).run("Go.")
    assert result.output == [("count_crates", {"bay": 7}, "ok", "49 crates")]
