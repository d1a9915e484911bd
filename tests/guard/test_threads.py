"""Hung threads are capped, spare threads and loops end, and work with no deadline stays on its thread."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from portact import LLM, ReActAgent, Route, RouterAgent, SafeReactAgent, action
from portact.concurrency import hung, job
from portact.concurrency import workers as pool
from portact.concurrency.hung import hung_threads
from portact.testing import call, harnesses, say, turns


@pytest.fixture
def own_workers(monkeypatch):
    """Threads and loops that no other test has used, and that do not idle for long."""
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.05)
    monkeypatch.setattr(job, "workers", fresh := pool._Workers())
    return fresh


@pytest.fixture
def cap_of_three(monkeypatch):
    """A count that leaves out what other tests have left hanging."""
    fresh = hung.HungThreads()
    for module in (hung, job, pool):
        monkeypatch.setattr(module, "hung_threads", fresh)
    monkeypatch.setattr(hung, "MAX_HUNG_THREADS", 3)
    monkeypatch.setattr(hung, "MAX_PER_FALLBACK", 2)
    return fresh


@pytest.fixture
def no_threads(monkeypatch, own_workers):
    """As at a container's limit on processes."""

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)


@pytest.fixture
def stuck(released, expire):
    """A function that uses up its run's time and hangs. `calls` lists how often it was started."""

    def stuck(query=""):
        stuck.calls.append(query)
        expire()
        released.wait()
        return "late"

    stuck.calls = []
    return stuck


def test_past_the_cap_requests_go_straight_to_the_fallback_until_threads_end(
    cap_of_three, guarded, ask, stuck, released, eventually
):
    results = [ask(guarded(stuck)) for _ in range(6)]
    assert [result.stop_reason for result in results] == ["timeout"] * 3 + ["error"] * 3
    assert ({result.output for result in results}, len(stuck.calls)) == ({"spare"}, 3)
    assert "3 threads still run" in str(results[-1].error)
    released.set()
    eventually(lambda: not cap_of_three)
    assert ask(guarded(str.upper)).output == "GO."


def test_a_frameworks_hung_tools_count_and_then_its_model_is_not_asked(
    cap_of_three, build, model, guarded, stuck
):
    def wait() -> str:
        """Wait."""
        return stuck()

    model.play(turns(call("wait")))
    guard = guarded(build(wait))
    assert [guard.run("Go.").output for _ in range(5)] == ["spare"] * 5
    assert len(stuck.calls) == len(model.requests) <= 3


def test_past_the_cap_a_router_with_a_timed_action_still_serves_as_the_fallback(
    cap_of_three, guarded, ask, stuck
):
    @action(timeout=20)
    def apologise(query: str) -> str:
        """Apologise."""
        return "sorry"

    guard = guarded(stuck, fallback=RouterAgent([Route(apologise, match="")], timeout=20))
    assert [ask(guard).output for _ in range(5)] == ["sorry"] * 5


def test_a_fallback_that_hangs_is_capped_too_and_the_next_one_answers(cap_of_three, guarded, stuck):
    guard = guarded(stuck, fallback=[stuck, lambda query: "spare"])
    assert {guard.run("Go.").output for _ in range(10)} == {"spare"}
    assert len(stuck.calls) == len(cap_of_three) == 4


def test_an_actions_own_timeout_is_capped_and_a_refused_call_is_not_done(cap_of_three, released, eventually):
    @action(timeout=0.1)
    def pay() -> str:
        """Pay."""
        released.wait()
        return "paid"

    while len(cap_of_three) < 3:
        pay.invoke()
    refused = pay.invoke()
    assert "Not started" in refused.text and not refused.is_unknown and len(cap_of_three) == 3


def test_async_work_that_blocks_its_loop_counts_as_a_hung_thread(
    cap_of_three, own_workers, guarded, stuck, monkeypatch
):
    async def blocks(query):
        return stuck()

    monkeypatch.setattr(pool, "_BLOCKED_AFTER_SECONDS", 0.05)
    assert {guarded(blocks).run("Go.").output for _ in range(8)} == {"spare"}
    assert len(stuck.calls) == 4  # A loop is found to be blocked only as the next request looks for one.


