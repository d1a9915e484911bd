import asyncio
import threading
import time

import pytest

from portact import SafeReactAgent
from portact.run.run import active_run
from portact.testing import Fault, ScriptedModel, harnesses, say

HARNESSES = harnesses("smolagents", "langchain", "pydantic_ai")


@pytest.fixture(scope="session")
def served():
    """One server for all, since frameworks cache a client for each address."""
    with ScriptedModel([say("done")]) as model:
        yield model


@pytest.fixture
def model(served):
    served.play([say("done")])
    return served


@pytest.fixture(params=HARNESSES, ids=str)
def harness(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def ask(mode):
    """Ask a guard, as a sync caller and as an async one."""

    def ask(guard, query="Go.", **options):
        return guard.run(query, **options) if mode == "sync" else asyncio.run(guard.arun(query, **options))

    return ask


@pytest.fixture
def resume(mode):
    def resume(guard, *given):
        return guard.resume(*given) if mode == "sync" else asyncio.run(guard.aresume(*given))

    return resume


@pytest.fixture
def released():
    """What hanging tools wait for."""
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def build(harness, model, released):
    """An agent whose tools the framework made from plain functions, by default those of the faults."""
    return lambda *functions, **options: harness.build(
        [harness.own_tool(each) for each in functions or Fault.tools(released)], model.endpoint, **options
    )


@pytest.fixture
def guarded():
    return lambda agent, **limits: SafeReactAgent(agent, **{"fallback": lambda query: "spare", **limits})


@pytest.fixture
def eventually():
    def eventually(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.005)

    return eventually


@pytest.fixture
def expire():
    """Bring the deadline of the run in progress forward to now, so that no test races a clock."""

    def expire():
        *_, outermost = (run for run in active_run().lineage() if run.limits.timeout)
        outermost.stop("timeout", "no answer in time")

    return expire
