"""After a deadline, a cancellation or Ctrl-C, nothing new starts, and the process can exit."""

import asyncio
import math
import signal
import subprocess
import sys
import threading
import time
from contextvars import copy_context
from pathlib import Path

import pytest

from portact import SafeReactAgent, action
from portact.run.run import active_run
from portact.testing import Reply, call, say, turns


class Job:
    """Two plain tools: one that blocks until it is released, and one that must never follow it."""

    def __init__(self, released, on_wait=lambda: None):
        self.rows, self.waiting, self.woke = [], threading.Event(), threading.Event()

        def wait(seconds: int) -> str:
            """Wait.

            Args:
                seconds: How long.
            """
            self.waiting.set()
            on_wait()
            released.wait()
            self.woke.set()
            return "waited"

        def append_row() -> str:
            """Append a row."""
            self.rows.append("row")
            return "appended"

        self.tools = wait, append_row
        self.script = turns(call("wait", seconds=1), call("append_row"), say("done"))
        self._released = released

    def assert_goes_no_further(self, model):
        requests = len(model.requests)
        self._released.set()
        assert self.woke.wait(20)
        time.sleep(0.1)
        assert (self.rows, len(model.requests)) == ([], requests)


def test_a_tool_that_outlives_the_deadline_is_unknown_and_the_last(
    build, model, guarded, ask, released, expire
):
    job = Job(released, expire)
    model.play(job.script)
    result = ask(guarded(build(*job.tools)))
    assert (result.stop_reason, result.output) == ("timeout", "spare")
    job.assert_goes_no_further(model)
    assert [(each.name, each.status) for each in result.tool_calls] == [("wait", "unknown")]


@pytest.mark.parametrize("has_own_guard", [False, True], ids=["bare", "guarded"])
def test_r37_an_agent_inside_a_tool_stops_too(
    harness, build, model, guarded, released, expire, has_own_guard
):
    contexts = []  # A bare CodeAgent runs its code in a thread that has none.
    job = Job(released, lambda: contexts[0].run(expire))
    inner = build(*job.tools)
    inner_guard = SafeReactAgent(inner) if has_own_guard else None

    def delegate() -> str:
        """Hand the job on."""
        contexts.append(copy_context())
        return inner_guard.run_with_fallback("Inner.") if inner_guard else harness.ask(inner, "Inner.")

    async def adelegate() -> str:
        """Hand the job on."""
        contexts.append(copy_context())
        return await (
            inner_guard.arun_with_fallback("Inner.") if inner_guard else harness.aask(inner, "Inner.")
        )

    tool = adelegate if harness.framework == "pydantic_ai" else delegate
    model.play(lambda request: job.script(request) if "Inner." in request.query else call(tool.__name__))
    result = guarded(build(tool)).run("Outer.")
    job.assert_goes_no_further(model)
    unknown = [each.name for each in result.tool_calls if each.status == "unknown"]
    # A smolagents agent shows its work only as a managed agent, or under a guard.
    is_seen = has_own_guard or harness.framework != "smolagents"
    assert unknown == ([tool.__name__, "wait"] if is_seen else [tool.__name__])
    assert (result.stop_reason, result.usage.requests) == ("timeout", 2 if is_seen else 1)


def test_a_function_that_calls_an_agent_sends_nothing_after_its_deadline(
    harness, build, model, guarded, released, expire
):
    contexts = []
    job = Job(released, lambda: contexts[0].run(expire))
    agent = build(*job.tools)
    model.play(job.script)

    def function(query):
        contexts.append(copy_context())
        return harness.ask(agent, query)

    assert guarded(function).run("Go.").stop_reason == "timeout"
    job.assert_goes_no_further(model)


def test_a_client_does_not_retry_after_a_stop(build, model, guarded, ask):
    def busy(request):
        runs[0].stop("timeout", "no answer in time")
        return Reply(status=503, text="Busy.", headers={"retry-after-ms": "1"})

    runs = []
    model.play(busy)
    assert ask(guarded(build()), on_event=lambda _: runs.append(active_run())).stop_reason == "timeout"
    time.sleep(0.1)
    assert len(model.requests) == 1


def test_a_long_retry_after_does_not_hold_the_caller(build, model, guarded):
    model.play([Reply(status=429, text="Rate limit reached.", headers={"Retry-After": "50"})])
    result = guarded(build(), timeout=0.2).run("Go.")
    assert result.output == "spare" and result.attempts[0].seconds < 10


def test_cancelling_stops_the_run_and_starts_no_fallback(build, model, guarded, released):
    job, fell_back = Job(released), []
    model.play(job.script)
    guard = guarded(build(*job.tools), fallback=fell_back.append)

    async def main():
        task = asyncio.create_task(guard.arun("Go."))
        await asyncio.to_thread(job.waiting.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())  # It returns though the tool still blocks.
    job.assert_goes_no_further(model)
    assert fell_back == []


@pytest.mark.skipif(sys.platform == "win32", reason="no pthread_kill")
def test_ctrl_c_stops_the_run_and_starts_no_fallback(build, model, guarded, released):
    job = Job(released, lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
    model.play(job.script)
    guard = guarded(build(*job.tools), fallback=(fell_back := []).append)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            guard.run("Go.")
    finally:
        signal.signal(signal.SIGINT, previous)
    job.assert_goes_no_further(model)
    assert fell_back == []


def test_an_async_action_is_cancelled_at_the_deadline(harness, model, guarded, expire):
    cancelled = threading.Event()

    @action
    async def stall() -> str:
        """Wait."""
        try:
            expire()
            await asyncio.sleep(math.inf)
        finally:
            cancelled.set()

    model.play(turns(call("stall")))
    assert guarded(harness.agent([stall], model.endpoint)).run("Go.").stop_reason == "timeout"
    assert cancelled.wait(20)


def test_sync_callers_escape_async_work_that_blocks_the_loop(guarded, released):
    async def blocks(query):
        return released.wait()

    async def answers(query):
        return "spare"

    assert guarded(blocks, timeout=0.1, fallback=answers).run_with_fallback("Go.") == "spare"


def test_work_that_ignores_cancellation_is_left_behind(guarded, ask):
    async def stubborn(query):
        try:
            await asyncio.sleep(math.inf)
        except asyncio.CancelledError:
            return "too late"

    assert ask(guarded(stubborn, timeout=0.05)).output == "spare"


@pytest.mark.parametrize(
    "framework",
    ["smolagents", *(pytest.param(name, marks=pytest.mark.slow) for name in ("langchain", "pydantic_ai"))],
)
@pytest.mark.slow
def test_r36_control_returns_and_the_process_exits_while_tools_hang(framework):
    script = Path(__file__).with_name("hanging.py")
    done = subprocess.run([sys.executable, script, framework], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert set(done.stdout.split()) == {"timeout"}
