import json
from pathlib import Path

import pytest

from portact import LearnedRouter, SafeReactAgent
from portact.testing import ScriptedModel, call, calls, harnesses, record, say
from portact_cli import learn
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


def write_lines(*lines):
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    Path("log.jsonl").write_text("\n".join(texts), encoding="utf-8")


def loaded(**options):
    return LearnedRouter.load("routes.json", shop.ACTIONS, **options)


ASK, ANSWER = {"role": "user", "content": "Find Ada Moss"}, {"role": "assistant", "content": "Done."}
FIND = {"name": "find_customer", "arguments": '{"name": "Ada Moss"}'}
CALLING = {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": FIND}]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": '{"id": 100}'}


@pytest.mark.parametrize("harness", harnesses("smolagents", "langchain", "pydantic_ai"), ids=repr)
def test_a_frameworks_messages_and_its_recording_teach_the_same(portact, harness):
    with ScriptedModel(shop.script) as model, record("run.jsonl"):
        safe = SafeReactAgent(harness.agent(shop.ACTIONS, model.endpoint), timeout=120)
        results = [safe.run(query) for query in shop.questions(7)]
    instructions = {"role": "system", "content": "Be brief."}
    write_lines(*({"messages": [instructions, *result.messages]} for result in results))
    for log in ("log.jsonl", "run.jsonl"):
        portact("learn", TARGET, log, "--precision", 0.9, "--overwrite")
        assert loaded().run(NEW).output == shop.answer_for("Hugo Rossi")


def test_parallel_reads_in_either_order_are_the_route_that_a_guard_learns(portact):
    find, track = call("find_customer", name="Ada Moss"), call("track", parcel="PK-3")
    live = LearnedRouter(shop.ACTIONS)
    script = [calls(track, find), say("Done."), calls(find, track), say("Done.")]
    with ScriptedModel(script) as model, record("run.jsonl"):
        agent = harnesses("pydantic_ai")[0].agent(shop.ACTIONS, model.endpoint)
        results = [SafeReactAgent(agent, learn=live).run("Look up Ada Moss and PK-3") for _ in range(2)]
    write_lines(*({"messages": result.messages} for result in results))
    portact("learn", TARGET, "log.jsonl", "run.jsonl")
    assert [(route.id, route.runs) for route in loaded().routes()] == [(live.routes()[0].id, 4)]


def test_calls_keep_their_order_if_one_has_a_side_effect(portact, module):
    target = module("""
        @action
        def pay() -> str: "Pay."
        @action(read_only=True)
        def balance() -> str: "Give the balance."
        kit = [pay, balance]
    """)
    names = ("pay", "balance")
    both = {"role": "assistant", "tool_calls": [{"id": name, "function": {"name": name}} for name in names]}
    write_lines({"messages": [ASK, both, *(RESULT | {"tool_call_id": name} for name in names), ANSWER]})
    assert "allow=['pay']" in portact("learn", target, "log.jsonl", "--allow", "pay").out
    assert portact("routes", "routes.json", "--json").json[0]["name"] == "pay > balance"


