import asyncio
import json
import shutil
import socket
import subprocess

import httpx2
import pytest
from mcp import Client
from starlette.testclient import TestClient

from portact import DefinitionError, Toolkit
from portact_adapters.mcp import serving
from portact_cli.serve import command
from tests.mcp.servers import HERE, SHOP, answering
from tests.mcp.shop import toolkit

TOKEN = "a-token-made-up-for-this-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
ACCEPT = {"Accept": "application/json, text/event-stream"}
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    },
}
SEEN = {
    "tools": ["stock", "refund", "photo", "variable"],
    "stock": {"item": "nails", "count": 3},
    "invalid": True,
    "photo": "image/png",
    "refund": "Refunded 5.",
    "questions": ['Run refund with {"amount":5}?'],
}


@pytest.fixture(scope="module")
def url(serve):
    return serve()[1]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.slow
def test_python_client(url, transport, mode, caplog):
    async def visit():
        questions, server = [], SHOP if transport == "stdio" else url
        async with Client(server, mode=mode, elicitation_callback=answering("accept", questions)) as client:
            return {
                "tools": [tool.name for tool in (await client.list_tools()).tools],
                "stock": (await client.call_tool("stock", {"item": "nails"})).structured_content,
                "invalid": (await client.call_tool("stock", {})).is_error,
                "photo": (await client.call_tool("photo", {})).content[1].mime_type,
                "refund": (await client.call_tool("refund", {"amount": 5})).content[0].text,
                "questions": questions,
            }

    assert asyncio.run(visit()) == SEEN
    assert "Failed to parse" not in caplog.text  # The shop prints, and none of that may reach the protocol.


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_typescript_client(url, transport, version, peers, tmp_path):
    (tmp_path / "node_modules").symlink_to(peers / "node_modules")
    script = shutil.copy(HERE / "visit.mjs", tmp_path)
    server = [SHOP.command, *SHOP.args] if transport == "stdio" else [url]
    assert (
        json.loads(subprocess.check_output(["node", script, version, *server], cwd=HERE, timeout=80)) == SEEN
    )


def test_other_origins_and_host_names_are_refused(url):
    def status(**headers):
        return httpx2.post(url, json=HELLO, headers=ACCEPT | headers, trust_env=False).status_code

    assert status() == status(Origin="http://localhost:6274") == 200
    assert status(Origin="https://shop.example") == status(Origin="null") == 403
    assert status(Host="shop.example") == 421


def test_token_is_required_and_goes_nowhere_else(serve):
    process, url = serve(PORTACT_MCP_TOKEN=TOKEN)
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}):
        assert (
            httpx2.post(f"{url}?token={TOKEN}", json=HELLO, headers=headers, trust_env=False).status_code
            == 401
        )
    with pytest.raises(ConnectionError, match="token"), Toolkit.from_mcp(url):
        pass
    with Toolkit.from_mcp({"mcpServers": {"shop": {"type": "http", "url": url, "headers": BEARER}}}) as tools:
        assert tools.invoke("variable", {"name": "PORTACT_MCP_TOKEN"}).text == "unset"
    process.terminate()
    assert TOKEN not in process.stderr.read()


def test_beyond_loopback_any_host_name_will_do_but_no_other_origin():
    with TestClient(serving.http_app(toolkit.as_mcp_server(), "0.0.0.0", TOKEN)) as client:  # No socket.
        assert client.post("/mcp", json=HELLO, headers=ACCEPT | BEARER).status_code == 200
        foreign = ACCEPT | BEARER | {"Origin": "https://shop.example"}
        assert client.post("/mcp", json=HELLO, headers=foreign).status_code == 403


@pytest.fixture
def started(monkeypatch):
    """What would have been served. Nothing listens."""
    asked = []
    monkeypatch.setattr(serving, "over_http", lambda server, *address: asked.append(address))
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.delenv("PORTACT_MCP_TOKEN", raising=False)
    return asked


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.example", "127.0.0.1.example"])
def test_beyond_loopback_needs_a_token_or_an_opt_out(started, monkeypatch, host):
    with pytest.raises(DefinitionError, match=r"PORTACT_MCP_TOKEN.*--no-auth"):
        command("shop:toolkit", http=True, host=host)
    command("shop:toolkit", http=True, host=host, no_auth=True)
    monkeypatch.setenv("PORTACT_MCP_TOKEN", TOKEN)
    command("shop:toolkit", http=True, host=host)
    assert started == [(host, 8000, None), (host, 8000, TOKEN)]


def test_empty_token_and_stray_options_are_refused(started, monkeypatch):
    with pytest.raises(DefinitionError, match="Add --http"):
        command("shop:toolkit", port=9000)
    monkeypatch.setenv("PORTACT_MCP_TOKEN", "")
    with pytest.raises(DefinitionError, match="is empty"):
        command("shop:toolkit", http=True)
    assert started == []


def test_port_in_use():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(DefinitionError, match="another host"),
    ):
        serving.over_http(toolkit.as_mcp_server(), *taken.getsockname(), None)
