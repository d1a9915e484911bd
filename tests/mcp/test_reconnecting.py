"""A client outlives its sessions and its server's processes, and repeats only what did not run."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import anyio
import pytest
from mcp import Client, stdio_client
from mcp.server import MCPServer
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse

from portact import Toolkit
from portact_adapters.mcp import connection
from portact_adapters.mcp.backoff import backoff
from tests.mcp.servers import HERE, by_hand, eventually, is_running, over_http
from tests.mcp.test_failing_servers import pid_of


class Bank:
    """The SDK's server on an older protocol, behind a gate that can forget its sessions."""

    def __init__(self):
        self.paid, self.sessions, self.forgotten, self.status = [], set(), set(), 404
        self.release = threading.Event()

        def pay(amount: int, hold: bool = False) -> str:
            self.paid.append(amount)
            if hold:
                self.release.wait(30)
            return "Paid."

        self._app = Toolkit([pay]).as_mcp_server().streamable_http_app()

    def forget(self):
        self.forgotten |= self.sessions

    async def __call__(self, scope, receive, send):
        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            session = headers.get("mcp-session-id")
            self.sessions |= {session} - {None}
            if session in self.forgotten or headers.get("mcp-method") == "server/discover":
                app = PlainTextResponse("No.", self.status)
        await app(scope, receive, send)


@pytest.fixture
def bank():
    bank = Bank()
    with over_http(bank) as bank.url:
        yield bank


@pytest.fixture
def child(tmp_path):
    """A stdio server. A file in `tmp_path` is one more argument for its later processes."""
    return by_hand().model_copy(update={"env": {"STATE": str(tmp_path)}})


def starts(folder):
    return len((folder / "starts").read_text())


@pytest.mark.parametrize(
    ("status", "own_client"), [(404, False), (400, False), pytest.param(404, True, marks=pytest.mark.slow)]
)
def test_expired_session_is_renewed_once_and_every_call_runs_once(bank, status, own_client):
    bank.status = status
    with Toolkit.from_mcp(Client(bank.url) if own_client else bank.url) as tools:
        bank.forget()
        with ThreadPoolExecutor(6) as pool:
            outputs = list(pool.map(lambda n: tools.invoke("pay", {"amount": n}), range(6)))
        assert [each.text for each in outputs] == ["Paid."] * 6 and len(bank.sessions) == 2
        bank.forget()
        assert asyncio.run(tools.ainvoke("pay", {"amount": 6})).ok
    assert sorted(bank.paid) == list(range(7)) and len(bank.sessions) == 3


@pytest.mark.slow
def test_call_in_flight_gets_its_answer_from_the_old_session(bank):
    with Toolkit.from_mcp(bank.url) as tools, ThreadPoolExecutor(1) as pool:
        held = pool.submit(tools.invoke, "pay", {"amount": 1, "hold": True})
        eventually(lambda: bank.paid)
        bank.forget()
        assert tools.invoke("pay", {"amount": 2}).ok
        bank.release.set()
        assert held.result().text == "Paid."
    assert bank.paid == [1, 2]


@pytest.mark.slow
def test_sse_stream_that_broke_is_opened_again():
    server, streams = MCPServer("old", log_level="CRITICAL"), []
    app = server.sse_app()

    @server.tool()
    async def cut() -> None:
        streams[-1].cancel()
        await anyio.sleep(30)

    @server.tool()
    def count() -> int:
        return len(streams)

    async def breakable(scope, receive, send):
        with anyio.CancelScope() as stream:
            if scope.get("method") == "GET":
                streams.append(stream)
            await app(scope, receive, send)

    with over_http(breakable) as url:
        entry = {"type": "sse", "url": url.replace("/mcp", "/sse")}
        with Toolkit.from_mcp({"mcpServers": {"old": entry}}) as tools:
            assert tools.invoke("cut").is_unknown
            assert tools.invoke("count").output_value == 2


def test_dead_child_is_restarted_and_the_call_that_it_died_in_is_not_repeated(child, tmp_path):
    with Toolkit.from_mcp(child) as tools:
        exported, pids = tools["pid"].as_langchain_tool(), [pid_of(tools)]
        for _ in range(2):
            assert tools.invoke("die").is_unknown
            pids.append(pid_of(tools))
        assert str(pids[-1]) in exported.invoke({})
    assert len(set(pids)) == starts(tmp_path) == 3 and not any(map(is_running, pids))


