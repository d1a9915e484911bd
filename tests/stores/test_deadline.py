"""A store that hangs holds no request past its deadline, and is left right once it answers."""

import asyncio
import signal
import subprocess
import sys
import threading
import time

import pytest

from portact import CircuitBreaker, SafeReactAgent, action
from portact.stores import RedisStore, pools
from portact.stores.references import HANDLE

KEYED = {"idempotency_key": "order"}
CACHED = {"read_only": True, "cache_ttl": 60}


@pytest.fixture
def hang(own_store, released):
    """Make an operation hang until the test releases it, so a request that waited for it would never end."""

    def hang(*operations):
        own_store.before = lambda operation: operation in operations and released.wait()

    return hang


@pytest.fixture
def through_guard(mode, ask):
    """The text of one call, made by an agent that has a deadline."""

    def call(tool, **arguments):
        async def awaiting(query):
            return (await tool.ainvoke(arguments)).text

        agent = awaiting if mode == "async" else lambda query: tool.invoke(arguments).text
        result = ask(SafeReactAgent(agent, timeout=0.6))
        assert result.status == "answered"
        return result.output

    return call


def shipping(store, **options):
    shipped = []

    @action(store=store, **options)
    def ship(order: str = "a") -> str:
        shipped.append(order)
        return "shipped"

    return ship, shipped


@pytest.mark.parametrize(
    ("options", "operation"),
    [
        (CACHED, "get"),
        (CACHED, "lease"),
        (CACHED, "set"),
        (CACHED, "release"),
        (KEYED, "set"),
        ({"max_concurrency": 1}, "release"),
    ],
)
def test_call_answers_without_an_operation_that_it_can_spare(
    own_store, hang, released, through_guard, eventually, options, operation
):
    ship, shipped = shipping(own_store, **options)
    hang(operation)
    assert through_guard(ship) == "shipped" and shipped == ["a"]
    released.set()
    eventually(lambda: not [key for key in own_store.listing() if "running" in key or "filling" in key])
    if options is KEYED:
        assert ship.invoke().text == "shipped" and shipped == ["a"]


@pytest.mark.parametrize(
    ("options", "operation"),
    [(KEYED, "lease"), (KEYED, "add"), ({"max_concurrency": 1}, "lease"), ({"rate_limit": "1/day"}, "lease")],
)
def test_call_that_needs_an_answer_is_refused_and_takes_nothing(
    own_store, hang, released, through_guard, eventually, options, operation
):
    ship, shipped = shipping(own_store, **options)
    hang(operation)
    assert "did not run" in through_guard(ship) and not shipped
    released.set()
    eventually(lambda: own_store.asked["release"] and not own_store.listing())
    assert ship.invoke().text == "shipped"


def test_handles_are_saved_and_read_within_the_deadline(own_store, hang, through_guard):
    ship, shipped = shipping(own_store, by_reference=True)
    stored = HANDLE.search(ship.invoke().text)[0]
    hang("get", "set")
    assert "cannot be looked up just now" in through_guard(ship, order=stored)
    kept_here = HANDLE.search(through_guard(ship))[0]
    through_guard(ship, order=kept_here)
    assert shipped == ["a", "a", "shipped"]


@pytest.mark.parametrize("operations", [["get"], ["delete", "lease"]])
@pytest.mark.parametrize(("agent", "output"), [(lambda _: "own", "own"), (lambda _: 1 / 0, "spare")])
def test_breaker_does_not_hold_a_request_up(own_store, hang, ask, operations, agent, output):
    hang(*operations)
    breaker = CircuitBreaker(store=own_store, name="b")
    assert (
        ask(SafeReactAgent(agent, timeout=0.6, fallback=lambda _: "spare", breaker=breaker)).output == output
    )


def test_time_out_opens_the_breaker_for_the_very_next_request(own_store, ask, released):
    own_store.before = lambda operation: operation == "set" and time.sleep(0.01)
    breaker = CircuitBreaker(1, store=own_store, name="b")
    assert (
        ask(SafeReactAgent(lambda _: released.wait(), timeout=0.2, breaker=breaker)).stop_reason == "timeout"
    )
    assert ask(SafeReactAgent(lambda _: "fine", breaker=breaker)).stop_reason == "circuit_open"


def test_probe_that_was_given_up_hands_its_turn_on(own_store, hang, released, ask, eventually):
    own_store.set("breaker:b:open", True, 60)
    hang("lease")
    ask(SafeReactAgent(lambda _: "own", timeout=0.4, breaker=CircuitBreaker(store=own_store, name="b")))
    released.set()
    eventually(lambda: own_store.asked["release"] and "breaker:b:probe" not in own_store.listing())


def test_crowd_is_answered_while_redis_is_stopped(own_redis):
    async def agent(query):
        return "own"

    async def crowd():
        return await asyncio.wait_for(asyncio.gather(*(guard.arun("?") for _ in range(100))), 15)

    breaker = CircuitBreaker(store=RedisStore(own_redis.url, timeout=60), name="b")
    guard = SafeReactAgent(agent, timeout=1, fallback=lambda _: "spare", breaker=breaker)
    own_redis.process.send_signal(signal.SIGSTOP)
    assert {result.output for result in asyncio.run(crowd())} <= {"own", "spare"}


def test_hung_store_takes_few_threads_and_delays_no_other(own_store, hang, redis_server):
    stuck, _ = shipping(own_store, **CACHED)
    other, _ = shipping(redis_server.store(), **KEYED)
    hang("get")

    async def scenario():
        calls = [asyncio.create_task(stuck.ainvoke({"order": str(n)})) for n in range(200)]
        output = await other.ainvoke()
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        return output

    before = threading.active_count()
    assert asyncio.run(scenario()).ok
    assert threading.active_count() - before <= pools.SLOTS + 5 and pools.backlog(id(own_store)) == 0


@pytest.mark.slow
def test_hung_store_does_not_keep_the_process_alive():
    program = """
import threading
from portact import CircuitBreaker, SafeReactAgent
from portact.stores import MemoryStore

class Hung(MemoryStore):
    remote = True
    get = lambda self, key: threading.Event().wait()

breaker = CircuitBreaker(store=Hung(), name="b")
print(SafeReactAgent(lambda _: "own", timeout=1, breaker=breaker).run("?").output)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert ran.stdout == "own\n"
