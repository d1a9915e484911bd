import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from portact import CircuitBreaker, DefinitionError
from portact.stores import MemoryStore, StoreUnavailable, memory


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(memory, "time", clock)
    return clock


@pytest.fixture
def breaker(clock):
    return CircuitBreaker(failures=2, reset_after=30, store=MemoryStore())


def agent(query):
    if query == "fail":
        raise ConnectionError
    return query


def reasons(guard, *queries, ask=lambda guard, query: guard.run(query)):
    return [ask(guard, query).stop_reason for query in queries]


def test_it_is_off_unless_asked_for(guarded):
    assert set(reasons(guarded(agent), *["fail"] * 20)) == {"error"}


def test_failures_in_a_row_open_it_and_one_probe_closes_it(guarded, breaker, clock, ask):
    guard = guarded(agent, breaker=breaker)
    assert reasons(guard, "fail", "ok", "fail", "fail", ask=ask) == ["error", None, "error", "error"]
    result = ask(guard, "ok")
    assert (result.status, result.stop_reason, result.output) == ("fallback", "circuit_open", "spare")
    clock.now += 31
    assert reasons(guard, "ok", "fail", "ok", ask=ask) == [None, "error", None]


def test_a_failed_probe_keeps_it_open_for_another_period(guarded, breaker, clock):
    guard = guarded(agent, breaker=breaker)
    reasons(guard, "fail", "fail")
    clock.now += 31
    assert reasons(guard, "fail", "ok") == ["error", "circuit_open"]
    clock.now += 31
    assert reasons(guard, "ok") == [None]


def test_only_one_request_probes(guarded, breaker, clock, released):
    probing = threading.Event()
    reasons(guarded(agent, breaker=breaker), "fail", "fail")
    guard = guarded(lambda query: probing.set() or released.wait(), breaker=breaker)
    clock.now += 31
    with ThreadPoolExecutor() as pool:
        probe = pool.submit(guard.run, "ok")
        assert probing.wait(20)
        assert reasons(guard, "ok", "ok") == ["circuit_open"] * 2
        released.set()
    assert probe.result().status == "answered"


def test_a_cancelled_probe_hands_its_turn_on(guarded, breaker, clock):
    guard = guarded(agent, breaker=breaker)
    reasons(guard, "fail", "fail")
    clock.now += 31
    stalling = guarded(lambda query: asyncio.sleep(60), breaker=breaker)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(stalling.arun("ok"), 0.02))
    assert reasons(guard, "ok") == [None]


def test_an_open_circuit_sends_no_request(build, model, guarded):
    guard = guarded(build(), accept=lambda result: False, breaker=CircuitBreaker(failures=1))
    assert reasons(guard, "Go.", "Go.") == ["rejected", "circuit_open"]
    assert len(model.requests) == 1


def test_breakers_of_one_name_in_one_store_are_one(guarded):
    store = MemoryStore()
    first, second, other = (guarded(agent, breaker=CircuitBreaker(1, store=store, name=n)) for n in "aab")
    assert reasons(first, "fail") + reasons(second, "ok") + reasons(other, "ok") == [
        "error",
        "circuit_open",
        None,
    ]


class Unreachable(MemoryStore):
    remote = True

    def get(self, key):
        raise StoreUnavailable("down")


def test_it_counts_as_closed_while_its_store_is_down(guarded, ask):
    guard = guarded(agent, breaker=CircuitBreaker(1, store=Unreachable(), name="shop"))
    assert reasons(guard, "fail", "ok", ask=ask) == ["error", None]


@pytest.mark.parametrize("faulty", [{"failures": 0}, {"reset_after": None}, {"store": Unreachable()}])
def test_a_faulty_breaker_is_refused(faulty):
    with pytest.raises(DefinitionError):
        CircuitBreaker(**faulty)
