"""Credentials go where the document says, and nowhere else."""

import html
import json
import logging
from base64 import b64encode
from contextvars import ContextVar
from urllib.parse import quote_plus

import httpx
import pytest

from portact import ActionError, DefinitionError, Toolkit
from portact.stores import MemoryStore
from tests.openapi.rig import api, call_async, call_sync, hang_up, parameter, reply

KEY = "made/up+key-123"
BASIC = "Basic " + b64encode(f"me:{KEY}".encode()).decode()
SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "Basic"},
    "digest": {"type": "http", "scheme": "digest"},
    "oauth": {"type": "oauth2"},
    "header": {"type": "apiKey", "in": "header", "name": "X-Shop"},
    "query": {"type": "apiKey", "in": "query", "name": "k"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
    "tls": {"type": "mutualTLS"},
}


def secured(*alternatives, parameters=(), route="GET /things", **operation):
    security = [dict.fromkeys(names.split(), ()) for names in alternatives]
    root = {"components": {"securitySchemes": SCHEMES}, "security": security}
    return api(route, *parameters, root=root, **operation)


def credentials_in(seen):
    found = {name: seen.headers[name] for name in ("authorization", "x-shop", "cookie")} | {
        "query": seen.query
    }
    return {name: value for name, value in found.items() if value}


class KeyInQuery(httpx.Auth):
    def auth_flow(self, request):
        request.url = request.url.copy_set_param("k", KEY)
        yield request


@pytest.mark.parametrize(
    ("spec", "auth", "sent"),
    [
        (secured("bearer"), KEY + "\n", {"authorization": f"Bearer {KEY}"}),
        (secured("oauth"), f"Bearer {KEY}", {"authorization": f"Bearer {KEY}"}),
        (secured("header"), KEY, {"x-shop": KEY}),
        (secured("query"), KEY, {"query": f"k={KEY}"}),
        (secured("", "cookie"), KEY, {"cookie": f"sid={KEY}"}),
        (secured("basic"), f"me:{KEY}", {"authorization": BASIC}),
        (secured("bearer", "basic"), ("me", KEY), {"authorization": BASIC}),
        (secured("basic", "header"), KEY, {"x-shop": KEY}),
        (secured("bearer"), httpx.BasicAuth("me", KEY), {"authorization": BASIC}),
        (secured("oauth"), {"oauth": httpx.BasicAuth("me", KEY)}, {"authorization": BASIC}),
        (secured("header query"), {"header": "h", "query": lambda deps: "q"},
         {"x-shop": "h", "query": "k=q"}),
        (secured("header query", "cookie"), {"header": "h", "cookie": "c"}, {"cookie": "sid=c"}),
        (secured("bearer"), {"header": KEY}, {}),
        (secured("bearer"), lambda deps: None, {}),
        (secured("bearer", security=[]), KEY, {}),
        (secured("bearer", security=[]), httpx.BasicAuth("me", KEY), {}),
        (secured("bearer", security=[{"header": []}]), KEY, {"x-shop": KEY}),
        (api(), KEY, {"authorization": f"Bearer {KEY}"}),
        (api(), ("me", KEY), {"authorization": BASIC}),
        (api(version="2.0", root={"securityDefinitions": {"b": {"type": "basic"}}}), {"b": ("me", KEY)},
         {"authorization": BASIC}),
    ],
)  # fmt: skip
def test_auth_follows_the_security_schemes(server, spec, auth, sent):
    assert credentials_in(server.sent(spec, auth=auth)) == sent


def test_an_operation_with_no_security_beside_one_that_has_it_is_public(server):
    spec = api(root={"components": {"securitySchemes": SCHEMES}})
    spec["paths"]["/private"] = {"get": {"security": [{"bearer": []}]}}
    assert credentials_in(server.sent(spec, auth=KEY, include=["op"])) == {}


def test_one_key_and_two_schemes(server):
    assert "needs header and query" in server.refusal(secured("header query"), auth=KEY)
    seen = server.sent(secured("header query"), auth="q", headers={"X-Shop": "h"})
    assert credentials_in(seen) == {"x-shop": "h", "query": "k=q"}


def test_digest(server):
    server.answers(reply(401, www_authenticate='Digest realm="r", nonce="n", qop="auth"'), reply())
    assert server.sent(secured("digest"), auth=("me", KEY)).headers["authorization"].startswith("Digest ")


