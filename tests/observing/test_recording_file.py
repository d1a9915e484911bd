import array
import collections
import dataclasses
import datetime
import decimal
import enum
import gzip
import importlib
import json
import math
import signal
import subprocess
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import httpx
import pydantic
import pytest

import portact_cli
from portact import Route, RouterAgent, SafeReactAgent, action
from portact.testing import ReplayError, call, record, replay, say, turns
from portact.testing.recording.file import read
from portact.testing.recording.values import as_json, decode, encode
from portact.text.secrets import masker

VERSION_1 = Path(__file__).with_name("version_1.jsonl")
SECRET = "q7Zp2Lm9Xw4Rt8Vb3Nc6"


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: int
    colour: Colour


class Order(pydantic.BaseModel):
    placed: datetime.date
    at: Point


Pair = collections.namedtuple("Pair", "left right")


@action
def square(number: int) -> int:
    """Square a number."""
    return number * number


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def show(monkeypatch, capsys):
    def show(*arguments):
        monkeypatch.setattr(sys, "argv", ["portact", "show", *map(str, arguments)])
        monkeypatch.setenv("COLUMNS", "200")
        with pytest.raises(SystemExit):
            portact_cli.main()
        return "".join(capsys.readouterr())

    return show


def looping_guard(framework, endpoint):
    router = RouterAgent([Route(square, match=r"(?P<number>\d+)")])
    return SafeReactAgent(framework.agent([square], endpoint), max_steps=2, fallback=router)


@pytest.mark.parametrize(
    "value",
    [
        {"rows": [{"a": 1, "b": None, "c": 1.5}], "$class": "mine"},
        (1, {2, 3}, frozenset("a"), {4: b"\xff\x00"}, -math.inf),
        [datetime.datetime(2026, 1, 5, tzinfo=datetime.UTC), datetime.timedelta(hours=1), uuid.UUID(int=7)],
        [decimal.Decimal("1.10"), Path("a/b"), collections.Counter("aab"), collections.OrderedDict(b=1, a=2)],
        Order(placed=datetime.date(2026, 1, 5), at=Point(1, Colour.RED)),
        Pair(1, "lone \udc80 surrogate"),
        KeyError("missing"),
        FileNotFoundError(2, "No such file", "gone.txt"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_it_was(value):
    again = decode(json.loads(json.dumps(encode(value), allow_nan=False)))
    assert isinstance(again, type(value))
    assert again == value or (repr(again), str(again)) == (repr(value), str(value))


def test_an_object_that_cannot_be_rebuilt_prints_as_it_did_and_keeps_its_data():
    numbers = array.array("i", [1, 2])
    again = decode(encode(numbers))
    assert (str(again), again.data) == (str(numbers), [1, 2])
    assert again == numbers != decode(encode(array.array("i", [3])))
    assert as_json({"argument": again}) == as_json({"argument": numbers})


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_comes_back_as_a_frame(library):
    columns = {"n": [1, 2], "x": [0.1, None], "s": ["a", None], "at": [datetime.datetime(2026, 1, 5), None]}
    frame = importlib.import_module(library).DataFrame(columns)
    assert frame.equals(decode(json.loads(json.dumps(encode(frame), allow_nan=False))))


def test_a_set_is_written_alike_whatever_its_order():
    first, second = {0, 8}, set([8, 0])  # noqa: C405
    assert list(first) != list(second)
    assert (encode(first), as_json([first])) == (encode(second), as_json([second]))


@pytest.mark.parametrize("name", ["subprocess:Popen", "os:system", "antigravity:geohash"])
def test_a_recording_cannot_name_code_to_run(name):
    with pytest.raises(ReplayError, match=name):
        decode({"$class": name, "items": ["true"]})
    assert "antigravity" not in sys.modules


def test_no_key_is_recorded(framework, model, tape, monkeypatch):
    own, other, shaped = "hunter2-hunter2", "correct-horse-battery", "sk-" + "a1" * 12
    monkeypatch.setenv("WAREHOUSE_TOKEN", other)

    @action
    def settings() -> str:
        """Show the settings."""
        return f"{other} and {shaped}"

    model.play(turns(call("settings"), replace(say(f"Incorrect API key: {own}"), status=401)))
    guard = SafeReactAgent(framework.agent([settings], replace(model.endpoint, api_key=own)))
    with record(tape):
        assert guard.run("Look.").status == "failed"
    text = tape.read_text()
    assert "Incorrect API key: [key]" in text
    assert [key for key in (own, other, shaped) if key in text] == []
    assert tape.stat().st_mode & 0o077 == 0
    with replay(tape):
        assert guard.run("Look.").status == "failed"


@pytest.mark.parametrize(
    "found",
    [
        {"api_key": SECRET},
        {"settings": json.dumps({"Password": SECRET})},
        f"Client(api_key='{SECRET}')",
        f"404 for https://example.com/quote?apikey={SECRET}&symbol=A",
        f"postgresql://app:{SECRET}@db/shop",
        {"notes": f"The key is\nsk-{SECRET}"},
        f"ghp_{SECRET}{SECRET}",
    ],
    ids=["field", "field in text", "repr", "query string", "address", "after a new line", "prefix"],
)
def test_a_key_that_only_a_tool_knows_is_not_recorded(found, tape):
    tool = action(lambda: found, name="look", description="Look.")
    with record(tape):
        tool.invoke(None)
    assert SECRET not in tape.read_text() and "[key]" in tape.read_text()


def test_ordinary_text_is_not_taken_for_a_key():
    text = "login(password=password), password: required, task-force-of-the-year, http://host:8000/a@b"
    assert masker()(text) == text


def test_a_key_is_taken_out_of_what_came_before_the_first_request(frameworks, model, tape):
    model.play([say("Yes.")])
    guard = SafeReactAgent(frameworks[2].build([], replace(model.endpoint, api_key=SECRET)))
    with record(tape):
        guard.run(f"Is {SECRET} valid?")
    assert SECRET not in tape.read_text()
    assert [entry["event"] for entry in read(tape)] == ["run", "request", "outcome", "result"]


@pytest.mark.parametrize("when", ["recording", "replay"])
def test_a_replay_does_not_depend_on_the_keys_of_the_machine(when, tape, monkeypatch):
    @action
    def length(text: str) -> int:
        """Measure a text."""
        return len(text)

    monkeypatch.setenv("DB_PASSWORD", "postgres" if when == "recording" else "")
    with record(tape):
        length.invoke({"text": "Is postgres up?"})
    monkeypatch.setenv("DB_PASSWORD", "postgres" if when == "replay" else "")
    with replay(tape):
        assert length.invoke({"text": "Is postgres up?"}).output_value == 15
    with pytest.raises(ReplayError, match=r"arguments\.text"), replay(tape):
        length.invoke({"text": "Is postgres still up?"})


def test_a_binary_reply_comes_back_byte_for_byte(tape):
    frames = bytes(range(256))
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=frames)))
    for block in (record, replay):
        with block(tape):
            assert client.post("http://127.0.0.1/stream", json={"messages": []}).content == frames


