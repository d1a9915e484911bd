"""Faults that people have met in other tool bridges. Each test names the thread that reported it."""

import asyncio
import json
import re
from typing import Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from portact import BaseAction, DefinitionError, Toolkit, action
from portact.testing import call, calls, harnesses
from portact.testing.conformance import Trial

FRAMEWORKS = ("smolagents", "langchain", "pydantic_ai")
INT, TEXT = {"type": "integer"}, {"type": "string"}


@pytest.fixture(params=FRAMEWORKS)
def trial(request):
    return Trial(harnesses(request.param)[0])


def declared(schema, name="tool"):
    return BaseAction.from_schema(name, "A tool.", schema, lambda **arguments: arguments)


def exported(tool, **options):
    return tool.as_openai_tool(**options)["function"]["parameters"]


def sent(trial, tool):
    return trial.run([tool]).tools[tool.tool_name]["parameters"]


def results(trial, tool, *payloads):
    return trial.run([tool], *(call(tool.tool_name, payload) for payload in payloads)).results


class Country(BaseModel):
    code: str


class Address(BaseModel):
    country: Country


class Folder(BaseModel):
    children: list["Folder"]


class Box(BaseModel):
    w: int
    h: int


def test_r01_optional_parameters_stay_optional_and_typed(trial):
    """grll/mcpadapt#90"""

    @action
    def find(q: str, limit: int | None = None, order: Literal["up", "down"] | None = None): ...

    schema = sent(trial, find)
    changes = [{"limit": 1}, {"order": "up"}, {"order": "down"}, {"limit": "1"}, {"order": "left"}]
    assert schema["required"] == ["q"]
    assert [Draft202012Validator(schema).is_valid({"q": "", **c}) for c in changes] == [True] * 3 + [
        False
    ] * 2


def test_r02_optional_and_nullable_differ(trial):
    """huggingface/smolagents#2496"""

    @action
    def page(size: int = 20):
        return size

    @action
    def tag(label: str | None):
        return label

    asked = call("page", size=None), call("tag"), call("tag", label=None)
    size, missing, null = trial.run([page, tag], *asked).results
    assert (size, null) == ("20", "null")
    assert "label: required" in missing


def test_r04_schema_resolves_by_itself(trial):
    """ogx-ai/ogx#3365"""

    @action
    def ship(to: Address): ...

    validator = Draft202012Validator(sent(trial, ship))
    assert validator.is_valid({"to": {"country": {"code": "BF"}}})
    assert not validator.is_valid({"to": {"country": {"code": 1}}})


def test_r06_recursive_type_is_exported_and_checked(trial):
    """BerriAI/litellm#34328"""

    @action
    def walk(folder: Folder):
        return type(folder.children[0].children[0]).__name__

    assert results(trial, walk, {"folder": {"children": [{"children": [{"children": []}]}]}}) == ["Folder"]


def test_r06_doubling_definitions_keep_their_references_or_are_refused():
    """BerriAI/litellm#34328"""
    links = {f"D{n}": {"properties": {k: {"$ref": f"#/$defs/D{n + 1}"} for k in "ab"}} for n in range(25)}
    tool = declared({"properties": {"x": {"$ref": "#/$defs/D0"}}, "$defs": {**links, "D25": INT}})
    assert len(exported(tool)["$defs"]) == 26
    assert len(Trial(harnesses("pydantic_ai")[0]).run([tool]).tools["tool"]["parameters"]["$defs"]) == 26
    for framework in ("smolagents", "langchain"):
        with pytest.raises(DefinitionError, match="too large"):
            tool.as_tool(framework)


def test_r08_open_object_keeps_its_keys(trial):
    """langflow-ai/langflow#12601"""
    tool = declared({"properties": {"labels": {"type": "object"}}})
    assert results(trial, tool, {"labels": {"tier": {"n": 1}}}) == ['{"labels":{"tier":{"n":1}}}']


def test_r09_parameter_called_title(trial):
    """simonw/llm#1679"""

    @action
    def add_book(title: str, type: str = "novel"): ...

    schema = sent(trial, add_book)
    assert (list(schema["properties"]), schema["required"]) == (["title", "type"], ["title"])


def test_r11_gemini_is_not_told_that_an_object_is_closed():
    """promptfoo/promptfoo#6902"""
    tool = declared({"properties": {"sku": TEXT}, "additionalProperties": False})
    assert exported(tool, provider="gemini") == {"type": "object", "properties": {"sku": TEXT}}
    assert "x: unknown key" in tool.invoke({"sku": "a", "x": 1}).text


def test_r12_gemini_gets_no_numeric_enum():
    """withceleste/celeste-python#262"""

    @action
    def rotate(deg: Literal[90, 180]):
        return repr(deg)

    assert exported(rotate, provider="gemini")["properties"]["deg"] == {**TEXT, "enum": ["90", "180"]}
    assert [rotate.invoke({"deg": deg}).text for deg in (90, "90")] == ["90", "90"]
    assert not rotate.invoke({"deg": 45}).ok


def test_r13_strict_mode_never_closes_a_mapping():
    """letta-ai/letta#3137"""

    @action
    def set_prices(prices: dict[str, float]): ...

    with pytest.raises(DefinitionError, match="'prices' is a mapping with open keys"):
        set_prices.as_openai_tool(strict=True)


