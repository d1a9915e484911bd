"""How punctual the guard is, what it adds to a healthy run, and whether it leaks."""

import asyncio
import gc
import logging
import math
import statistics
import sys
import threading
import time
import warnings

from benchmarks.measure import Ratio, paired
from benchmarks.model_process import model_process
from portact import SafeReactAgent
from portact.testing import Reply, call, harnesses, say, turns

TIMEOUT = 0.06
RUNS = 2000
SCRIPTS = {
    "healthy": turns(call("count_crates", bay=7), say("49")),
    "tool hangs": turns(call("count_crates", bay=0)),
    "endpoint hangs": turns(Reply(delay=math.inf)),
}
HANGS = ("tool hangs", "endpoint hangs")


def count_crates(bay: int) -> str:
    """Count the crates in a bay.

    Args:
        bay: The bay's number.
    """
    if bay == 0:
        time.sleep(0.5)  # Far past the deadline. A tool that never ends keeps its thread, whatever we do.
    return "49 crates"


def script(request):
    return SCRIPTS[request.query](request)


def build(harness, served):
    return harness.build([harness.own_tool(count_crates)], served)


def guarded(agent, timeout):
    return SafeReactAgent(agent, timeout=timeout, fallback=str.upper)


def askers(guard, runner):
    return guard.run, lambda query: runner.run(guard.arun(query))


def overhead(harness, served, runner):
    """Each side has an agent of its own: Pydantic AI makes a new client whenever the loop changes."""
    guard, aguard = (guarded(build(harness, served), 30) for _ in range(2))
    agent, aagent = (build(harness, served) for _ in range(2))
    assert guard.run("healthy").output == runner.run(aguard.arun("healthy")).output == "49"

    async def answer():
        return (await aguard.arun("healthy")).output  # A `Runner` would take the whole result's repr.

    for mode, ours, bare in [
        ("sync", lambda: guard.run("healthy"), lambda: harness.ask(agent, "healthy")),
        (
            "async",
            lambda: runner.run(answer()),
            lambda: runner.run(harness.aask(aagent, "healthy")),
        ),
    ]:
        yield paired(f"CPU time, guarded against bare: {harness}, {mode}", ours, bare, 1.15)


def lateness(harness, agent, runner):
    late = []
    for ask in askers(guarded(agent, TIMEOUT), runner):
        for query in HANGS * 10:
            start = time.perf_counter()
            assert ask(query).stop_reason == "timeout"
            late.append((time.perf_counter() - start - TIMEOUT) * 1e3)
    p95 = statistics.quantiles(late, n=20, method="inclusive")[-1]
    return Ratio(f"ms past the deadline, 95th percentile: {harness}", p95, 100, f"worst {max(late):.1f} ms")


def at_rest():
    time.sleep(3)  # For the last hung tool to end, and idle threads to leave.
    gc.collect()
    return threading.active_count(), sys.getallocatedblocks()


def leaks(agents, runner):
    """The agents take turns, sync and async. A tenth of the runs come first, to fill every cache."""
    healthy = [ask for agent in agents for ask in askers(guarded(agent, 30), runner)]
    hasty = [ask for agent in agents for ask in askers(guarded(agent, TIMEOUT), runner)]

    def rounds(count):
        for number in range(count):
            for turn in range(9):
                assert healthy[(number + turn) % len(healthy)]("healthy").status == "answered"
            assert hasty[number % len(hasty)](HANGS[number // len(hasty) % 2]).stop_reason == "timeout"
            yield threading.active_count()

    early = max(rounds(RUNS // 100))
    threads, blocks = at_rest()
    peak = max(rounds(RUNS // 10))
    later_threads, later_blocks = at_rest()
    detail = f"{threads} then {later_threads} at rest; at most {early} then {peak} at work"
    yield Ratio(f"threads after {RUNS:,} runs against before", later_threads / threads, 1, detail)
    detail = f"{(later_blocks - blocks) / RUNS:+.1f} blocks a run"
    yield Ratio(f"memory blocks after {RUNS:,} runs against before", later_blocks / blocks, 1.01, detail)


def measure():
    logging.getLogger("portact").setLevel(logging.ERROR)  # Each fallback is a warning.
    warnings.filterwarnings("ignore", "create_react_agent")
    with model_process(f"{__name__}:script") as served, asyncio.Runner() as runner:
        agents = {
            harness: build(harness, served) for harness in harnesses("smolagents", "langchain", "pydantic_ai")
        }
        for harness in agents:
            yield from overhead(harness, served, runner)
        for harness, agent in agents.items():
            yield lateness(harness, agent, runner)
        yield from leaks(agents.values(), runner)
