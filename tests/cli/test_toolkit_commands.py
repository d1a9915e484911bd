import io
import subprocess
import sys

import pytest

TOOLS = '''
print("loading")

@action(read_only=True)
def add(a: int, b: int = 1) -> int:
    """Add [bold]two[/] numbers."""
    print("adding")
    return a + b

@action
def echo(text: str, tags: list[str] = []):
    return text if not tags else tags

@action(requires_approval=True)
def wipe():
    return b"gone"

kit = Toolkit([add, echo, wipe])
'''


@pytest.fixture
def kit(module):
    return module(TOOLS)


def test_list_shows_descriptions_as_text(portact, kit):
    [line] = [line for line in portact("list", kit).out.splitlines() if "add" in line]
    assert " ".join(line.split()) == "add a, [b] read only Add [bold]two[/] numbers."
    assert [action["name"] for action in portact("list", kit, "--json").json] == ["add", "echo", "wipe"]


def test_schema_prints_only_json(portact, kit):
    assert len(portact("schema", kit).json) == 3
    function = portact("schema", kit, "add", "--provider", "openai", "--strict").json["function"]
    assert (function["strict"], function["parameters"]["required"]) == (True, ["a", "b"])


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["add", "a=2", "b=-3"], "-1"),
        (["add", '{"a": 2}'], "3"),
        (["echo", "text=007"], "007"),
        (["echo", '{"text": "a=b"}'], "a=b"),
        (["echo", "text=a=b", 'tags=["x"]'], '["x"]'),
        (["echo", "text=\x1b[2J[red]"], "\\x1b[2J[red]"),
    ],
)
def test_call_prints_what_a_model_reads(portact, kit, arguments, printed):
    ran = portact("call", kit, *arguments)
    assert (ran.code, ran.out) == (0, printed + "\n")


def test_call_reads_stdin_and_writes_json(portact, kit, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO('{"a": 4}'))
    assert portact("call", kit, "add", "-", "--json").json == {
        "ok": True,
        "grade": 1,
        "value": 5,
        "note": None,
    }


def test_a_failed_call_exits_with_one(portact, kit):
    ran = portact("call", kit, "add", "a=x")
    assert ran.code == 1
    assert "a: expected integer" in ran.out


@pytest.mark.parametrize(("typed", "code"), [("y\n", 0), ("n\n", 1), ("", 1)])
def test_call_asks_for_approval(portact, kit, monkeypatch, typed, code):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    ran = portact("call", kit, "wipe", "--json")
    assert (ran.code, ran.json["value"] == "Z29uZQ==") == (code, code == 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["list", "my_tools"], "Write it as module:toolkit"),
        (["list", "my_tools:nope"], "has no attribute 'nope'"),
        (["list", "no_such_module:kit"], "No module named"),
        (["list", "gone.py:kit"], "there is no file gone.py"),
        (["schema", "my_tools:kit", "--provider", "acme"], "Choose from: openai"),
        (["call", "my_tools:kit", "sub"], "The actions are: add, echo, wipe"),
        (["call", "my_tools:kit", "add", "1", "2"], "Write name=value"),
        (["check", "my_tools:kit", "--framework", "acme"], "There is no framework 'acme'"),
    ],
)
def test_a_mistake_gets_one_message(portact, kit, arguments, cause):
    ran = portact(*arguments)
    assert (ran.code, ran.out) == (1, "")
    assert cause in ran.err


def test_a_file_is_found_from_anywhere(portact, kit, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert portact("call", f"{tmp_path / 'my_tools.py'}:add", "add", "a=1").out == "2\n"


def test_a_file_may_have_a_hyphen_but_not_another_modules_name(portact, kit, tmp_path):
    for name in ("shop-tools.py", "email.py"):
        (tmp_path / name).write_text((tmp_path / "my_tools.py").read_text())
    assert portact("call", "shop-tools.py:kit", "add", "a=1").out == "2\n"
    assert "Rename email.py" in portact("list", "email.py:kit").err


def test_help_names_every_command_and_loads_nothing_heavy():
    program = (
        "import sys, portact_cli\n"
        "try: portact_cli.main()\n"
        "finally: print({'litellm', 'duckdb', 'altair', 'smolagents', 'langchain', 'mcp'} & set(sys.modules))"
    )
    shown = subprocess.run(
        [sys.executable, "-c", program, "--help"], capture_output=True, text=True, check=True
    )
    assert {"demo", "ask", "check", "list", "schema", "call", "serve", "show"} <= set(shown.stdout.split())
    assert shown.stdout.endswith("set()\n")