def test_r14_strict_mode_with_an_optional_parameter():
    """langchain-ai/langmem#115"""

    @action
    def greet(name: str, times: int = 2):
        return times

    schema, arguments = exported(greet, strict=True), {"name": "Ada", "times": None}
    assert schema["required"] == ["name", "times"]
    assert Draft202012Validator(schema).is_valid(arguments)
    assert greet.invoke(arguments).output_value == 2


def test_r15_union_at_the_root(trial):
    """mobile-next/mobile-mcp#344"""
    choice = [{"required": ["isbn"]}, {"required": ["doi"]}]
    tool = declared({"properties": {"isbn": TEXT, "doi": TEXT}, "oneOf": choice})
    request = trial.run([tool], call("tool"), call("tool", isbn="1", doi="2"), call("tool", doi="2"))
    assert request.tools["tool"]["parameters"].keys() <= {"type", "properties", "required"}
    assert ["give exactly one of: isbn; doi" in text for text in request.results] == [True, True, False]


def test_r16_boolean_exclusive_minimum():
    """SylphxAI/pdf-reader-mcp#63"""
    tool = declared({"properties": {"qty": {"type": "number", "minimum": 1, "exclusiveMinimum": True}}})
    assert exported(tool, provider="mistral")["properties"]["qty"] == {
        "type": "number",
        "exclusiveMinimum": 1,
    }
    assert [tool.invoke({"qty": qty}).ok for qty in (1, 1.5)] == [False, True]


@pytest.mark.parametrize("names", [["n" * 69 + "a", "n" * 69 + "b"], ["stock.count", "stock_count"]])
def test_r18_r19_illegal_names_stay_distinct(names):
    """maximhq/bifrost#3788, nicobailon/pi-mcp-adapter#190"""
    kit = Toolkit(BaseAction.from_schema(name, "", {}, name.upper) for name in names)
    shown = [tool["function"]["name"] for tool in kit.as_openai_tools()]
    assert all(re.fullmatch(r"\w{1,64}", name) for name in shown)
    assert [kit.invoke(name).text for name in shown] == [name.upper() for name in names]
    assert all([tool.name for tool in kit.as_tools(framework)] == shown for framework in FRAMEWORKS)


def test_r21_parameter_names_with_brackets(trial):
    """beautyfree/appstore-connect-mcp#2"""
    tool = declared({"properties": {"page[size]": INT, "$top": INT}})
    request = trial.run([tool], call("tool", page_size=1, top=2))
    assert list(request.tools["tool"]["parameters"]["properties"]) == ["page_size", "top"]
    assert request.results == ['{"page[size]":1,"$top":2}']


def test_r23_langchains_reserved_names():
    """langchain-ai/langchain#40476"""

    @action
    def deploy(config: str, callbacks: str, run_manager: str):
        return config + callbacks + run_manager

    tool, arguments = deploy.as_langchain_tool(), {"config": "b", "callbacks": "l", "run_manager": "ue"}
    assert tool.invoke(arguments) == asyncio.run(tool.ainvoke(arguments)) == "blue"


def test_r27_async_tool_for_a_sync_caller():
    """langchain-ai/langchain-mcp-adapters#29"""

    @action
    async def double(n: int):
        return 2 * n

    def sync_calls():
        return double.as_langchain_tool().invoke({"n": 21}), double.as_smolagent_tool()(21)

    async def inside_a_loop():
        return sync_calls()

    assert sync_calls() == asyncio.run(inside_a_loop()) == ("42", 42)


def test_r29_object_sent_as_text(trial):
    """pydantic/pydantic-ai#5259"""

    @action
    def area(box: Box):
        return box.w * box.h

    assert results(trial, area, {"box": '{"w": 2, "h": 5}'}) == ["10"]


def test_r31_null_sent_as_text(trial):
    """sgl-project/sglang#35914"""

    @action
    def find(limit: int | None, surname: str, memo: str | None):
        return [limit, surname, memo]

    payloads = [dict.fromkeys(["limit", "surname", "memo"], word) for word in ("null", "None")]
    assert results(trial, find, *payloads) == ['[null,"null","null"]', '[null,"None","None"]']


def test_r32_fenced_and_cut_off_arguments(trial):
    """earendil-works/pi#8858"""
    fenced, cut = results(trial, declared({"properties": {"n": INT}}), '```json\n{"n": 4}\n```', '{"n": 4')
    assert fenced == '{"n":4}'
    assert cut.startswith("Error: The arguments are not valid JSON")


def test_r33_empty_arguments(trial):
    """BerriAI/litellm#18414"""
    request = trial.run([declared({})], calls(*(call("tool", text) for text in ("", " ", '""', "null"))))
    assert "\n".join(request.results).split() == ["{}"] * 4
    replayed = [asked["function"]["arguments"] for m in request.messages for asked in m.get("tool_calls", ())]
    assert all(json.loads(text) == {} for text in replayed), replayed


def test_r40_very_long_result(trial):
    """agent0ai/agent-zero#833"""

    @action(max_output_chars=4000)
    def dump():
        return "x" * 2_000_000

    (text,) = results(trial, dump, {})
    assert len(text) <= 4000
    assert "cut from 2,000,000 characters" in text