def test_only_model_requests_are_kept_and_without_their_address(tape):
    def answer(request):
        packed = gzip.compress(
            b'{"said": "token-of-a-sign-in"}' if "login" in request.url.path else b'{"a": 1}'
        )
        return httpx.Response(200, headers={"content-encoding": "gzip"}, stream=httpx.ByteStream(packed))

    client = httpx.Client(transport=httpx.MockTransport(answer), base_url="http://127.0.0.1:1")
    with record(tape):
        client.post("/login", json={"password": "open sesame"})
        client.post("/generate?key=in-the-query", json={"contents": []})
    request, reply = read(tape)
    assert (request["path"], reply["json"]) == ("/generate", {"a": 1})
    assert "in-the-query" not in tape.read_text()


def test_the_conversation_is_written_once(framework, model, tape):
    model.play([*(call("square", number=n) for n in range(4)), say("Done.")])
    with record(tape):
        framework.ask(framework.agent([square], model.endpoint), "An unusual question.")
    assert tape.read_text().count("An unusual question.") == 1
    assert [e["body"] for e in read(tape) if e["event"] == "request"] == [r.body for r in model.requests]


def test_a_cut_off_recording_opens_up_to_its_last_whole_event(tape):
    data, events = VERSION_1.read_bytes(), read(VERSION_1)
    for size in range(data.index(b"\n"), len(data), 37):
        tape.write_bytes(data[:size])
        assert read(tape) == events[: max(0, data[: size + 1].count(b"\n") - 1)]


def test_a_cut_off_line_may_have_been_ended_by_an_editor(tape):
    tape.write_bytes(VERSION_1.read_bytes()[:-20] + b"\n")
    assert read(tape) == read(VERSION_1)[:-1]


