"""Secrets are masked by structure in recordings, traces and logs, and nothing else is."""

import collections
import dataclasses
import json
import logging
import uuid
from typing import Annotated

import httpx
import pytest
from pydantic import Field

from portact import ActionError, SafeReactAgent, action
from portact.log import logger
from portact.testing import ReplayError, call, record, replay, say, turns
from portact.testing.recording.file import read
from portact.text.secret_names import is_secret_name
from portact.text.secrets import masker
from tests.observing.test_tracing import traces  # noqa: F401

SECRET_NAMES = """password db_password DB_PASSWD clientSecret secret_key SECRET_KEY_BASE aws_secret_access_key
    private_key privateKeyPem X-Api-Key APIKey apikey api_keys api_key_2 token GITHUB_TOKEN access_tokens
    Authorization Proxy-Authorization Set-Cookie credentials passphrase smtp_pass pin cvv password_hash"""
ORDINARY_NAMES = """max_tokens maxOutputTokens tokens prompt_tokens token_count token_type token_usage
    prompt_tokens_details key cache_key primary_key foreign_keys idempotency_key public_key next_page_token
    eos_token author secretary passenger bypass password_length secret_name authorization_url spin"""


@dataclasses.dataclass
class Login:
    user: str
    password: bytes
    api_key: uuid.UUID


def nested(value, levels, **options):
    for _ in range(levels):
        value = json.dumps({"body": value, "after": "kept"}, **options)
    return value


AWKWARD = {"password": 'zzq "zzq" \\', "pin": 90210, "secret": {"a": ["zzq", 90210], "b": "it's zzq"}}
HOLDERS = [
    {"password": "zzq"},
    AWKWARD,
    *(nested(AWKWARD, levels) for levels in (1, 2, 3)),
    nested(AWKWARD, 2, indent=1),
    f"The server said {AWKWARD!r} and hung up.",
    nested(repr({"token": "zzq zzq"}), 1),
    repr({"body": json.dumps({"token": 'a"-zzq", zzq'})}),
    '{"kept": 1, "password": "zzq cut of',
    {"headers": [["Accept", "*/*"], ["Authorization", "Basic zzq"]]},
    {"headers": [("X-Api-Key", "zzq")]},
    {"env": [{"name": "DB_PASSWORD", "value": "zzq"}]},
    {"API Key": "zzq", "db.password": "zzq"},
    collections.OrderedDict(secret="zzq"),
    Login("ana", b"zzq", uuid.UUID(int=0x90210)),
    "GET / HTTP/1.1\r\nAuthorization: Negotiate zzq==\r\nCookie: a=zzq; b=zzq\r\n",
    nested('Authorization: Digest username="zzq", response="zzq"\nHost: shop', 1),
    "curl -H 'Authorization: Token zzq' --password zzq",
    "db:\n  password: zzq zzq\n  port: 5432",
    "[db]\npassword = zzq zzq\n",
    "Server=db;Pwd=zzq;Port=1 https://shop.example/?token=zzq&page=2 API key: zzq",
    "<user><password>zzq zzq</password></user>",
    "-----BEGIN RSA PRIVATE KEY-----\nzzq\nzzq=\n-----END RSA PRIVATE KEY-----",
]


def leaks(text):
    return [secret for secret in ("zzq", "90210", "enpx") if secret in text]  # The last is base64.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def test_a_name_says_whether_its_value_is_secret():
    assert [name for name in SECRET_NAMES.split() if not is_secret_name(name)] == []
    assert list(filter(is_secret_name, ORDINARY_NAMES.split())) == []


@pytest.mark.parametrize("holder", HOLDERS, ids=lambda holder: str(holder)[:30])
def test_no_secret_is_recorded_traced_or_logged_and_the_run_replays(holder, path, traces, caplog):  # noqa: F811
    tool = action(lambda: holder, name="look", description="Look.")
    guard = SafeReactAgent(lambda query: f"Found: {tool.invoke().text}")
    with traces.on(content=True), record(path):
        guard.run("Look.")
    logger.warning("Found %s", holder)
    attributes = str([dict(span.attributes) for _, span in traces.take()])
    for text in (path.read_text(), attributes, caplog.text):
        assert "[key]" in text and leaks(text) == []
    with replay(path):
        assert guard.run("Look.").status == "answered"


