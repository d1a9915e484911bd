"""`portact check --model`, against a scripted provider that refuses some tools."""

import pytest

from portact.testing import Reply, ScriptedModel, call, say

KEY = "sk-very-secret-0123456789"
TOOLS = """
def fail(**arguments):
    raise SystemExit("check must call no action")

kit = [BaseAction.from_schema(f"tool_{n}", "A tool.", {}, fail) for n in range(%d)]
"""


@pytest.fixture
def model():
    with ScriptedModel([say("OK")]) as model:
        yield model


@pytest.fixture
def check(portact, module, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(script, *options, count=16):
        model.play(script)
        address = ["--model", "mine", "--base-url", model.base_url]
        return portact("check", module(TOOLS % count), "--framework", "none", *address, *options)

    return run


def refusing(bad, words):
    def script(request):
        found = [(position, name) for position, name in enumerate(request.tools) if name in bad]
        return Reply(status=400, text=words.format(*found[0])) if found else say("OK")

    return script


def refused(ran):
    return {each["name"]: each["refused"]["model:mine"] for each in ran.json["actions"] if each["refused"]}


def test_a_toolkit_that_is_accepted_takes_one_request_and_runs_nothing(check, model):
    ran = check([call("tool_1")])
    assert (ran.code, [len(request.tools) for request in model.requests]) == (0, [16])
    assert "mine accepted 16 of 16 actions, in 1 request." in ran.out


@pytest.mark.parametrize(
    ("words", "most"),
    [
        ("tools.{0}.custom.input_schema: JSON schema is invalid", 6),
        ("tools[0].function_declarations[{0}].parameters: missing field", 6),
        ("Invalid schema for function '{1}'", 6),
        ("Request contains an invalid argument.", 17),
        ("tools[0] and tool_0 are only examples", 23),
    ],
)
def test_each_refused_action_is_found_with_the_providers_words(check, model, words, most):
    ran = check(refusing({"tool_3", "tool_12"}, words), "--json")
    assert (ran.code, ran.json["ok"], list(refused(ran))) == (1, False, ["tool_3", "tool_12"])
    assert words.format(0, "tool_3") in refused(ran)["tool_3"]
    assert ran.json["model"] == {
        "name": "mine",
        "requests": len(model.requests),
        "accepted": 14,
        "error": None,
    }
    assert len(model.requests) <= most and "model:mine" not in ran.json["refused"]


def test_a_limit_on_the_whole_is_blamed_on_no_action(check):
    ran = check(
        lambda request: Reply(status=400, text="Too many tools") if len(request.tools) > 8 else say("OK")
    )
    assert ran.code == 1
    assert "accepted 16 of 16 actions, but not all together" in ran.out and "Too many tools" in ran.out


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (400, 2)])
def test_a_model_that_refuses_everything_blames_no_action(check, status, requests):
    ran = check([Reply(status=status, text="No tools here")], "--json")
    assert (ran.code, refused(ran), ran.json["model"]["requests"]) == (1, {}, requests)
    assert "No tools here" in ran.json["model"]["error"]


@pytest.mark.parametrize("script", [refusing({"tool_1"}, "Bad {1}"), [Reply(status=401, text="Wrong key")]])
def test_the_last_line_says_that_the_check_failed(check, script):
    ran = check(script, count=2)
    assert ran.code == 1 and "The check with mine failed. 2 actions," in ran.out and "0 faults" not in ran.out


def test_the_requests_are_limited(check, model, monkeypatch):
    monkeypatch.setattr("portact_cli.check.model.MAX_REQUESTS", 5)
    ran = check(refusing({f"tool_{n}" for n in range(16)}, "Bad {1}"))
    assert (ran.code, len(model.requests)) == (1, 5)
    assert "not checked in full, after 5 requests" in ran.out and "Bad tool_0" in ran.out


def test_the_providers_words_hold_no_key_or_control_code(check):
    ran = check(refusing({"tool_1"}, f"[red]Bad[/red] \x1b[2J for {KEY}"), count=2)
    assert "[red]Bad[/red]" in ran.out and "\x1b" not in ran.out and KEY[:9] not in ran.out + ran.err


def test_an_endpoint_needs_a_model(portact, module):
    ran = portact("check", module(TOOLS % 1), "--base-url", "http://127.0.0.1:1")
    assert ran.code == 1 and "--model" in ran.err
