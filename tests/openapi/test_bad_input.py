"""Replies, documents and values that must not leak a key, escape a limit or reach another operation."""

import gzip
import json
import logging
from urllib.parse import quote

import httpx
import pytest

from portact import DefinitionError, Toolkit
from portact.tools.openapi import transport
from tests.openapi.rig import TEXT, api, call_async, call_sync, parameter, record, reply, shared, takes

KEY = "made/up+key-123"


def test_the_only_full_url_is_not_taken_for_the_apis_own(other_server):
    spec = api(servers=[{"url": other_server.url}], root={"servers": [{"url": "/v1"}]})
    spec["paths"]["/near"] = {"get": {}}
    assert Toolkit.from_openapi(spec, auth=KEY).invoke("op").ok
    assert other_server.seen[0].headers["authorization"] is None


@pytest.mark.parametrize("echo", [quote(KEY), KEY.replace("/", "\\/")])
def test_an_escaped_key_is_masked_and_no_debug_log_has_it(server, caplog, echo):
    caplog.set_level(logging.DEBUG)
    server.answers(reply(200, echo.encode(), "text/plain", link=echo))
    output = server.action(api(), auth=KEY).invoke()
    assert output.ok and "key-123" not in output.text + caplog.text


class FailingAuth(httpx.Auth):
    def auth_flow(self, request):
        yield request
        raise ValueError(KEY)


@pytest.mark.parametrize(("auth", "is_unknown"), [(FailingAuth(), True), (lambda deps: int(KEY), False)])
def test_the_text_of_an_error_in_auth_is_neither_shown_nor_logged(server, caplog, auth, is_unknown):
    output = server.action(api("POST /a"), auth=auth).invoke()
    assert output.is_unknown == is_unknown
    assert "ValueError" in caplog.text and "key-123" not in output.text + caplog.text


@pytest.mark.parametrize(
    ("status", "location", "then", "is_done"),
    [
        (303, "mailto:a", reply(), False),
        (302, "/login", reply(200, b"<form>", "text/html"), False),
        (302, "/things/", reply(), False),
        (302, "/things/7", reply(), True),
    ],
)
def test_a_redirected_write_is_done_only_with_a_result(server, status, location, then, is_done):
    server.answers(reply(status, b"", location=location), then)
    output = server.action(api("POST /things")).invoke()
    assert (output.ok, output.is_unknown) == (is_done, not is_done)


@pytest.mark.parametrize("call", [call_sync, call_async])
def test_bytes_after_the_end_of_gzip_count(server, call, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 1000)
    server.answers(reply(200, gzip.compress(b"[1]") + b"0" * 5000, content_encoding="gzip"))
    assert "larger than the limit" in call(server.action(api())).text


def test_a_document_that_is_compressed_twice_is_refused(server):
    content = gzip.compress(gzip.compress(json.dumps(api()).encode()))
    server.answers(reply(200, content, content_encoding="gzip, gzip"))
    with pytest.raises(DefinitionError, match="not asked for"):
        Toolkit.from_openapi(server.url)


@pytest.mark.parametrize("value", ["all", "ALL", "7:purge", "7/Keys"])
def test_a_value_cannot_name_an_excluded_operation(server, value):
    spec = api("DELETE /things/{id}")
    for path in ("/things/all", "/things/{name}:purge", "/things/{id}/keys"):
        spec["paths"][path] = {"delete": {}}
    assert "another operation" in server.refusal(spec, {"id": value}, include=["op"])
    assert server.sent(spec, {"id": "{a}:b"}, include=["op"]).target == "/things/%7Ba%7D%3Ab"
    assert server.sent(spec, include=["op"], fixed={"id": "all"}).target == "/things/all"


def test_a_fixed_name_in_another_case_is_refused(server):
    spread = api("GET /things", parameter("tenant"), parameter("filter", schema={"type": "object"}))
    open_body = takes({**record(tenant=TEXT), "additionalProperties": True})
    for spec, arguments in ((spread, {"filter": {"Tenant": "b"}}), (open_body, {"Tenant": "b"})):
        assert "set by the application" in server.refusal(spec, arguments, fixed={"tenant": "a"})


def test_a_billion_ways_to_one_parent_are_refused():
    schemas = {f"A{n + 1}": {"allOf": [shared(f"A{n}")] * 2, "required": ["id"]} for n in range(30)}
    body = {"allOf": [shared("A30")], "properties": {"id": {"readOnly": True}}}
    toolkit = Toolkit.from_openapi(takes(body, schemas={"A0": record(id=TEXT), **schemas}))
    assert "limit of 500" in toolkit.skipped["op"]


def test_yaml_keeps_a_choice_as_written_and_names_a_wrong_tag(tmp_path):
    path = tmp_path / "api.yaml"
    spec = api("GET /a", parameter("v", schema={**TEXT, "enum": "CHOICES"}))
    path.write_text("# YAML\n" + json.dumps(spec).replace('"CHOICES"', "[1.10, 5e10]"))
    assert Toolkit.from_openapi(path)["op"].parameters["properties"]["v"]["enum"] == ["1.10", "5e10"]
    path.write_text("a: !!bool x")
    with pytest.raises(DefinitionError, match="its tag"):
        Toolkit.from_openapi(path)


def test_a_reference_passes_a_key_that_is_a_number():
    reference = {"$ref": "#/paths/~1a/get/responses/200/schema"}
    spec = api("GET /a", parameter("v", schema=reference), responses={200: {"schema": TEXT}})
    assert Toolkit.from_openapi(spec).skipped == {}
