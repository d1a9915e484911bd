import pytest

from portact import BaseAction, Toolkit

SOUND = '''
@action
def add(a: Annotated[int, Field(description="One")], b: Annotated[int, Field(description="Another")] = 1):
    """Add."""
    raise SystemExit("check must call no action")
'''
AWKWARD = """
class Node(BaseModel):
    kids: list["Node"] = []

@action
def ship(kg: Annotated[float, Field(gt=0)], deg: Literal[90, 180], prices: dict[str, float]): ...

@action
def walk(tree: Node): ...

@action
def sum(x: str): ...

pages = BaseAction.from_schema("a.b", "Pages", {"properties": {"page[size]": {"type": "integer"}}}, print)
kit = [ship, walk, sum, pages]
"""


@pytest.fixture
def check(portact, module):
    def run(source, *options, framework="none"):
        chosen = ["--framework", framework] if framework else []
        return portact("check", module(source), *chosen, *options)

    return run


def entries(ran):
    return {entry["name"]: entry for entry in ran.json["actions"]}


def test_a_sound_toolkit_passes_with_its_cost(check):
    ran = check(SOUND + "kit = Toolkit([add])", "--json", "--strict")
    assert (ran.code, ran.json["ok"]) == (0, True)
    add = entries(ran)["add"]
    assert 40 < add.pop("tokens") == ran.json["tokens"] < 90
    assert add == {"name": "add", "faults": [], "warnings": [], "refused": {}, "loses": {}}


def test_every_fault_is_reported_beside_the_sound_actions(check):
    gates = type(BaseAction).__call__, Toolkit._add
    source = """
@action
def untyped(x, y): ...

class Slow(BaseAction):
    timeout = -1
    def execute(self): ...

remote = BaseAction.from_schema("remote", "", {"$ref": "other.json"}, print)
typo = add.with_options(name="typo", retires=3)
kit = Toolkit([untyped.with_options(retries=0), Slow(), add, remote, add, 3], mask_errors=True)
tools = kit.as_openai_tools()
"""
    ran = check(SOUND + source, "--json")
    assert (ran.code, ran.json["ok"]) == (1, False)
    counts = {name: len(entry["faults"]) for name, entry in entries(ran).items()}
    assert counts == {"add": 0, "untyped": 2, "slow": 1, "remote": 1, "typo": 1}
    assert entries(ran)["add"]["tokens"] > 0
    clash, stray = ran.json["faults"]
    assert "both called 'add'" in clash
    assert "3 is not an action" in stray
    assert gates == (type(BaseAction).__call__, Toolkit._add)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def (", "SyntaxError"),
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("", "kit"),
    ],
)
def test_a_module_that_cannot_be_loaded_is_a_fault(check, source, cause):
    ran = check(source, "--json")
    assert ran.code == 1
    assert cause in ran.json["faults"][0]


def test_missing_descriptions_fail_only_under_strict(check):
    source = "@action\ndef bare(x: int, y: int): ...\nkit = bare"
    ran = check(source)
    assert ran.code == 0
    assert "It has no description" in ran.out
    assert "No description for the parameters 'x', 'y'." in ran.out
    assert check(source, "--strict").code == 1


def test_what_providers_lose_and_refuse(check):
    ran = check(AWKWARD, "--json")
    ship, walk, _, pages = entries(ran).values()
    assert ran.code == 0
    assert ship["loses"]["gemini"] == [
        "kg: exclusiveMinimum is only told in words",
        "deg: its choices become text",
        "prices.*: its type is dropped",
    ]
    assert "openai" not in ship["loses"] | ship["refused"]
    assert "'prices' is a mapping with open keys" in ship["refused"]["openai (strict)"]
    assert "recursive" in walk["refused"]["anthropic (strict)"]
    assert "openai (strict)" not in walk["refused"] | walk["loses"]
    assert pages["loses"]["openai"] == ["page[size]: is renamed to page_size"]
    assert "page[size]: is renamed to page_size" in check(AWKWARD).out


def test_a_limit_on_the_whole_set_is_the_toolkits(check):
    ran = check(SOUND + "kit = [add.with_options(name=f'add{n}') for n in range(21)]", "--json")
    assert "at most 20 strict tools" in ran.json["refused"]["anthropic (strict)"]
    assert not any(entry["refused"] for entry in ran.json["actions"])


def test_what_a_real_agent_loses_and_refuses(check):
    ran = check(AWKWARD, "--json", framework="smolagents")
    assert ran.json["frameworks"] == ["smolagents"]
    assert "its own built-in" in entries(ran)["sum"]["refused"]["smolagents"]
    assert entries(ran)["walk"]["loses"]["smolagents"][0].startswith("tree.kids[].kids[]")
    assert "smolagents" not in entries(ran)["ship"]["loses"] | entries(ran)["ship"]["refused"]


@pytest.mark.slow
def test_every_installed_framework_is_tried(check):
    ran = check(SOUND + "kit = add", "--json", framework=None)
    assert {"smolagents", "langchain", "pydantic_ai", "mcp"} <= set(ran.json["frameworks"])
    assert set(ran.json["skipped"].values()) <= {"not installed"}
    assert entries(ran)["add"]["refused"] == entries(ran)["add"]["loses"] == {}
