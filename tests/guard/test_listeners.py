"""`on_event` gets every event in order, and cannot hold a request past its bound."""

import asyncio
import threading
import time

import pytest

from portact import RouterAgent, SafeReactAgent, action, events
from portact.guard import listener
from portact.testing import call, say, turns

STORY = [events.ToolStarted, events.ToolEnded] * 3 + [events.TextArrived, events.Finished]


@action(read_only=True)
def look(page: int) -> int:
    """Look at a page."""
    return page


def reads(query):
    return " ".join(look.invoke({"page": page}).text for page in range(3))


async def areads(query):
    return " ".join([(await look.ainvoke({"page": page})).text for page in range(3)])


@pytest.fixture(params=[reads, areads])
def agent(request):
    return request.param


def test_a_quick_listener_has_every_event_when_the_run_returns(agent, guarded, ask):
    for _ in range(20):
        seen = []
        result = ask(guarded(agent), on_event=seen.append)
        assert list(map(type, seen)) == STORY and seen[-1].result is result


def test_a_quick_listener_has_the_end_of_a_request_that_used_all_its_time(ask, released):
    seen = []
    ask(SafeReactAgent(lambda query: released.wait(), timeout=0.02), on_event=seen.append)
    assert list(map(type, seen)) == [events.Stopped, events.Finished]


def test_a_slow_listener_is_waited_for_while_there_is_time(agent, guarded, ask):
    seen = []
    ask(guarded(agent), on_event=lambda event: (time.sleep(0.02), seen.append(event)))
    assert list(map(type, seen)) == STORY


def test_a_hung_listener_costs_no_answer_and_later_gets_every_event_in_order(
    agent, guarded, ask, released, eventually
):
    seen = []
    result = ask(guarded(agent, timeout=0.4), on_event=lambda event: (released.wait(), seen.append(event)))
    assert (result.status, result.output, seen) == ("answered", "0 1 2", [])
    released.set()
    eventually(lambda: len(seen) == len(STORY))
    assert list(map(type, seen)) == STORY


def test_a_hung_listener_is_not_waited_for_until_a_distant_deadline(guarded, ask, released, monkeypatch):
    monkeypatch.setattr(listener, "_HUNG_AFTER_SECONDS", 0.05)
    assert ask(guarded(reads, timeout=3600), on_event=lambda event: released.wait()).output == "0 1 2"


@pytest.mark.parametrize("kind", [events.Stopped, events.FallbackStarted, events.Finished])
def test_a_listener_that_hangs_between_attempts_holds_nothing_up(ask, released, kind):
    router = RouterAgent([], default="spare", timeout=0.2)
    assert ask(router, on_event=lambda event: isinstance(event, kind) and released.wait()).output == "spare"


def test_a_hung_listener_does_not_hold_a_frameworks_agent(
    harness, model, guarded, ask, released, monkeypatch
):
    monkeypatch.setattr(listener, "_HUNG_AFTER_SECONDS", 0.05)
    model.play(turns(call("look", page=1), say("done")))
    guard = guarded(harness.agent([look], model.endpoint))
    assert ask(guard, on_event=lambda event: released.wait()).output == "done"


def test_a_hung_listener_does_not_hold_other_tasks_on_the_loop(guarded, released):
    async def main():
        held = asyncio.create_task(guarded(areads).arun("Go.", on_event=lambda event: released.wait()))
        other = await guarded(areads).arun("Go.")
        released.set()
        return other.output, (await held).output

    assert asyncio.run(main()) == ("0 1 2", "0 1 2")


def test_with_no_deadline_the_listener_stays_on_the_callers_thread(guarded):
    threads = []
    guarded(reads, timeout=None).run("Go.", on_event=lambda _: threads.append(threading.current_thread()))
    assert threads == [threading.current_thread()] * len(STORY)


def test_a_listener_that_exits_still_gets_the_later_events(guarded):
    def exits(event):
        seen.append(type(event))
        raise SystemExit

    seen = []
    assert guarded(reads).run("Go.", on_event=exits).output == "0 1 2"
    assert seen == STORY


def test_one_hung_listener_keeps_only_so_many_threads_and_others_go_on(
    guarded, released, monkeypatch, eventually
):
    def hangs(event):
        entered.append(event)
        released.wait()

    monkeypatch.setattr(listener, "MAX_LEFT_BEHIND", 3)
    monkeypatch.setattr(listener, "_HUNG_AFTER_SECONDS", 0.01)
    entered, seen, guard = [], [], guarded(reads)
    assert {guard.run("Go.", on_event=hangs).status for _ in range(8)} == {"answered"}
    guard.run("Go.", on_event=seen.append)
    eventually(lambda: (len(entered), len(seen)) == (3, len(STORY)))