def test_work_that_ends_in_time_is_never_counted(guarded, ask):
    before = len(hung_threads)
    for _ in range(20):
        ask(guarded(lambda query: 1 / 0))
    assert len(hung_threads) <= before


async def async_spare(query):
    await asyncio.sleep(0)
    return "spare"


@pytest.mark.parametrize("fallback", [lambda query: "spare", async_spare, RouterAgent([], default="spare")])
def test_when_no_thread_can_start_the_fallback_answers(no_threads, guarded, ask, fallback):
    result = ask(guarded(str.upper, fallback=fallback), on_event=lambda event: None)
    assert (result.status, result.output) == ("fallback", "spare")
    assert "no more threads" in str(result.error)


def test_when_no_thread_can_start_nothing_is_raised(no_threads, guarded):
    assert SafeReactAgent(async_spare).run("Go.").status == "failed"
    *_, finished = guarded(str.upper).stream("Go.")
    assert finished.result.output == "spare"


def test_when_no_thread_can_start_an_async_fallback_keeps_its_deadline(no_threads, guarded):
    async def stalls(query):
        await asyncio.Event().wait()

    result = guarded(str.upper, fallback=stalls, fallback_timeout=0.05).run("Go.")
    assert [attempt.stop_reason for attempt in result.attempts] == ["error", "timeout"]


def test_idle_threads_end(own_workers, guarded, eventually):
    thread = guarded(lambda query: threading.current_thread()).run("Go.").output
    assert thread is not threading.current_thread()
    eventually(lambda: not thread.is_alive())
    assert guarded(str.upper).run("Go.").output == "GO."


def test_an_extra_loop_lasts_while_the_first_is_blocked_and_is_then_closed(
    own_workers, guarded, stuck, released, eventually
):
    async def blocks(query):
        return stuck()

    async def where(query):
        return asyncio.get_running_loop(), threading.current_thread()

    first = guarded(where).run("Go.").output
    loop, thread = guarded(blocks, fallback=where).run("Go.").output
    thread.join(0.3)
    assert guarded(where).run("Go.").output == (loop, thread) != first
    released.set()
    eventually(lambda: not thread.is_alive())
    assert loop.is_closed() and guarded(where).run("Go.").output == first


@pytest.fixture
def count():
    """An action on a connection that only the test's own thread may use."""
    with closing(sqlite3.connect(":memory:")) as connection:

        @action(retries=1, read_only=True, rate_limit="100/second")
        def count() -> int:
            """Count."""
            return connection.execute("select 41 + 1").fetchone()[0]

        yield count


def test_with_no_timeout_a_function_its_tools_and_accept_stay_on_the_callers_thread(count):
    guard = SafeReactAgent(
        lambda query: count.invoke().text, timeout=None, accept=lambda _: count.invoke().ok
    )
    assert guard.run_with_fallback("Go.") == "42"


def test_with_no_timeout_a_router_stays_on_the_callers_thread(count):
    router = RouterAgent([Route(count, match="count")], default=lambda query: count.invoke().output_value)
    for agent in (router, SafeReactAgent(router, timeout=None)):
        assert [agent.run(query).output for query in ("count", "other")] == [42, 42]


def test_with_no_fallback_timeout_the_fallback_stays_on_the_callers_thread(count):
    guard = SafeReactAgent(lambda query: 1 / 0, fallback=lambda _: count.invoke().text, fallback_timeout=None)
    assert guard.run_with_fallback("Go.") == "42"


@pytest.mark.parametrize("kind", ["react", "smolagents"])
def test_with_no_timeout_a_sync_agents_tools_stay_on_the_callers_thread(count, model, kind):
    model.play(turns(call("count"), lambda request: say(request.results[0])))
    if kind == "react":
        agent = ReActAgent(LLM("openai/gpt-4o", api_base=model.base_url), [count], timeout=None)
    else:
        agent = harnesses(kind)[0].agent([count], model.endpoint)
    assert str(SafeReactAgent(agent, timeout=None).run_with_fallback("Go.")) == "42"


def test_with_a_timeout_the_agent_is_on_another_thread(count):
    assert "same thread" in SafeReactAgent(lambda query: count.invoke().text).run("Go.").output
