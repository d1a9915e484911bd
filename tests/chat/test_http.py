"""The example chat, over HTTP."""

import json
from contextlib import contextmanager
from uuid import uuid4

import pytest
from fastapi.testclient import TestClient

from examples.chat import conversations, shop
from examples.chat.app import create_app
from examples.chat.settings import FRAMEWORKS, Settings


@contextmanager
def started(folder, framework="portact"):
    app = create_app(Settings(framework=framework, database=str(folder / "chat.db")))
    with TestClient(app, base_url="http://127.0.0.1") as http:
        yield http


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with started(tmp_path_factory.mktemp("chat")) as http:
        yield http


@pytest.fixture(autouse=True)
def quick_bank(monkeypatch):
    monkeypatch.setattr(shop, "_BANK_SECONDS", 0)


class Customer:
    def __init__(self, http, shop="books", conversation=None):
        self.http, self.conversation = http, conversation or uuid4()
        self.url = f"/api/shops/{shop}/conversations/{self.conversation}"

    def say(self, text, request_id=None):
        return self.http.post(
            f"{self.url}/messages", json={"request_id": str(request_id or uuid4()), "text": text}
        )

    def decide(self, approved, token=None):
        body = {"token": token or self.read()["token"], "approved": approved}
        return self.http.post(f"{self.url}/decisions", json=body)

    def read(self):
        return self.http.get(self.url).json()


def events(response, name):
    blocks = [block.split("\n") for block in response.text.split("\n\n")[:-1]]
    return [json.loads(data.removeprefix("data: ")) for head, data in blocks if head == f"event: {name}"]


def answer(response):
    [done] = events(response, "done")
    return done["answer"]


def test_an_answer_is_streamed_and_kept(http):
    customer = Customer(http)
    response = customer.say("Where is order 42?")
    pieces = [each["text"] for each in events(response, "text")]
    assert (
        len(pieces) > 1 and "".join(pieces) == answer(response) == "Order 42 is in Lyon: an atlas, for €24."
    )
    assert [entry["kind"] for entry in customer.read()["transcript"]] == ["user", "tool", "assistant"]


def test_a_refund_waits_for_approval_and_reports_progress(http):
    customer = Customer(http)
    customer.say("Refund order 1")
    assert "not refunded" in answer(customer.decide(False))
    customer.say("Refund it")
    waiting = customer.read()
    assert [(each["tool"], each["arguments"]) for each in waiting["approvals"]] == [
        ("refund_order", {"number": 1})
    ]
    approved = customer.decide(True)
    assert "Asking the bank" in [each["message"] for each in events(approved, "progress")]
    assert answer(approved).startswith("Order 1 is refunded") and customer.read()["approvals"] == []
    assert customer.decide(True, waiting["token"]).status_code == 409


def test_a_new_message_closes_an_open_approval(http):
    customer = Customer(http)
    customer.say("Refund order 2")
    token = customer.read()["token"]
    assert answer(customer.say("Where is order 2?")).startswith("Order 2 is in")
    assert customer.decide(True, token).status_code == 409


def test_a_message_that_is_sent_again_is_answered_once(http):
    customer, request_id = Customer(http), uuid4()
    customer.say("Refund order 3", request_id)
    first = answer(customer.decide(True))
    kept = customer.read()
    assert answer(customer.say("Refund order 3", request_id)) == first and customer.read() == kept
    assert events(customer.say("Refund order 4", request_id), "error") and customer.read() == kept
    customer.say("Hello")
    assert customer.say("Refund order 3", request_id).status_code == 409


def test_shops_and_customers_share_nothing(http):
    books, request_id = Customer(http), uuid4()
    garden = Customer(http, "garden", books.conversation)
    assert "Turin" in answer(books.say("Where is order 5?", request_id))
    assert garden.read()["transcript"] == []
    assert "Graz" in answer(garden.say("Where is order 5?", request_id))
    assert "Order 6" in answer(Customer(http).say("Where is order 6?", request_id))
    books.say("Refund it")
    assert garden.decide(True, books.read()["token"]).status_code == 409
    assert books.read()["approvals"]


@pytest.mark.parametrize(
    ("text", "status"),
    [("", 422), (" \n", 422), ("\ud800", 422), ("x" * 2_001, 422), ("x" * 40_000, 413)],
    ids=range(5),
)
def test_a_message_is_bounded(http, text, status):
    body, headers = (
        json.dumps({"request_id": str(uuid4()), "text": text}),
        {"Content-Type": "application/json"},
    )
    assert http.post(f"{Customer(http).url}/messages", content=body, headers=headers).status_code == status


def test_a_conversation_is_bounded(http, monkeypatch):
    monkeypatch.setattr(conversations, "MOST_REQUESTS", 1)
    customer = Customer(http)
    assert [customer.say("Hello").status_code for _ in range(2)] == [200, 409]


def test_only_the_page_itself_is_served(http):
    assert "default-src 'none'" in http.get("/").headers["Content-Security-Policy"]
    assert http.get("/", headers={"Host": "shop.example"}).status_code == 400
    assert Customer(http, "toys").say("Hello").status_code == 404
    # Another site's form can post plain text with no preflight.
    body, headers = json.dumps({"request_id": str(uuid4()), "text": "Hello"}), {"Content-Type": "text/plain"}
    assert http.post(f"{Customer(http).url}/messages", content=body, headers=headers).status_code == 422


@pytest.mark.parametrize(
    ("name", "value"), [("CHAT_FRAMEWORK", "django"), ("CHAT_PORT", "http"), ("CHAT_TIMEOUT", "0")]
)
def test_a_faulty_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} is '{value}'. Give"):
        Settings.from_environment()


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_each_framework_takes_over_a_pause_and_pauses_itself(tmp_path, framework):
    with started(tmp_path) as http:
        customer = Customer(http)
        customer.say("Refund order 7")
    with started(tmp_path, framework) as customer.http:
        assert answer(customer.decide(True)).startswith("Order 7 is refunded")
        assert answer(customer.say("Where is it?")).startswith("Order 7 is in Porto")
        customer.say("Refund order 8 during an outage")
        assert "This was done:\n- the refund of order 8" in answer(customer.decide(True))
        kinds = [entry["kind"] for entry in customer.read()["transcript"]]
        assert kinds == ["user", "tool", "assistant"] * 2 + ["user", "tool", "fallback"]
