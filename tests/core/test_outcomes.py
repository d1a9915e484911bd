"""A side effect ends as done, not done or unknown, and an unknown one is not made again."""

import asyncio
import json
import pickle
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import httpx
import openai
import pytest
import requests

from portact import ActionError, OutcomeUnknown, SafeReactAgent, action
from portact.stores import MemoryStore


class Bank(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        fault = self.path.split("/")[1]
        if fault == "hang":
            self.server.released.wait(5)
        if fault in ("hang", "drop"):
            return
        self.send_response(int(fault) if fault.isdigit() else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", "99" if fault == "cut" else "6")
        self.end_headers()
        self.wfile.write(b"<html>")

    def log_message(self, *details):
        pass


@pytest.fixture(scope="module")
def bank():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bank) as server, socket.socket() as closed:
        server.released = threading.Event()
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        ports = {"refuse": closed.getsockname()[1]}
        yield lambda fault: f"http://127.0.0.1:{ports.get(fault, server.server_port)}/{fault}"
        server.released.set()
        server.shutdown()


HTTPX = httpx.Client(trust_env=False)
SDK = openai.OpenAI(api_key="unused", max_retries=0)


def by_requests(url, timeout):
    reply = requests.post(url, timeout=timeout)
    reply.raise_for_status()
    return reply.json()


CLIENTS = {
    "httpx": lambda url, timeout: HTTPX.post(url, timeout=timeout).raise_for_status().json(),
    "requests": by_requests,
    "urllib": lambda url, timeout: json.load(urlopen(url, b"", timeout)),
    "sdk": lambda url, timeout: SDK.with_options(base_url=url, timeout=timeout).post("/x", cast_to=object),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("fault", "is_unknown"),
    [(fault, True) for fault in ("hang", "drop", "cut", "html", "500", "502", "504")]
    + [(fault, False) for fault in ("refuse", "400", "404", "429")],
)
def test_a_clients_error_is_told_apart(bank, client, fault, is_unknown):
    @action
    def pay() -> object:
        return CLIENTS[client](bank(fault), 0.05 if fault == "hang" else 5)

    output = pay.invoke()
    assert (output.ok, output.is_unknown) == (False, is_unknown), output.text


def raising(*errors, suppress=False):
    """Raises each error while the one before is being handled."""
    first, *rest = errors
    try:
        raise first
    except Exception:
        if not rest:
            raise
        if suppress:
            raise rest[0] from None
        raising(*rest)


@pytest.mark.parametrize(
    ("errors", "suppress", "is_unknown"),
    [
        ([OutcomeUnknown("The bank did not answer.")], False, True),
        ([ValueError("no such order")], False, False),
        ([ActionError("Its outcome is unknown to nobody.")], False, False),
        ([TimeoutError(), ActionError("The bank is slow.")], False, True),
        ([TimeoutError(), ActionError("Nothing was sent.")], True, False),
        ([httpx.ReadTimeout("first try"), httpx.ConnectError("second try")], False, True),
        ([httpx.ConnectError("first try"), httpx.ReadTimeout("second try")], False, True),
        ([TimeoutError(), httpx.ConnectTimeout("never connected")], False, False),
        ([ExceptionGroup("both", [ConnectionRefusedError(), ConnectionResetError()])], False, True),
    ],
)
def test_the_exceptions_behind_an_error_count(errors, suppress, is_unknown):
    def pay() -> None:
        raising(*errors, suppress=suppress)

    for output in action(pay).invoke(), asyncio.run(action(pay).ainvoke()):
        assert output.is_unknown is is_unknown
        assert pickle.loads(pickle.dumps(output)).is_unknown is is_unknown
    assert not action(pay, read_only=True).invoke().is_unknown


def flaky(errors, **options):
    """An action that raises each of `errors` in turn, and then succeeds."""
    tries = []

    def pay(order: int = 7) -> str:
        tries.append(order)
        if len(tries) <= len(errors):
            raise errors[len(tries) - 1]
        return "paid"

    return action(pay, **options), tries


@pytest.mark.parametrize(("idempotent", "count"), [(False, 1), (True, 2)])
def test_an_unknown_call_is_made_again_only_if_idempotent(idempotent, count):
    def agent(query):
        pay.invoke()
        raise RuntimeError

    def fallback(query):
        return pay.invoke().text

    def twice(query):
        return [pay.invoke().text, pay.invoke().text]

    for guard in SafeReactAgent(agent, fallback=fallback), SafeReactAgent(twice):
        pay, tries = flaky([OutcomeUnknown("No answer.")], idempotent=idempotent)
        statuses = [call.status for call in guard.run("Pay.").tool_calls]
        assert (statuses, len(tries)) == (["unknown", "ok" if idempotent else "unknown"], count)
    pay, tries = flaky([TimeoutError()], idempotent=idempotent, idempotency_key="order", store=MemoryStore())
    assert [pay.invoke().ok, pay.invoke().ok, len(tries)] == [False, idempotent, count]


def test_a_call_that_was_not_done_is_made_again():
    pay, tries = flaky([ConnectionRefusedError()], idempotency_key="order", store=MemoryStore())
    assert [pay.invoke().ok, pay.invoke().ok, len(tries)] == [False, True, 2]


def test_an_unknown_try_is_retried_and_outweighs_a_later_failure(monkeypatch):
    monkeypatch.setattr("portact.concurrency.retrying._BACKOFF", lambda state: 0)
    pay, _ = flaky([OutcomeUnknown("No answer.")], idempotent=True, retries=1)
    assert pay.invoke().ok
    pay, _ = flaky([TimeoutError(), ConnectionRefusedError()], idempotent=True, retries=1)
    assert pay.invoke().is_unknown


def test_whatever_is_raised_after_the_caller_gave_up_is_unknown():
    released, ended, tries = threading.Event(), threading.Event(), []

    async def note_end(call, proceed):
        output = await proceed()
        call.on_finished(ended.set)
        return output

    @action(idempotency_key="order", store=MemoryStore(), timeout=0.2, policies=[note_end])
    def pay(order: int) -> str:
        tries.append(order)
        released.wait(5)
        raise ValueError("too late")

    assert pay.invoke({"order": 7}).is_unknown
    released.set()
    assert ended.wait(5) and pay.invoke({"order": 7}).is_unknown and tries == [7]


def test_an_action_that_fails_over_an_inner_unknown_one_is_unknown():
    pay, tries = flaky([TimeoutError()])

    @action(idempotency_key="order", store=MemoryStore())
    def checkout(order: int) -> str:
        if not pay.invoke().ok:
            raise ActionError("The payment failed.")
        return "bought"

    assert [checkout.invoke({"order": 1}).is_unknown for _ in range(2)] == [True, True] and len(tries) == 1


def test_the_words_of_a_failure_do_not_decide_its_status():
    pay, _ = flaky([ActionError("The customer wrote: Its outcome is unknown.")])
    assert SafeReactAgent(lambda query: pay.invoke().text).run("Pay.").tool_calls[0].status == "failed"
