"""Random schemas, each drawn together with a value that fits it, through every form of export."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from langchain_core.utils.function_calling import convert_to_openai_tool
from smolagents.models import get_tool_json_schema

from portact import BaseAction, DefinitionError
from portact.schema.walk import descendants

LEAVES = [
    ({"type": "integer", "minimum": 1}, 3),
    ({"type": "string", "pattern": "^a", "title": "T"}, "ab"),
    ({"type": ["boolean", "null"]}, None),
    ({"enum": [90, 180]}, 90),
    ({"const": {"title": "a"}}, {"title": "a"}),
    ({"type": "string", "format": "date", "default": "2031-05-06"}, "2031-05-07"),
    ({"$ref": "#/$defs/Tree", "description": "A tree."}, {"kids": [{"kids": []}]}),
    ({}, [1]),
]
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}}}
keys = st.sampled_from(["a", "title", "type", "properties", "items", "required", "default"])


def as_object(fields):
    schema = {"type": "object", "properties": {key: node for key, (node, _) in fields.items()}}
    return {**schema, "required": list(fields)[:1]}, {key: value for key, (_, value) in fields.items()}


def composed(pairs):
    return st.one_of(
        pairs.map(lambda p: ({"type": "array", "items": p[0]}, [p[1]])),
        pairs.map(lambda p: ({"type": "array", "prefixItems": [p[0]], "items": False}, [p[1]])),
        pairs.map(lambda p: ({"type": "object", "additionalProperties": p[0]}, {"k": p[1]})),
        pairs.map(lambda p: ({"anyOf": [p[0], {"type": "null"}]}, p[1])),
        pairs.map(lambda p: ({"allOf": [p[0]], "description": "Wrapped."}, p[1])),
        st.tuples(pairs, pairs).map(lambda two: ({"anyOf": [two[0][0], two[1][0]]}, two[1][1])),
        st.tuples(pairs, pairs).map(
            lambda two: (
                {"allOf": [as_object({"a": two[0]})[0], as_object({"b": two[1]})[0]]},
                {"a": two[0][1], "b": two[1][1]},
            )
        ),
        st.dictionaries(keys, pairs, min_size=1, max_size=2).map(as_object),
    )


pairs = st.recursive(st.sampled_from(LEAVES), composed, max_leaves=4)
cases = st.dictionaries(keys, pairs, min_size=1, max_size=2).map(as_object)
STRANGERS = [None, 0, 90, "b", True, [], [0], {}, {"kids": [1]}]


def declared(schema):
    return BaseAction.from_schema("tool", "", {**schema, "$defs": {"Tree": TREE}}, lambda **sent: sent)


@settings(max_examples=150)
@given(cases)
def test_lossless_exports_judge_as_the_original(case):
    schema, fitting = case
    tool, original = declared(schema), Draft202012Validator({**schema, "$defs": {"Tree": TREE}})
    assert tool.invoke(fitting).output_value == fitting
    samples = [fitting, {}, *({**fitting, key: other} for key in fitting for other in STRANGERS)]
    verdicts = list(map(original.is_valid, samples))
    for sent in (
        tool.as_openai_tool(),
        tool.as_openai_tool(provider="llama"),
        convert_to_openai_tool(tool.as_langchain_tool()),
        get_tool_json_schema(tool.as_smolagent_tool()),
    ):
        exported = json.loads(json.dumps(sent["function"]["parameters"]))
        assert list(exported["properties"]) == list(schema["properties"])
        assert list(map(Draft202012Validator(exported).is_valid, samples)) == verdicts, exported


@settings(max_examples=150)
@given(cases)
def test_narrow_exports_still_let_the_model_say_a_valid_thing(case):
    schema, fitting = case
    tool = declared(schema)
    for provider in ("mistral", "gemini_json_schema"):
        Draft202012Validator(tool.as_openai_tool(provider=provider)["function"]["parameters"]).validate(
            fitting
        )
    for node in descendants(tool.as_openai_tool(provider="gemini")["function"]["parameters"]):
        assert not node.keys() & {"$ref", "additionalProperties", "oneOf", "allOf", "prefixItems", "const"}
        assert isinstance(node.get("type"), str) != ("anyOf" in node)
        assert all(isinstance(choice, str) for choice in node.get("enum", ()))
    try:
        strict = tool.as_openai_tool(strict=True)["function"]["parameters"]
    except DefinitionError as refusal:
        assert "strict=False" in str(refusal)
    else:
        Draft202012Validator(strict).validate(fitting)
        for node in descendants(strict):
            assert not node.keys() & {"oneOf", "allOf", "default", "prefixItems"}
            if "properties" in node:
                assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)


def test_definitions_that_nest_too_deep_to_inline_are_refused():
    chain = {str(n): {"items": {"$ref": f"#/$defs/{n + 1}"}} for n in range(100)}
    schema = {"properties": {"x": {"$ref": "#/$defs/0"}}, "$defs": {**chain, "100": {}}}
    with pytest.raises(DefinitionError, match="too large"):
        BaseAction.from_schema("deep", "", schema, print).as_langchain_tool()
