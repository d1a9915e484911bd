"""No regular expression in a schema, a type or a route can outlast a deadline, or change its meaning."""

import asyncio
import re
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import jsonschema
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from portact import BaseAction, DefinitionError, Route, RouterAgent, SafeReactAgent, action
from portact.concurrency import patterns
from portact.concurrency.patterns import BoundedPattern
from portact.models.llm import typed_output

SLOW = r"^(?!-)(x|xx)+$"
HOSTILE = "x" * 200 + "?"  # A backtracking search of this would take longer than anyone lives.


class Compiled(BaseModel):
    default: Annotated[str, Field(pattern=re.compile(SLOW))]


class WithPythonEngine(BaseModel):
    model_config = ConfigDict(regex_engine="python-re")
    default: Annotated[str, Field(pattern=SLOW)]
    children: list["WithPythonEngine"] = []


@dataclass
class Plain:
    default: Annotated[str, AfterValidator(str.strip), Field(pattern=re.compile(SLOW))]


def typed(annotation):
    def tool(value):
        """Take a value."""
        return value

    tool.__annotations__ = {"value": annotation}
    return action(tool)


def declared(schema):
    whole = {"type": "object", "properties": {"value": schema}}
    return BaseAction.from_schema("tool", "Take a value.", whole, lambda value: value)


BY_KEY = {"patternProperties": {SLOW: {}}}
CASES = {
    "pattern": (declared, {"pattern": SLOW}, lambda text: text),
    "key": (declared, {**BY_KEY, "additionalProperties": False}, lambda text: {text: 1}),
    "name": (declared, {"propertyNames": {"pattern": SLOW}}, lambda text: {text: 1}),
    "unevaluated": (declared, {"unevaluatedProperties": False, "allOf": [BY_KEY]}, lambda text: {text: 1}),
    "compiled": (typed, Annotated[str, Field(pattern=re.compile(SLOW))], lambda text: text),
    "typed key": (typed, dict[Annotated[str, Field(pattern=re.compile(SLOW))], int], lambda text: {text: 1}),
    "model": (typed, list[Compiled] | None, lambda text: [{"default": text}]),
    "engine": (typed, WithPythonEngine, lambda text: {"default": "x", "children": [{"default": text}]}),
    "dataclass": (typed, Plain, lambda text: {"default": text}),
}


@pytest.fixture(params=CASES)
def case(request):
    """An action, and a function that puts a text where its pattern applies."""
    make, kind, wrap = CASES[request.param]
    return make(kind), lambda text: {"value": wrap(text)}


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.02)


@pytest.fixture
def no_limit(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 3600)


def test_a_pattern_still_decides_and_a_slow_search_is_refused(case, short_limit):
    tool, arguments = case
    assert tool.invoke(arguments("xxx")).ok
    assert "Invalid arguments" in tool.invoke(arguments("xy")).text
    for output in (tool.invoke(arguments(HOSTILE)), asyncio.run(tool.ainvoke(arguments(HOSTILE)))):
        assert "took too long" in output.text and not output.is_unknown


def test_a_slow_search_ends_at_the_guards_deadline(case, no_limit):
    tool, arguments = case
    guard = SafeReactAgent(lambda query: tool.invoke(arguments(query)), timeout=0.05, fallback=str.upper)
    assert guard.run(HOSTILE).output == HOSTILE.upper()


def test_the_limit_is_for_a_whole_call_and_easy_values_do_not_count(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.05)
    tool = declared({"items": {"not": {"pattern": SLOW}}})
    assert "took too long" in tool.invoke({"value": ["x" * 17 + "?"] * 5000}).text
    assert tool.invoke({"value": ["y"] * 5000}).ok


@pytest.mark.parametrize("match", [SLOW, re.compile(SLOW, re.IGNORECASE)], ids=["text", "compiled"])
def test_a_slow_route_gives_way_to_the_default(match, short_limit):
    router = RouterAgent([Route(str.upper, match=match)], default="sorry")
    assert [router.run(query).output for query in ("xx", HOSTILE)] == ["XX", "sorry"]
    assert asyncio.run(router.arun(HOSTILE)).output == "sorry"


@pytest.mark.parametrize("where", ["route", "schema"])
def test_the_event_loop_runs_on_during_a_slow_search(where, no_limit):
    async def calls(query):
        return await tool.ainvoke({"value": query})

    async def main():
        agent = calls if where == "schema" else RouterAgent([Route(str.upper, match=SLOW)])
        slow = asyncio.create_task(SafeReactAgent(agent, timeout=0.3).arun(HOSTILE))
        ticks = 0
        while not slow.done():
            await asyncio.sleep(0)
            ticks += 1
        return ticks, slow.result().status

    tool = declared({"pattern": SLOW})
    ticks, status = asyncio.run(main())
    assert ticks > 100 and status == "failed"


def test_a_models_typed_answer_is_bounded_too(short_limit):
    read = typed_output(Compiled).read
    assert read({"default": "xx"}) == Compiled(default="xx")
    with pytest.raises(ValueError, match="took too long"):
        read({"default": HOSTILE})


def test_the_other_constraints_on_text_hold_in_pydantics_order():
    rules = StringConstraints(
        pattern=re.compile("^[A-Z]+$"), strip_whitespace=True, to_lower=True, max_length=3
    )
    tool = typed(Annotated[str, rules])
    assert tool.invoke({"value": " AB "}).output_value == "ab"
    assert "should match pattern" in tool.invoke({"value": "ab"}).text
    assert "at most 3" in tool.invoke({"value": "ABCD"}).text


def test_a_long_text_is_searched_whole():
    assert BoundedPattern(r"(?<=a)(?P<end>b)$").search("a" * 100_000 + "b")["end"] == "b"


def test_a_pattern_of_bytes_is_no_rule():
    with pytest.raises(DefinitionError, match="Give a regular expression"):
        Route(str.upper, match=re.compile(b"a"))


PIECES = [
    *"aAé{}[]^$.|*+?# \n-",
    "{d}",
    "{id}",
    "{1,2}",
    "{,2}",
    "{}",
    "[:alpha:]",
    r"\{",
    r"\w",
    r"\b",
    "(?=a)",
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
    st.sampled_from([0, re.IGNORECASE, re.ASCII, re.VERBOSE, re.MULTILINE | re.DOTALL]),
)
def test_a_pattern_means_what_it_means_to_re(text, flags):
    try:
        original = re.compile(text, flags)
    except re.error:
        assume(False)
    bounded = BoundedPattern(original)
    for subject in (text, "aA\né{d}", "a{id}]", "p] {}"):
        expected, found = original.search(subject), bounded.search(subject)
        assert (found and found.span()) == (expected and expected.span())


@given(st.dictionaries(st.sampled_from(["a", "b", "c", "d", "e", "x1", "z"]), st.sampled_from([1, "t"])))
def test_unevaluated_properties_agree_with_jsonschema(value):
    schema = {
        "anyOf": [{"patternProperties": {"^x": {"type": "integer"}}}, {"properties": {"a": {}}}],
        "if": {"properties": {"b": {"const": 1}}, "required": ["b"]},
        "then": {"properties": {"c": {}}},
        "else": {"properties": {"d": {}}},
        "dependentSchemas": {"a": {"properties": {"e": {}}}},
        "unevaluatedProperties": {"type": "string"},
    }
    assert declared(schema).invoke({"value": value}).ok == jsonschema.Draft202012Validator(schema).is_valid(
        value
    )


@pytest.mark.slow
def test_the_engine_is_not_imported_until_a_pattern_needs_it():
    program = "import sys; from portact import *; assert 'regex' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