@pytest.mark.slow
def test_child_that_died_while_idle_is_restarted_once_for_all_callers(child, tmp_path):
    with Toolkit.from_mcp(Client(child)) as tools, ThreadPoolExecutor(6) as pool:
        old = pid_of(tools)
        os.kill(old, signal.SIGKILL)
        eventually(lambda: not is_running(old))
        time.sleep(0.3)  # For the client to read the end of the process's output.
        (new,) = set(pool.map(pid_of, [tools] * 6))
    assert new != old and starts(tmp_path) == 2


def test_child_that_cannot_start_is_tried_ever_more_rarely(child, tmp_path, monkeypatch, caplog):
    clock = SimpleNamespace(ahead=0, monotonic=lambda: time.monotonic() + clock.ahead)
    monkeypatch.setattr(connection, "time", clock)
    monkeypatch.setattr(connection, "backoff", lambda failures: 1000 * backoff(failures))
    with Toolkit.from_mcp(child) as tools:
        (tmp_path / "broken").touch()
        tools.invoke("die")
        for seconds, tries in [(0, 1), (255, 2), (505, 3), (600, 3)]:
            clock.ahead = seconds
            outputs = [tools.invoke("pid") for _ in range(5)]
            assert all("did not run" in each.text and not each.is_unknown for each in outputs)
            assert starts(tmp_path) == 1 + tries and "Try again in" in outputs[-1].text
        (tmp_path / "broken").unlink()
        clock.ahead = 1000
        assert tools.invoke("pid").ok
        tools.invoke("die")
        assert tools.invoke("pid").ok  # An answer has reset the backoff.
    assert "Cannot connect to the MCP server" in caplog.text


def test_backoff_doubles_up_to_half_a_minute():
    assert [backoff(n) for n in (0, 1, 2, 3, 7, 8, 10**6)] == [0, 0.25, 0.5, 1, 16, 30, 30]


def test_call_that_times_out_before_the_restart_is_not_done(child, tmp_path):
    with Toolkit.from_mcp(child, timeout=0.2) as tools:
        (tmp_path / "mute").touch()
        tools["die"].with_options(timeout=30).invoke()
        output = tools.invoke("echo")
    assert "still starting" in output.text and not output.is_unknown


def test_restarted_server_is_listed_again(child, tmp_path):
    with Toolkit.from_mcp(child) as tools:
        echo = tools["echo"]
        (tmp_path / "upgraded").touch()
        tools.invoke("die")
        assert "no longer offers it" in echo.invoke().text
        assert "echo" not in tools and tools.invoke("new").ok


def test_nothing_is_restarted_after_the_block(child, tmp_path):
    with Toolkit.from_mcp(child) as tools:
        tools.invoke("die")
    assert "is closed" in tools.invoke("pid").text and starts(tmp_path) == 1


def test_users_own_transport_says_why_it_stays_closed(caplog):
    with Toolkit.from_mcp(stdio_client(by_hand(), sys.__stderr__)) as tools:
        tools.invoke("die")
        assert "is closed" in tools.invoke("pid").text and "give from_mcp a function" in caplog.text


def test_function_makes_a_transport_for_each_session(caplog):
    servers = [by_hand()]
    with Toolkit.from_mcp(lambda: stdio_client(servers.pop(), sys.__stderr__)) as tools:
        tools.invoke("die")
        failed = tools.invoke("pid")
        assert "did not run" in failed.text and not failed.is_unknown and "empty list" in caplog.text
        servers.append(by_hand())
        assert tools.invoke("pid").ok


@pytest.mark.slow
def test_old_sessions_leave_no_thread_behind(child):
    def threads():
        return {each for each in threading.enumerate() if each.name == "portact-mcp"}

    others = threads()
    with Toolkit.from_mcp(child) as tools:
        for _ in range(3):
            tools.invoke("die")
            assert tools.invoke("pid").ok
        eventually(lambda: len(threads() - others) == 1)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_get_sessions_of_their_own_and_leave_the_parents_alone(bank):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-m", "tests.mcp.forking", bank.url]
    done = subprocess.run(command, cwd=HERE.parents[1], timeout=120, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(bank.paid) == [0, 1, 2, 3] and len(bank.sessions) == 4
