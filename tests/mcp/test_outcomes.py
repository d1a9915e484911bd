"""A call over MCP ends as done, not done or unknown, and an unknown one is never made again."""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp import Client, StdioServerParameters, stdio_client, types

from portact import ActionError, OutcomeUnknown, SafeReactAgent, Toolkit, action
from tests.mcp.servers import HERE, PORTACT, by_hand, is_running
from tests.mcp.test_client import received, text

JSON, EVENTS, HTML = "application/json", "text/event-stream", "text/html"


def rpc_error(code):
    return json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": "No."}})


class Gateway(BaseHTTPRequestHandler):
    """Stands before a server with one tool. It answers calls with `server.faults`, and then properly."""

    def do_GET(self):
        self.answer(405, HTML, "")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "mail", "version": "1"}}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", **about},
            "tools/list": {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "Sent."}]},
        }.get(request["method"])
        self.server.calls += request["method"] == "tools/call"
        if "id" not in request:
            self.answer(202, JSON, "")
        elif request["method"] == "tools/call" and self.server.faults:
            fault = self.server.faults.pop()
            fault(self) if callable(fault) else self.answer(*fault)
        elif result is None:
            self.answer(200, JSON, rpc_error(types.METHOD_NOT_FOUND))
        else:
            self.answer(200, JSON, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))

    def answer(self, status, kind, body, missing=0):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body) + missing))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


def stop(server):
    server.shutdown()
    server.server_close()


@contextmanager
def behind_gateway(*faults, own_client=False, **options):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    server.faults, server.calls = list(faults), 0
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/mcp"
    try:
        with Toolkit.from_mcp(Client(url) if own_client else url, **options) as tools:
            yield tools, server
    finally:
        stop(server)


def call_again_in_fallback(tools, name):
    outputs = []

    def agent(query):
        outputs.append(tools.invoke(name))
        raise RuntimeError("The agent broke.")

    SafeReactAgent(agent, fallback=lambda query: tools.invoke(name).text).run("Go.")
    return outputs[0]


UNKNOWN = {
    **{status: (status, HTML, "<p>Upstream</p>") for status in (303, 408, 499, 500, 502, 503, 504, 524)},
    "accepted with no reply": (202, JSON, ""),
    "dropped": lambda handler: None,
    "short body": (200, JSON, '{"jsonrpc"', 50),
    "invalid JSON": (200, JSON, '{"jsonrpc": "2.0", "resu'),
    "invalid event": (200, EVENTS, "data: {]\n\n"),
    "no event": (200, EVENTS, ""),
    "a page": (200, HTML, "<p>Welcome</p>"),
    "internal error": (200, JSON, rpc_error(types.INTERNAL_ERROR)),
    "a proxy's time-out": (200, JSON, rpc_error(types.REQUEST_TIMEOUT)),
    "502 in JSON-RPC": (502, JSON, rpc_error(502)),
}
NOT_DONE = {
    **{status: (status, HTML, "<p>No</p>") for status in (400, 401, 403, 404, 413, 429)},
    "invalid params": (200, JSON, rpc_error(types.INVALID_PARAMS)),
    "the application's code": (200, JSON, rpc_error(4001)),
}


@pytest.mark.parametrize("fault", UNKNOWN)
def test_call_with_no_readable_reply_is_unknown_and_not_repeated(fault):
    with behind_gateway(UNKNOWN[fault]) as (tools, server):
        assert call_again_in_fallback(tools, "send").is_unknown
    assert server.calls == 1


@pytest.mark.parametrize("fault", NOT_DONE)
def test_refused_call_is_not_done_and_may_be_made_again(fault):
    with behind_gateway(NOT_DONE[fault]) as (tools, server):
        first = call_again_in_fallback(tools, "send")
    assert (first.ok, first.is_unknown, server.calls) == (False, False, 2)


