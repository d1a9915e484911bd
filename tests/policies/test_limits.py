"""`rate_limit` and `max_concurrency`."""

import asyncio
import multiprocessing
import re
import threading
import time

import pytest

from portact import SafeReactAgent, action
from portact.stores import MemoryStore


def stamp() -> float:
    return time.monotonic()


def holding(gate, **options):
    @action(max_concurrency=1, **options)
    def work(hold: bool = False) -> str:
        if hold:
            gate()
        return "worked"

    return work


def test_calls_wait_for_their_permits(race, store):
    limited, began = action(stamp, rate_limit="10/second", store=store), time.monotonic()
    times = sorted(output.output_value for output in race(limited, [{}] * 20))
    assert times[10] - began >= 0.99


@pytest.mark.parametrize(("rate", "seconds"), [("1/hour", 3600), ("1 per 5 minutes", 300), ("1/Day", 86_400)])
def test_long_wait_is_refused_at_once_with_its_length(invoke, store, rate, seconds):
    limited = action(stamp, rate_limit=rate, store=store)
    assert invoke(limited).ok
    assert seconds - 20 < int(re.search(r"Try again in (\d+) s", invoke(limited).text)[1]) <= seconds + 1


def test_wait_is_bounded_by_the_time_left():
    limited = action(stamp, rate_limit="1/20 seconds")
    result = SafeReactAgent(lambda _: [limited.invoke().text for _ in range(2)], timeout=10).run("?")
    assert "Try again in" in result.output[1]


def test_who_shares_a_limit(store):
    first, second = (action(stamp, rate_limit="1/hour") for _ in range(2))
    assert first.invoke().ok and second.invoke().ok
    assert not first.with_options(timeout=5).invoke().ok
    assert [each.with_options(store=store).invoke().ok for each in (first, second)] == [True, False]


def test_invalid_call_costs_no_permit():
    limited = action(stamp, rate_limit="1/hour")
    assert not limited.invoke({"x": 1}).ok and limited.invoke().ok


def test_exactly_so_many_run_at_once(race, store):
    running, most, together = set(), [], threading.Barrier(3)

    @action(max_concurrency=3, store=store)
    def work(n: int) -> None:
        running.add(n)
        most.append(len(running))
        together.wait(20)
        running.remove(n)

    assert all(output.ok for output in race(work, [{"n": n} for n in range(60)]))
    assert max(most) == 3


def test_waiting_calls_go_in_order_and_ask_the_store_little():
    order, asked = [], []

    class Counting(MemoryStore):
        def lease(self, *terms):
            asked.append(terms)
            return super().lease(*terms)

    @action(max_concurrency=1, store=Counting())
    async def work(n: int) -> None:
        await asyncio.sleep(0.001)
        order.append(n)

    async def crowd():
        await asyncio.gather(*(work.ainvoke({"n": n}) for n in range(300)))

    asyncio.run(crowd())
    assert order == list(range(300)) and len(asked) < 300 * 5


def test_timed_out_call_keeps_its_place_until_it_ends(invoke, store, gate, eventually):
    work = holding(gate, store=store, timeout=0.1)
    eventually(lambda: not invoke(work, hold=True).ok and gate.reached.is_set())
    assert "busy" in invoke(work).text
    gate.opened.set()
    eventually(lambda: invoke(work).ok)


def test_failed_and_cancelled_calls_free_their_place(store):
    async def scenario():
        entered = asyncio.Event()

        @action(max_concurrency=1, store=store)
        async def work(how: str) -> int:
            if how == "hang":
                entered.set()
                await asyncio.sleep(60)
            return int(how)

        assert not (await work.ainvoke({"how": "badly"})).ok
        tasks = [asyncio.create_task(work.ainvoke({"how": "hang"})) for _ in range(3)]
        await entered.wait()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)
        return await work.ainvoke({"how": "7"})

    assert asyncio.run(scenario()).text == "7"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_worker_does_not_inherit_a_taken_place(gate, background):
    work = holding(gate)
    background(work.invoke, {"hold": True})

    def in_child():
        assert work.with_options(timeout=5).invoke().ok

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
