"""A pause, a progress log and a result that were saved in version 1 go on opening."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from portact import SafeReactAgent
from portact.stores import SQLiteStore
from portact.testing import call
from tests.conversations.shop import PHOTO, in_turns, is_valid, own_agent

TOKEN = "pause_kr8EAQ9_DNJYoCj7P_47vO3jf7eGxII5"
DEPS = {"tenant": "north"}


@pytest.fixture
def guard(shop, model, tmp_path):
    with closing(sqlite3.connect(tmp_path / "v1.db")) as db:
        db.executescript(Path(__file__).with_name("saved_v1.sql").read_text())
    store = SQLiteStore(tmp_path / "v1.db")
    return SafeReactAgent(
        own_agent(shop.actions, model), store=store, name="shop", scope=lambda deps: deps["tenant"]
    )


def test_a_pause(guard, shop, model):
    """It had a history and a photo, sent a mail, and waits for a refund."""
    model.play(in_turns(call("email", text="Hi"), call("refund", order=7)))
    [approval] = guard.pending(TOKEN)
    result = guard.resume(TOKEN, True, deps=DEPS)
    assert (result.output, result.usage.requests) == ("sent as mail 1 | refunded order 7", 3)
    assert (shop.effects, shop.tickets) == ([("refund", 7)], [approval.arguments["ticket"]])
    assert "I am Ada." in model.requests[0].text and PHOTO.data_url in str(model.requests[0].messages)


def test_a_progress_log(guard, shop, model):
    """Its worker sent mail a, and died while it sent mail b."""
    model.play(in_turns(*(call("email", text=text) for text in "abc")))
    result = guard.run("Mail.", request_id="interrupted", deps=DEPS)
    first, second, _ = result.output.split(" | ")
    assert (first, shop.effects) == ("sent as mail 1", [("email", "c")])
    assert "unknown" in second and is_valid(result.messages)


def test_a_result(guard, shop, model):
    result = guard.run("Mail.", request_id="finished", deps=DEPS)
    assert (result.status, result.output, result.usage.requests) == ("answered", "sent as mail 1", 2)
    assert [each["role"] for each in result.messages] == ["user", "assistant", "tool", "assistant"]
    assert [each.status for each in result.tool_calls] == ["ok"]
    assert (shop.effects, model.requests) == ([], [])
