"""What becomes of a reply, of a lost one, and of connections."""

import asyncio
import copy
import gzip
import os
import pickle
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from portact import Media, SafeReactAgent, Toolkit
from portact.tools.openapi import api as calling
from portact.tools.openapi import transport
from tests.openapi.rig import (
    JSON,
    TEXT,
    api,
    call_async,
    call_sync,
    hang,
    hang_up,
    parameter,
    record,
    reply,
    shared,
    takes,
)

both_ways = pytest.mark.parametrize("call", [call_sync, call_async])


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        (
            reply(200, b'\xef\xbb\xbf{"id": 12345678901234567890}', "application/hal+json"),
            {"id": 12345678901234567890},
        ),
        (reply(200, b"[1]", None), [1]),
        (reply(200, b"not JSON"), "not JSON"),
        (reply(200, b"[" * 5000), "[" * 5000),
        (reply(200, b"007", "text/plain"), "007"),
        (reply(200, b"caf\xe9", "text/csv; charset=latin-1"), "café"),
        (reply(200, b"<svg/>", "image/svg+xml"), "<svg/>"),
        (reply(200, b"\xff", None), b"\xff"),
        (reply(200, b"PK", "application/zip"), b"PK"),
        (reply(200, b"\x89PNG", "image/png"), Media(b"\x89PNG", "image/png")),
        (reply(200, gzip.compress(b"[2]"), content_encoding="gzip"), [2]),
        (reply(204, b"", None), {"status": 204}),
        (reply(201, b"", location="/things/7"), {"status": 201, "location": "/things/7"}),
    ],
    ids=range(13),
)
def test_the_value_of_a_reply(server, answer, value):
    server.answers(answer)
    output = server.action(api()).invoke()
    assert (output.output_value, type(output.output_value)) == (value, type(value))


def test_head_gives_headers_and_a_link_is_a_note(server):
    server.answers(reply(etag="e", link='</things?page=2>; rel="next"'))
    output = server.action(api("HEAD /things")).invoke()
    assert output.output_value == {"status": 200, "content-type": JSON, "content-length": "12", "etag": "e"}
    assert output.note == 'Link: </things?page=2>; rel="next"'


def test_an_error_gives_its_status_and_message_even_with_mask_errors(server):
    server.answers(reply(422, {"detail": "taken"}), reply(429, b"x" * 9000, "text/html", retry_after=7))
    action = server.action(api("POST /things"), mask_errors=True)
    first, second = action.invoke(), action.invoke()
    assert first.text.startswith("Error: HTTP 422 Unprocessable") and first.text.endswith(
        '{"detail":"taken"}'
    )
    assert first.error.status_code == 422
    assert len(second.text) < 2100 and second.text.endswith("Retry-After: 7")


@both_ways
@pytest.mark.parametrize(
    ("answer", "is_unknown"),
    [
        (reply(409), False),
        (reply(501), False),
        (reply(502), True),
        (hang_up, True),
        (reply(content_length=99, connection="close"), True),
        (reply(content_encoding="gzip"), True),
    ],
    ids=range(6),
)
def test_the_outcome_of_a_write(server, call, answer, is_unknown):
    server.answers(answer)
    written, read = call(server.action(api("POST /things"), retries=2)), call(server.action(api()))
    assert (written.ok, written.is_unknown, read.ok, read.is_unknown) == (False, is_unknown, False, False)
    assert len(server.seen) == 2


@both_ways
def test_a_server_that_cannot_be_reached_did_nothing(call):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        output = call(Toolkit.from_openapi(api("POST /things"), base_url=url)["op"])
    assert "was not sent" in output.text and not output.is_unknown


@pytest.mark.parametrize(
    ("route", "answer", "tries"),
    [("GET /a", reply(503), 2), ("PUT /a", reply(429), 2), ("PUT /a", hang_up, 2), ("PUT /a", reply(409), 1)],
    ids=range(4),
)
def test_retries_are_for_failures_that_may_pass(server, route, answer, tries):
    server.answers(answer, reply())
    assert server.action(api(route), retries=1).invoke().ok == (tries == 2)
    assert len(server.seen) == tries


@both_ways
@pytest.mark.parametrize("options", [{}, {"timeout": 0.05}])
def test_a_write_that_times_out_is_unknown(server, call, options, monkeypatch):
    monkeypatch.setattr(calling, "DEFAULT_TIMEOUT", 0.05)
    server.answers(hang)
    output = call(server.action(api("POST /things"), **options))
    assert not output.ok and (output.is_unknown or not server.seen)