@pytest.mark.parametrize(
    ("whole", "damaged"),
    [
        ('"at": ', '"at": "", "was": '),
        ('"id": ', '"id": [], "was": '),
        ('"repeats": ', '"repeats": 3, "was": '),
        ('"returned": ', '"lost": '),
        ('"tokens": ', '"lost": '),
    ],
)
def test_a_damaged_event_is_named(whole, damaged, tape, show):
    tape.write_text(VERSION_1.read_text().replace(whole, damaged))
    assert "is not a whole event" in show(tape)


def test_a_damaged_outcome_ends_a_replay(tape):
    with record(tape):
        square.invoke({"number": 2})
    tape.write_text(tape.read_text().replace('"returned"', '"lost"'))
    with pytest.raises(ReplayError, match="outcome of event 1 is not a whole event"), replay(tape):
        square.invoke({"number": 2})


def test_a_killed_run_leaves_its_recording(tape, show):
    program = """
import os, sys
from portact import Route, RouterAgent, action
from portact.testing import record

@action
def crash(signal: int) -> None:
    "End the process."
    os.kill(os.getpid(), signal)

with record(sys.argv[1]):
    RouterAgent([Route(crash, match=r"(?P<signal>9)")]).run("Send 9.")
"""
    assert subprocess.run([sys.executable, "-c", program, tape]).returncode == -signal.SIGKILL
    assert [line.split()[2] for line in show(tape).splitlines()] == ["query", "tool", "cut"]

    @action
    def crash(signal: int) -> None:
        """End the process."""

    with pytest.raises(ReplayError, match="ends in the middle of a call of crash"), replay(tape):
        RouterAgent([Route(crash, match=r"(?P<signal>9)")]).run("Send 9.")


def test_version_1_opens(show):
    labels = [line.split()[2] for line in show(VERSION_1).splitlines()]
    assert labels[:5] == ["query", "model", "tool", "result", "model"]
    assert labels[-7:] == ["stop", "fallback", "query", "tool", "result", "fallback", "usage"]


def test_a_file_that_an_editor_has_saved_opens(tape):
    tape.write_bytes(b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert read(tape) == read(VERSION_1)


@pytest.mark.parametrize("streams", [False, True])
def test_show_tells_the_run(framework, streams, model, tape, show):
    model.play([call("square", number=3)])
    guard = looping_guard(framework, model.endpoint)
    with record(tape):
        list(guard.stream("Square 12.")) if streams else guard.run("Square 12.")
    said = " ".join(show(tape).split())
    for part in (
        'model square {"number": 3}',
        "result square: 9",
        "stop max_steps",
        "fallback 144",
        "requests: 2",
    ):
        assert part in said


def test_show_prints_objects_as_their_data(tape, show):
    with record(tape):
        RouterAgent([], default=lambda query: [Order(placed="2026-01-05", at=Point(1, Colour.RED))]).run(
            "Go."
        )
    assert '[{"placed":"2026-01-05","at":{"x":1,"colour":"red"}}]' in show(tape)


def test_show_keeps_text_as_text(tape, show):
    with record(tape):
        RouterAgent([], default="[red]x[/red] \x1b[2J").run("[/oops]")
    assert "[red]x[/red] \\x1b[2J" in show(tape)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        (b"", "is not a recording"),
        (b"\x89PNG\xff", "is not a recording"),
        (b'{"format": "portact-recording", "version": 2}\n', "newer portact"),
        (b'{"format": "portact-recording", "version": 1}\n{"event": "tool"}\n', "Line 2"),
    ],
)
def test_a_file_that_is_no_recording_is_named(content, message, tape, show):
    if content is not None:
        tape.write_bytes(content)
    assert message in show(tape)


def test_a_recording_is_not_written_over_unasked(tape):
    tape.write_text("precious")
    with pytest.raises(ReplayError, match="overwrite=True"), record(tape):
        pass
    assert tape.read_text() == "precious"
    with record(tape, overwrite=True):
        square.invoke({"number": 2})
    assert len(read(tape)) == 2
    assert tape.stat().st_mode & 0o077 == 0


def test_a_full_disk_does_not_break_the_run(caplog):
    with record("/dev/full"):
        assert square.invoke({"number": 2}).text == "4"
    assert "cannot be written" in caplog.text


def test_nothing_stays_patched(tape):
    from langchain_core.tools import BaseTool

    before = httpx.Client._transport_for_url, BaseTool.run
    with record(tape):
        assert httpx.Client._transport_for_url is not before[0]
    assert (httpx.Client._transport_for_url, BaseTool.run) == before