@pytest.mark.parametrize("levels", [1, 2, 3, 4])
def test_json_in_json_stays_valid_and_keeps_its_other_values(levels):
    masked = masker()(nested(AWKWARD, levels))
    assert masked == nested(
        {"password": "[key]", "pin": "[key]", "secret": {"a": ["[key]", "[key]"], "b": "[key]"}}, levels
    )
    assert masker()(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(dict.fromkeys(ORDINARY_NAMES.split(), "a value of some length")),
        '{"password": null, "has_password": true, "secret": "", "required": ["password", "user"]}',
        '{"properties": {"password": {"type": "string", "description": "Yours.", "minLength": 8}}}',
        '{"prompt": "Password: ", "next": 1}',
        'token = fetch_token()\nword = rows[0]\nlogin(password=word)\nif token == "a":\n    pass',
        "max_tokens=512 cache_key=user:7 primary key: id",
    ],
)
def test_what_is_no_secret_stays(text, path):
    assert masker()(text) == text
    value = json.loads(text) if text.startswith("{") else text
    with record(path):
        action(lambda: value, name="look", description="Look.").invoke()
    assert read(path)[-1]["returned"]["output_value"] == value


def test_a_frames_secret_column_is_masked(path):
    import pandas

    frame = pandas.DataFrame({"user": ["ana"], "password": ["zzq"]})
    with record(path):
        action(lambda: frame, name="users", description="List.").invoke()
    assert leaks(path.read_text()) == [] and "ana" in path.read_text()


@pytest.mark.parametrize("streams", [False, True])
def test_secret_arguments_are_masked_and_replay_though_a_mask_is_not_valid(streams, framework, model, path):
    @action
    def unlock(password: Annotated[str, Field(min_length=20)], pin: Annotated[int, Field(gt=999)]) -> dict:
        """Unlock the door."""
        return {"open": True, "session_token": "zzq zzq", "otp": 90210}

    def run():
        return list(guard.stream("Open."))[-1].result if streams else guard.run("Open.")

    model.play(turns(call("unlock", password="zzq " * 9, pin=90210), say("It is open.")))
    guard = SafeReactAgent(framework.agent([unlock], model.endpoint))
    with record(path):
        assert run().output == "It is open."
    assert "zzq" not in path.read_text() and " 90210" not in path.read_text()
    with replay(path):
        result = run()
    assert (result.output, [each.status for each in result.tool_calls]) == ("It is open.", ["ok"])


def test_a_frameworks_own_tool_with_secrets_replays(framework, model, path):
    def unlock(pin: int) -> dict:
        """Unlock the door.

        Args:
            pin: The door's number.
        """
        return AWKWARD

    model.play(turns(call("unlock", pin=90210), say("It is open.")))
    guard = SafeReactAgent(framework.build([framework.own_tool(unlock)], model.endpoint))
    for block in (record, replay):
        with block(path):
            assert guard.run("Open.").output == "It is open."
    assert "zzq" not in path.read_text()


def test_a_change_beside_a_secret_is_still_a_difference(path):
    @action
    def sign_in(user: str, password: str) -> str:
        """Sign in."""
        return "In."

    with record(path):
        sign_in.invoke({"user": "ana", "password": "zzq zzq"})
    with pytest.raises(ReplayError, match=r"arguments\.user") as raised, replay(path):
        sign_in.invoke({"user": "bob", "password": "zzq zzq"})
    assert leaks(str(raised.value)) == []


def test_a_secret_that_is_streamed_in_pieces_is_masked(path):
    pieces = ['{"pass', 'word": "z', 'zq zzq", "us', 'er": "ana"}']
    body = "".join(f"data: {json.dumps({'index': 1, 'delta': {'partial_json': p}})}\n\n" for p in pieces)
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, text=body)))
    for block in (record, replay):
        with block(path):
            lines = client.post("http://127.0.0.1/v1/messages", json={"messages": []}).text.split("\n\n")
    joined = "".join(json.loads(line[6:])["delta"]["partial_json"] for line in lines[:-1])
    assert joined == '{"password": "[key]", "user": "ana"}' and "zq" not in path.read_text()


def test_a_logged_traceback_is_masked_with_its_causes(caplog):
    headers = {"Authorization": "Basic zzq"}

    @action
    def fetch() -> str:
        """Fetch."""
        raise RuntimeError(f"Refused: {headers}") from ActionError(json.dumps(AWKWARD))

    fetch.invoke()
    (entry,) = caplog.records
    assert "RuntimeError: Refused: {'Authorization': '[key]'}" in caplog.text and "in fetch" in caplog.text
    assert leaks(caplog.text + logging.Formatter().format(entry)) == [] and entry.exc_info is None


def test_a_log_record_with_no_secret_keeps_its_exception(caplog):
    action(lambda: 1 / 0, name="divide", description="Divide.").invoke()
    assert caplog.records[0].exc_info[0] is ZeroDivisionError


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "\\",
        " ",
        "token",
        'token="a',
        "token={",
        "token=a,",
        "<token>",
        "token: a(",
        "eyJ-",
        "token=self.",
    ],
)
def test_a_long_repetitive_text_is_masked_to_its_end(unit):
    """At a quadratic cost, each of these would outlast the time limit of a test."""
    assert "zzq" not in masker()(f'{unit * (200_000 // len(unit))}\n{{"password": "zzq"}}')
