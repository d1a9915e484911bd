"""One guard serves many callers, and the agent is left as it was."""

import asyncio
import copy
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from portact import SafeReactAgent, current_run
from portact.testing import call, harnesses, say, turns


def echo(word: str) -> str:
    """Say a word back.

    Args:
        word: The word.
    """
    run = current_run()
    return f"{word} for {run and run.deps}"


ECHOING = turns(lambda request: call("echo", word=request.query), lambda request: say(request.results[0]))


def assert_each_got_its_own(results):
    assert [result.output for result in results] == [f"q{n} for u{n}" for n in range(len(results))]
    assert {(result.usage.requests, len(result.tool_calls)) for result in results} == {(2, 1)}


def test_20_threads_each_get_their_own_answer(build, model, guarded):
    """A third of them bring an event loop of their own, which the agent's async client must serve too."""
    model.play(ECHOING)
    guard = guarded(build(echo), timeout=120)

    def ask(n):
        return guard.run(f"q{n}", deps=f"u{n}") if n % 3 else asyncio.run(guard.arun(f"q{n}", deps=f"u{n}"))

    with ThreadPoolExecutor(20) as pool:
        assert_each_got_its_own(list(pool.map(ask, range(20))))


@pytest.mark.slow
def test_200_tasks_each_get_their_own_answer(build, model, guarded):
    model.play(ECHOING)
    guard = guarded(build(echo), timeout=240)

    async def main():
        return await asyncio.gather(*(guard.arun(f"q{n}", deps=f"u{n}") for n in range(200)))

    assert_each_got_its_own(asyncio.run(main()))


def test_the_agent_is_left_unchanged_and_still_works_alone(harness, build, model, guarded):
    def snapshot():
        parts = [
            agent,
            *(vars(agent).get(name) for name in ("model", "memory", "monitor", "python_executor")),
        ]
        return [
            {
                key: copy.copy(value) if type(value) in (dict, list) else id(value)
                for key, value in held.items()
            }
            for held in (getattr(part, "__dict__", {}) for part in parts)
        ]

    agent = build(echo)
    before = snapshot()
    model.play(ECHOING)
    assert guarded(agent).run("q0").status == "answered"
    assert guarded(agent, max_steps=1).run("q0").stop_reason == "max_steps"
    assert snapshot() == before
    assert harness.ask(agent, "alone") == "alone for None"


def test_hung_tools_do_not_starve_later_runs_or_the_applications_own_threads(guarded, released):
    from portact.concurrency.executors import prepare_loop

    async def agent(query):
        prepare_loop()
        return await asyncio.to_thread(released.wait if query == "hang" else query.upper)

    async def main():
        await asyncio.gather(*(guarded(agent, timeout=0.1).arun("hang") for _ in range(50)))
        return await guarded(agent).arun_with_fallback("ok"), await asyncio.to_thread(str.upper, "own")

    assert asyncio.run(main()) == ("OK", "OWN")


@pytest.mark.parametrize("is_guarded", [False, True], ids=["bare", "guarded"])
def test_a_dropped_agents_client_is_collected_without_harm_to_requests_under_way(model, is_guarded):
    """The collector frees its sockets' numbers at once, and it closes them later, on the collector's loop."""
    (harness,) = harnesses("agent_framework")
    arrived, closed = threading.Barrier(4), threading.Event()

    def held(request):
        arrived.wait(30)
        closed.wait(30)
        return say("answer")

    async def collect_and_ask():
        dropped.clear()
        gc.collect()
        asked = [pool.submit(guard.run, "Hello") for _ in range(3)]
        arrived.wait(30)
        await asyncio.sleep(0.1)
        closed.set()
        return asked

    model.play([say("answer")])
    gc.collect()
    dropped = [harness.agent([], model.endpoint) for _ in range(5)]
    ask = (lambda agent, query: SafeReactAgent(agent).run(query).output) if is_guarded else harness.ask
    assert [ask(agent, "Hello") for agent in dropped] == ["answer"] * 5
    model.play(held)
    guard = SafeReactAgent(harness.agent([], model.endpoint), timeout=20, fallback=lambda query: "spare")
    with ThreadPoolExecutor(3) as pool:
        assert [each.result().output for each in asyncio.run(collect_and_ask())] == ["answer"] * 3
