"""An OpenAPI document as the target of a command."""

import json

import pytest

from tests.openapi.rig import Server, api, parameter, reply, shared


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


@pytest.fixture
def document(tmp_path):
    spec = api("GET /things", parameter("tenant"), parameter("code"), summary="List things.")
    spec["paths"]["/broken"] = {"get": {"operationId": "broken", "parameters": [shared("Gone")]}}
    spec["paths"] |= {f"/lamps/{n}": {"get": {"operationId": f"lamp_{n}"}} for n in range(30)}
    spec["components"] = {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}}
    (tmp_path / "api.yaml").write_text(json.dumps(spec))
    return "api.yaml"


def test_list_and_schema_name_what_is_skipped(portact, document):
    ran = portact("list", document, "--json", "--exclude", "lamp_*")
    assert [action["name"] for action in ran.json] == ["op"]
    assert "skipped broken: $ref" in ran.err
    ran = portact("schema", document, "op", "--fixed", "tenant=a")
    assert list(ran.json["function"]["parameters"]["properties"]) == ["code"]


@pytest.mark.parametrize("auth", ["SHOP_KEY", "key=SHOP_KEY"])
def test_call(portact, document, server, monkeypatch, auth):
    monkeypatch.setenv("SHOP_KEY", "made-up")
    monkeypatch.setenv("TENANT", "a")
    options = [
        "--base-url",
        server.url,
        "--auth-env",
        auth,
        "--header",
        "X-Team: t-${TENANT}",
        "--timeout",
        60,
    ]
    ran = portact("call", document, "op", "code=007", "--fixed", "tenant=${TENANT}", *options)
    assert (ran.code, ran.json) == (0, {"ok": True})
    seen = server.seen[-1]
    assert (seen.query, seen.headers["x-key"], seen.headers["x-team"]) == (
        "tenant=a&code=007",
        "made-up",
        "t-a",
    )


def test_a_url_with_search(portact, server):
    server.answers(reply(200, api()), reply())
    ran = portact("call", f"{server.url}/spec", "call_tool", "name=op", "--search")
    assert (ran.code, server.seen[-1].line) == (0, "GET /things")


def test_check_takes_a_skipped_operation_for_a_fault(portact, document):
    ran = portact(
        "check", document, "--framework", "none", "--json", "--include", "op", "--include", "broken"
    )
    assert ran.code == 1 and ran.json["faults"][0].startswith("broken is skipped: $ref")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("call api.yaml op", "Add --base-url"),
        ("schema api.yaml broken", "broken was skipped"),
        ("schema api.yaml things", "The nearest are: op."),
        ("list missing.json", "No such file"),
        ("list tools:kit --include op", "are for an OpenAPI document"),
        ("list api.yaml --auth-env made-up-key", "that one is not set"),
        ("list api.yaml --auth-env PATH --auth-env PATH", "SCHEME=VARIABLE"),
        ("list api.yaml --header made-up-key", "NAME:VALUE"),
        ("list api.yaml --fixed tenant=${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_mistakes(portact, document, arguments, message):
    ran = portact(*arguments.split())
    assert ran.code == 1 and message in ran.err and "made-up-key" not in ran.err
