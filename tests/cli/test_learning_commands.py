import json
from pathlib import Path

import pytest

from portact import LearnedRouter, SafeReactAgent
from portact.testing import record
from tests.learning import shop

pytestmark = pytest.mark.slow

TARGET = "tests.learning.shop:ACTIONS"
NEW = "Where is the parcel of Hugo Rossi?"


def write_log(*more, **fields):
    runs = [
        {"query": query, "calls": shop.calls_for(shop.name_in(query)), **fields}
        for query in shop.questions(10)
    ]
    Path("log.jsonl").write_text("\r\n".join(map(json.dumps, [*runs, *more])) + "\n\n", encoding="utf-8-sig")


def test_a_log_becomes_routes_that_are_listed_with_their_reasons(portact):
    odd = {
        "query": "Find [red]\x1b[2J Ada",
        "calls": [{"name": "find_customer", "arguments": {"name": "Ada"}}],
    }
    write_log(odd, {"query": "And hers?", "calls": [], "history": [{}]})
    assert "Runs read: 11. Left out: 1." in portact("learn", TARGET, "log.jsonl", "--precision", 0.9).out
    out = portact("routes", "routes.json").out
    assert "latest_order(customer_id={find_customer.id})" in out and "guesses agreed" in out
    assert "not served: it needs 3 runs" in out and "[red]" in out and "\x1b" not in out
    assert [route["runs"] for route in portact("routes", "routes.json", "--json").json] == [10, 1]
    assert "--overwrite" in portact("learn", TARGET, "log.jsonl").err


def test_a_recording_teaches_the_plan_and_the_wording(portact):
    safe = SafeReactAgent(shop.agent, fallback=str.upper)
    with record("run.jsonl"):
        for query in [*shop.questions(10), "This one fails."]:
            safe.run(query)
    assert "Runs read: 10. Left out: 1." in portact("learn", TARGET, "run.jsonl", "--precision", 0.9).out
    assert LearnedRouter.load("routes.json", shop.ACTIONS).run(NEW).output == shop.answer_for("Hugo Rossi")


def test_scopes_in_a_log_stay_apart(portact):
    write_log(scope="acme")
    portact("learn", TARGET, "log.jsonl", "--precision", 0.9)
    router = LearnedRouter.load("routes.json", shop.ACTIONS, scope=str)
    assert router.match(NEW, deps="acme") and not router.match(NEW, deps="other")


@pytest.mark.parametrize(
    "line", [[], {"query": "Hi"}, {"query": "Hi", "calls": [{}], "scope": 1}, {"query": "Hi", "calls": []}]
)
def test_a_faulty_line_is_named(portact, line):
    write_log(line, scope=1)
    ran = portact("learn", TARGET, "log.jsonl")
    assert (ran.code, "Line 11 of log.jsonl" in ran.err, Path("routes.json").exists()) == (1, True, False)


@pytest.mark.parametrize("command", [("routes", "none.json"), ("learn", TARGET, "none.jsonl")])
def test_a_missing_file_is_named(portact, command):
    assert "cannot be read" in portact(*command).err