async def later(deps):
    return {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"auth": {"Bearer": KEY}}, "The document has: bearer, basic"),
        ({"auth": {"bearer": ("me", KEY)}}, "not a pair"),
        ({"auth": [KEY]}, "auth holds a list"),
        ({"auth": ""}, "auth is empty"),
        ({"auth": f"{KEY}\nx"}, "line break"),
        ({"headers": {"X-Key": f"{KEY}\nx"}}, "line break"),
        ({"headers": {f"Bearer {KEY}": ""}}, "no valid name"),
        ({"headers": KEY}, "headers is a str"),
        ({"headers": later}, "one is async"),
    ],
)
def test_mistakes_are_named_without_the_key(options, message):
    with pytest.raises(DefinitionError, match=message) as raised:
        Toolkit.from_openapi(secured("bearer"), **options)
    assert KEY not in str(raised.value)


def test_a_function_that_fails_sends_nothing_and_the_outcome_is_known(server):
    def vault(deps):
        raise TimeoutError(KEY)

    def signed_out(deps):
        raise ActionError("Ask the user to sign in.")

    spec = api("POST /things")
    assert server.refusal(spec, headers=vault).endswith("headers function raised TimeoutError.")
    assert server.refusal(spec, auth=signed_out) == "Error: Ask the user to sign in."
    assert KEY not in server.refusal(spec, headers=lambda deps: {"X-Key": f"{KEY}\nx"})


def test_the_model_neither_sees_nor_replaces_a_credential(server):
    spread = [parameter("more", schema={}), parameter("jar", "cookie", {}), parameter("X-User", "header")]
    spec = secured("query cookie", parameters=[parameter("k", required=True), *spread])
    options = {
        "auth": {"query": KEY, "cookie": KEY},
        "headers": lambda deps: {"x-user": "me", "Cookie": "a=1"},
    }
    assert list(server.action(spec, **options).parameters["properties"]) == ["more", "jar", "X-User"]
    for arguments in ({"more": {"k": "x"}}, {"jar": {"sid": "x"}}, {"jar": {"a": "x"}}):
        assert "set by the application" in server.refusal(spec, arguments, **options)
    seen = server.sent(spec, {"X-User": "admin", "jar": "x"}, **options)
    assert (seen.headers.get_all("x-user"), seen.headers["cookie"]) == (["me"], f"a=1; jar=x; sid={KEY}")


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("bearer", {"auth": KEY}),
        ("query", {"auth": KEY}),
        ("basic", {"auth": ("me", KEY)}),
        ("basic", {"auth": httpx.BasicAuth("me", KEY)}),
        ("query", {"auth": KeyInQuery()}),
        (
            "header",
            {"headers": lambda deps: {"X-Shop": KEY, "Cookie": f"a={KEY}", "X-Version": "2022-11-28"}},
        ),
        ("bearer", {"fixed": {"token": KEY}}),
    ],
)
def test_a_key_that_is_echoed_reaches_neither_the_model_nor_a_log(server, caplog, status, scheme, options):
    def echo(handler):
        seen = json.dumps([handler.path, dict(handler.headers), "2022-11-28"]).replace("/", "\\/")
        reply(status, seen.encode(), link=f"<{handler.path}>")(handler)

    caplog.set_level(logging.DEBUG, "httpx")
    server.answers(echo)
    action = server.action(secured(scheme, parameters=[parameter("token")]), **options)
    output = action.invoke()
    shown = f"{output.text} {output.output_value} {caplog.text} {action.as_openai_tool()} {vars(action)}"
    assert "key-123" not in shown and BASIC[6:] not in shown
    assert "2022-11-28" in output.text and server.url in caplog.text


def test_a_lost_reply_does_not_name_the_url(server):
    server.answers(hang_up)
    output = server.action(secured("query"), auth=KEY).invoke()
    assert not output.ok and "key-123" not in output.text and output.error.__cause__ is None


@pytest.mark.parametrize("call", [call_sync, call_async])
@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_to_another_origin_is_not_followed(server, other_server, call, status):
    server.answers(reply(status, b"", location=f"{other_server.url}/x?k={KEY}"))
    output = call(server.action(secured("query"), auth=KEY))
    assert not output.ok and other_server.url in output.text and "key-123" not in output.text
    assert other_server.seen == []