@pytest.mark.parametrize("flags", [(), ("--search",)])
def test_openai_tool_calls_are_read(portact, flags):
    def tool_calls(query):
        for each in shop.calls_for(shop.name_in(query)):
            function = {"name": each["name"], "arguments": json.dumps(each["arguments"])}
            yield {"type": "function", "function": function, "result": json.dumps(each["result"])}

    lines = [{"query": query, "tool_calls": list(tool_calls(query))} for query in shop.questions(10)]
    write_lines({"query": "Hello", "tool_calls": None}, *lines)
    assert "Runs read: 11." in portact("learn", TARGET, "log.jsonl", "--precision", 0.9, *flags).out
    assert loaded().run(NEW).output == shop.calls_for("Hugo Rossi")[-1]["result"]
    assert "it is the plain value of track" in portact("routes", "routes.json").out


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ({"query": "Hi", "calls": [FIND | {"error": "Down."}]}, "a call failed"),
        ({"query": "Hi", "calls": [FIND | {"status": "timeout"}]}, "a call failed"),
        ({"messages": [ASK, CALLING, RESULT | {"content": "Error: Down."}, ANSWER]}, "a call failed"),
        ({"messages": [ASK, CALLING, RESULT | {"is_error": True}, ANSWER]}, "a call failed"),
        ({"messages": [ASK, CALLING, ANSWER]}, "a call failed"),
        ({"messages": [ASK, CALLING, RESULT]}, "the agent itself gave no answer"),
        ({"messages": [ASK, ANSWER], "learned": True}, "the agent itself gave no answer"),
        ({"messages": [ASK, ANSWER, ASK, ANSWER]}, "the question has history or files"),
        ({"query": "word " * 101, "calls": []}, "the question is empty or too long"),
    ],
)
def test_a_run_that_is_left_out_is_named_with_the_reason(portact, line, reason):
    write_log(line)
    out = portact("learn", TARGET, "log.jsonl").out
    assert "Runs read: 10. Left out: 1." in out
    assert f"Left out as {reason}: 1. The first: Line 11 of log.jsonl." in out
    write_lines(line)
    assert reason in portact("learn", TARGET, "log.jsonl", "--overwrite").err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"query": "Where is', "not JSON (Unterminated string"),
        pytest.param("[" * 100_000, "nested too deeply", id="nested"),
        ({"question": "Hi", "calls": []}, 'no text under "query"'),
        ({"query": "Hi"}, 'no "calls"'),
        ({"query": "Hi", "calls": [], "scope": ["a"]}, '"scope" is a list'),
        (
            {"query": "Hi", "calls": [{"name": "track", "args": {"parcel": "PK-3"}}]},
            'Rename that to "arguments"',
        ),
        ({"messages": "Hi"}, "form of Chat Completions"),
        ({"messages": [ANSWER]}, "no question"),
        ({"messages": [ASK, ANSWER | {"content": [{"type": "tool_use"}]}]}, 'Write calls as "tool_calls"'),
        ({"messages": [ASK, CALLING, RESULT, RESULT, ANSWER]}, 'same "tool_call_id"'),
    ],
)
def test_a_bad_line_is_explained_and_can_be_skipped(portact, line, cause):
    write_lines(line, {"messages": [ASK, CALLING, RESULT, ANSWER]})
    err = portact("learn", TARGET, "log.jsonl").err
    assert "Line 1 of log.jsonl" in err and cause in err and "--skip-bad-lines" in err
    assert "Runs read: 1. Left out: 1." in portact("learn", TARGET, "log.jsonl", "--skip-bad-lines").out
    assert "1 run " in portact("routes", "routes.json").out


@pytest.mark.parametrize(("given", "scope"), [("acme", "acme"), ("7", 7), ('"7"', "7"), ("007", "007")])
def test_a_recording_is_given_its_scope(portact, given, scope):
    with record("run.jsonl"):
        SafeReactAgent(shop.agent).run(NEW)
    write_log(scope="other")
    err = portact("learn", TARGET, "run.jsonl", "log.jsonl").err
    assert "Run 1 of run.jsonl has no scope" in err and "--scope NAME" in err
    portact("learn", TARGET, "run.jsonl", "log.jsonl", "--scope", given)
    routes = loaded(scope=lambda deps: deps).routes()
    assert {route.scope: route.runs for route in routes} == {scope: 1, "other": 10}


def test_what_keeps_routes_from_being_served_is_pointed_out(portact):
    write_lines({"query": "Find Ada Moss", "calls": [FIND, {"name": "orders", "arguments": {"id": 100}}]})
    out = portact("learn", TARGET, "log.jsonl").out
    assert "such as orders" in out and 'No call of a chain has a "result"' in out


def test_a_log_is_read_once_and_is_not_written_over(portact):
    write_log()
    assert "Runs read: 10." in portact("learn", TARGET, "log.jsonl", Path("log.jsonl").resolve()).out
    assert "one of the logs" in portact("learn", TARGET, "log.jsonl", "-o", "log.jsonl", "--overwrite").err


def test_nothing_past_a_limit_is_dropped_in_silence(portact, monkeypatch):
    monkeypatch.setattr(learn, "_MAX_RUNS", 8)
    write_log()
    assert "full of later runs: 2. The first: Line 1 of" in portact("learn", TARGET, "log.jsonl").out
    assert loaded().forget(containing=shop.NAMES[9]) == 1 and loaded().routes()[0].runs == 8
    write_lines(*({"query": "Hi", "calls": [], "scope": number} for number in range(1_001)))
    assert "over 1,000 scopes" in portact("learn", TARGET, "log.jsonl", "--overwrite").err
