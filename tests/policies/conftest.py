import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from tenacity import wait_none

from portact.testing import ScriptedModel, say


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def invoke(mode):
    """Calls an action as a sync caller does, and then as an async one."""
    if mode == "sync":
        return lambda action, **arguments: action.invoke(arguments)
    return lambda action, **arguments: asyncio.run(action.ainvoke(arguments))


@pytest.fixture
def race(mode):
    """Calls an action with each of the arguments at once: in threads, and then in tasks."""

    async def in_tasks(action, payloads):
        return await asyncio.gather(*map(action.ainvoke, payloads))

    def in_threads(action, payloads):
        with ThreadPoolExecutor(len(payloads)) as pool:
            return list(pool.map(action.invoke, payloads))

    return in_threads if mode == "sync" else lambda *given: asyncio.run(in_tasks(*given))


class Gate:
    """Holds a function in mid-call until the test opens it."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        assert self.opened.wait(60)


@pytest.fixture
def gate():
    yield (made := Gate())
    made.opened.set()


@pytest.fixture
def background(gate):
    """Starts a call in a thread, and gives its future once the call has reached the gate."""
    with ThreadPoolExecutor() as pool:

        def start(function, *arguments):
            future = pool.submit(function, *arguments)
            assert gate.reached.wait(30)
            return future

        yield start
        gate.opened.set()


@pytest.fixture
def eventually():
    def wait_for(condition):
        give_up = time.monotonic() + 30
        while not (found := condition()):
            assert time.monotonic() < give_up
            time.sleep(0.01)
        return found

    return wait_for


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("portact.concurrency.retrying._BACKOFF", wait_none())


@pytest.fixture(scope="session")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served
