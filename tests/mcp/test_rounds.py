"""A call that takes several requests may have taken effect once the first is answered."""

import json

import httpx2
import pytest
from mcp import types

from portact_adapters.mcp.failures import describe_error
from tests.mcp import test_outcomes
from tests.mcp.test_outcomes import HTML, JSON, Gateway, behind_gateway, rpc_error

UNFINISHED = {"resultType": "input_required", "requestState": "half done"}
RESULTS = {
    "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "Sent."}]},
}


class InTwoRounds(Gateway):
    """Starts on a call, and asks the client to come back. It answers that with `server.faults`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        result |= RESULTS.get(request["method"], {})
        if request["method"] == "tools/call" and "requestState" not in request["params"]:
            self.server.calls += 1
            result = UNFINISHED
            if self.server.faults == ["goes away"]:
                self.server.shutdown()
                self.server.socket.close()
        elif self.server.calls and self.server.faults:
            return self.answer(*self.server.faults[0])
        return self.answer(200, JSON, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))


@pytest.fixture(autouse=True)
def two_rounds(monkeypatch):
    monkeypatch.setattr(test_outcomes, "Gateway", InTwoRounds)


def test_a_call_in_two_rounds_gives_its_result():
    with behind_gateway() as (tools, server):
        assert (tools.invoke("send").text, server.calls) == ("Sent.", 1)


@pytest.mark.parametrize(
    "fault",
    ["goes away", (429, HTML, ""), (400, HTML, ""), (200, JSON, rpc_error(types.INVALID_PARAMS))],
    ids=["gone", "busy", "restarted", "state lost"],
)
def test_a_failure_in_a_later_round_is_unknown(fault):
    with behind_gateway(fault) as (tools, server):
        assert (tools.invoke("send").is_unknown, server.calls) == (True, 1)


def test_a_key_in_a_servers_address_is_not_in_the_words_for_its_error():
    request = httpx2.Request("GET", "http://127.0.0.1:9/s/hunter2/sse?token=hunter2")  # Nothing is sent.
    with pytest.raises(httpx2.HTTPStatusError) as raised:
        httpx2.Response(401, request=request).raise_for_status()
    assert describe_error(ExceptionGroup("", [raised.value])) == "HTTP 401 Unauthorized"