def test_gateway_error_is_unknown_through_the_users_own_client():
    with behind_gateway(UNKNOWN[504], own_client=True) as (tools, _):
        assert asyncio.run(tools.ainvoke("send")).is_unknown


@pytest.mark.parametrize("kind", ["read_only", "idempotent"])
def test_tool_that_is_safe_to_repeat_is_retried_after_a_gateway_error(kind):
    with behind_gateway(UNKNOWN[502], retries=1, **{kind: True}) as (tools, _):
        assert tools.invoke("send").text == "Sent."


@pytest.mark.parametrize("idempotent", [False, True])
def test_call_that_cannot_connect_is_not_done(idempotent):
    with behind_gateway(idempotent=idempotent) as (tools, server):
        stop(server)
        output = tools.invoke("send")
    assert "It did not run" in output.text and not output.is_unknown


def test_reply_that_cannot_be_resumed_is_unknown_though_the_last_error_is_a_refused_connection():
    def break_off(handler):
        handler.server.shutdown()
        handler.server.socket.close()
        handler.answer(200, EVENTS, "id: 1\nretry: 1\ndata:\n\n")

    with behind_gateway(break_off) as (tools, _):
        assert tools.invoke("send").is_unknown


def test_call_to_a_process_that_died_earlier_is_not_done():
    not_restarted = stdio_client(by_hand(), sys.__stderr__)
    with Toolkit.from_mcp(not_restarted) as tools:
        pid = tools.invoke("pid").output_value["value"]
        os.kill(pid, signal.SIGKILL)
        while is_running(pid):
            time.sleep(0.01)
        time.sleep(0.3)  # For the client to read the end of the process's output.
        output = tools.invoke("echo")
    assert "did not run" in output.text and not output.is_unknown


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("error", [OutcomeUnknown("No word from the bank."), TimeoutError()], ids=repr)
def test_unknown_outcome_in_our_server_is_unknown_in_our_client(error, mode):
    tries = []

    @action(mask_errors=True, max_output_chars=100)
    def wire() -> str:
        """Wire money."""
        tries.append(1)
        raise error

    with Toolkit.from_mcp(Client(Toolkit([wire]).as_mcp_server(), mode=mode)) as tools:
        output = call_again_in_fallback(tools, "wire")
    assert output.is_unknown and len(tries) == 1
    assert output.text.count("Its outcome is unknown: it may have taken effect. Do not call it again.") == 1


def test_words_alone_do_not_make_an_outcome_unknown():
    def quote() -> str:
        raise ActionError("No ticket is titled 'Its outcome is unknown: it may have taken effect.'")

    with Toolkit.from_mcp(Toolkit([quote]).as_mcp_server()) as tools:
        assert not tools.invoke("quote").is_unknown
    assert received(text("Lost."), is_error=True, _meta={"portact/outcome": "unknown"}).is_unknown


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("options", [{}, {"timeout": 5}, {"read_only": True}], ids=str)
def test_tool_that_exits_fails_that_call_only(options, mode):
    def leave() -> str:
        sys.exit(2)

    async def leave_async() -> str:
        sys.exit(2)

    def stay() -> str:
        return "Here."

    server = Toolkit([leave, leave_async, stay], **options).as_mcp_server()
    with Toolkit.from_mcp(Client(server, mode=mode), timeout=10) as tools:
        for name in ("leave", "leave_async"):
            output = tools.invoke(name)
            assert not output.ok and output.is_unknown == ("read_only" not in options)
            assert "exit" in output.text.lower()
        assert tools.invoke("stay").text == "Here."


@pytest.mark.slow
def test_served_process_outlives_every_way_to_exit():
    server = StdioServerParameters(
        command=PORTACT, args=["serve", "exiting:toolkit"], cwd=HERE, env=os.environ
    )
    with Toolkit.from_mcp(server, timeout=20, startup_timeout=90) as tools:
        for name in ("by_builtin", "in_own_task"):
            assert "exit" in tools.invoke(name).text.lower()
            assert tools.invoke("alive").text == "Yes."