@both_ways
def test_a_reply_that_never_ends_is_given_up(server, call, monkeypatch):
    def trickle(handler):
        reply(content_length=10**6)(handler)
        while True:
            handler.wfile.write(b" ")
            time.sleep(0.005)

    monkeypatch.setattr(calling, "DEFAULT_TIMEOUT", 0.05)
    server.answers(trickle)
    assert "timed out" in call(server.action(api())).text.lower().replace("timeout", "timed out")


@pytest.mark.slow
def test_a_read_ends_with_its_run(server):
    server.answers(hang)
    action = server.action(api(), timeout=600)
    assert SafeReactAgent(lambda query: action.invoke().text, timeout=2).run("Go").stop_reason == "timeout"
    assert server.abandoned.wait(20)


@both_ways
def test_a_reply_has_a_size_limit_also_when_compressed(server, call, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 1000)
    server.answers(
        reply(200, gzip.compress(b"0" * 5000), content_encoding="gzip"),
        reply(400, b"0" * 5000),
        reply(content_encoding="gzip, gzip"),
    )
    action = server.action(api())
    assert "larger than the limit of 20,000,000 bytes" in call(action).text
    assert call(action).text == "Error: HTTP 400 Bad Request"
    assert "not asked for" in call(action).text


@pytest.mark.parametrize(
    ("status", "then", "line", "ending"),
    [
        (307, reply(), "POST /next", "done"),
        (301, reply(), "POST /next", "done"),
        (303, reply(), "GET /next", "done"),
        (303, reply(404), "GET /next", "done"),
        (303, hang_up, "GET /next", "done"),
        (302, reply(404), "GET /next", "unknown"),
    ],
    ids=range(6),
)
def test_a_write_that_is_redirected(server, status, then, line, ending):
    server.answers(reply(status, b"", location="/next"), then)
    output = server.action(takes(record(a=TEXT))).invoke({"a": "b"})
    assert (output.ok, output.is_unknown) == (ending == "done", ending == "unknown")
    assert (server.seen[1].line, bool(server.seen[1].content)) == (line, line.startswith("POST"))


def test_a_write_that_points_to_another_server_is_done(server, other_server):
    server.answers(reply(303, b"", location=other_server.url))
    assert server.action(api("POST /a")).invoke().output_value == {
        "status": 303,
        "location": other_server.url,
    }
    assert other_server.seen == []


def test_redirects_end(server):
    server.answers(reply(302, b"", location="/things"))
    assert "more than 5 times" in server.action(api()).invoke().text


def test_threads_and_event_loops_each_get_their_own_replies(server):
    server.answers(lambda handler: reply(200, handler.path)(handler))
    action = server.action(api("GET /{n}", parameter("n", "path")))

    async def several(name):
        return await asyncio.gather(*(action.ainvoke({"n": f"{name}{n}"}) for n in range(3)))

    def work(name):
        return [each.output_value for each in (action.invoke({"n": name}), *asyncio.run(several(name)))]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, "abc")) == [[f"/{name}{n}" for n in ("", 0, 1, 2)] for name in "abc"]


def test_a_loops_connections_are_closed_with_it(server):
    async def call():
        await server.action(api()).ainvoke()
        return await transport._async_client()

    assert asyncio.run(call()).is_closed


@pytest.mark.slow
def test_a_forked_process_uses_connections_of_its_own(server):
    action = server.action(api())
    assert action.invoke().ok
    if (child := os.fork()) == 0:
        os._exit(0 if action.invoke().ok and call_async(action).ok else 1)
    assert os.waitpid(child, 0)[1] == 0 and action.invoke().ok
    before, first, second, after = (seen.client_port for seen in server.seen)
    assert not {before, after} & {first, second}


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda action: pickle.loads(pickle.dumps(action))])
def test_a_used_action_can_be_copied(server, clone):
    action = server.action(takes(record(a=shared("A")), schemas={"A": TEXT}), auth="made-up", timeout=60)
    assert action.invoke({"a": "b"}).ok and clone(action).invoke({"a": "c"}).ok
    assert (server.seen[1].json, server.seen[1].headers["authorization"]) == ({"a": "c"}, "Bearer made-up")