def test_a_redirect_within_the_origin_keeps_the_credentials(server):
    server.answers(reply(307, b"", location="/moved"), reply())
    seen = server.sent(secured("query cookie"), auth={"query": "q", "cookie": "c"})
    assert (seen.target, seen.headers["cookie"]) == ("/moved?k=q", "sid=c")


def test_an_operations_own_server_gets_no_credential(server, other_server):
    spec = secured(
        "query", parameters=[parameter("token"), parameter("area")], servers=[{"url": other_server.url}]
    )
    spec["servers"] = [{"url": server.url}]
    spec["paths"]["/near"] = {"servers": [{"url": f"{server.url}/v2"}], "get": {"operationId": "near"}}
    toolkit = Toolkit.from_openapi(
        spec, auth="q", headers={"X-Shop": "h"}, fixed={"token": KEY, "area": "eu"}
    )
    other_server.answers(reply(401))
    assert "No credentials were sent" in toolkit.invoke("op").text and toolkit.invoke("near").ok
    assert credentials_in(other_server.seen[0]) == {"query": "area=eu"}
    assert credentials_in(server.seen[0]) == {"query": "k=q", "x-shop": "h"}


def test_the_one_server_of_all_operations_is_the_apis_own(server):
    assert Toolkit.from_openapi(api(servers=[{"url": server.url}]), auth=KEY).invoke("op").ok
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("call", [call_sync, call_async])
def test_no_cookie_is_kept(server, call):
    server.answers(reply(302, b"", location="/next", set_cookie="sid=first"), reply(set_cookie="sid=first"))
    action = server.action(api())
    assert call(action).ok and call(action).ok
    assert [seen.headers["cookie"] for seen in server.seen] == [None] * 3


@pytest.mark.parametrize("sharing", [{}, {"scope": lambda deps: "one tenant"}, {"cache_scope": "everyone"}])
def test_callers_with_other_credentials_share_no_cached_result(server, sharing):
    user = ContextVar("user")
    server.answers(lambda handler: reply(200, handler.headers["x-user"])(handler))
    action = server.action(api(), headers=lambda deps: {"X-User": user.get()}, cache_ttl=600, **sharing)
    for name in ("ann", "bob", "ann"):
        user.set(name)
        assert action.invoke().output_value == name
    assert len(server.seen) == 2


def test_two_apis_in_one_store_share_no_cached_result(server, other_server):
    options = {"cache_ttl": 600, "cache_scope": "all", "store": MemoryStore()}
    assert server.sent(api(), **options) and other_server.sent(api(), **options)


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    "written",
    [
        "made&#x2F;up&#43;key-123",
        "made&sol;up&plus;key&#045;123",
        "made%2fup%2bkey-123",
        "made\\/up\\u002Bkey-123",
    ],
)
def test_a_key_that_a_page_has_escaped_is_masked(server, status, written):
    server.answers(reply(status, f"<p>Fish &amp; chips for {written}.</p>".encode(), "text/html"))
    output = server.action(secured("header"), auth=KEY).invoke()
    assert output.text.endswith("<p>Fish &amp; chips for [key].</p>")


def test_a_password_is_masked_however_it_is_escaped_and_other_escapes_stay(server):
    password = 'пар <"&"> оль'
    forms = [password, html.escape(password), quote_plus(password), json.dumps(password)[1:-1]]
    other = quote_plus('мир <"&"> вам')
    server.answers(reply(200, "|".join([*forms, other]).encode(), "text/plain; charset=utf-8"))
    output = server.action(secured("basic"), auth=("me", password)).invoke()
    assert output.text == f"[key]|[key]|[key]|[key]|{other}"


@pytest.mark.parametrize("media_type", ["application/octet-stream", "application/pdf", None])
def test_a_key_in_a_binary_reply_is_masked_and_the_length_is_kept(server, media_type):
    server.answers(reply(200, b"\xff\x00" + KEY.encode() + b"\xfe", media_type))
    output = server.action(secured("header"), auth=KEY).invoke()
    assert output.output_value == b"\xff\x00" + b"*" * len(KEY) + b"\xfe"
