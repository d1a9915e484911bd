"""Raw schemas through the real agents: other people's, and awkward ones of our own."""

import pytest

from benchmarks import schema_matrix
from portact.testing import harnesses

ALL = harnesses("smolagents", "langchain", "pydantic_ai")
ONE_FOR_EACH_FRAMEWORK = [harnesses(name)[0] for name in dict.fromkeys(harness.framework for harness in ALL)]

INT, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}, "n": INT}}
DEFINITIONS = {"Node": NODE, "Int": INT, "Any": True, "a b/c": TEXT}

# The schema of one required parameter, values that fit it, and values that do not.
AWKWARD = {
    "anything": (True, [None, "1", {"a": [1.0]}], []),
    "only null": (NULL, [None], [1]),
    "type list": ({"type": ["integer", "array", "null"], "items": TEXT}, [1, ["a"], None], [[1], {}]),
    "mixed enum": ({"enum": ["1", 2, None, [3], {"title": 4}]}, ["1", 2, None, [3], {"title": 4}], [3, {}]),
    "object const": ({"const": {"title": "a"}}, [{"title": "a"}], [{}]),
    "nullable enum": ({"anyOf": [{**TEXT, "enum": ["a"]}, NULL]}, ["a", None], ["b"]),
    "null twice": ({"anyOf": [{**TEXT, "enum": ["a", None]}, NULL]}, ["a", None], ["b"]),
    "enum or number": ({"anyOf": [{"enum": ["auto"]}, INT]}, ["auto", 3], ["manual"]),
    "union beside type": ({**INT, "anyOf": [{"maximum": 0}, {"minimum": 9}]}, [0, 9], [5]),
    "two unions": ({"anyOf": [INT, TEXT], "oneOf": [INT, NULL]}, [1], ["a", None]),
    "boolean branch": ({"anyOf": [False, INT], "allOf": [True]}, [1], ["a"]),
    "lone branch": ({"oneOf": [INT], "description": "One."}, [1], ["a"]),
    "negation": ({"not": TEXT}, [1, None], ["a"]),
    "condition": ({"if": INT, "then": {"minimum": 1}, "else": TEXT}, [1, "a"], [0, []]),
    "old tuple": (
        {"type": "array", "items": [INT, TEXT], "additionalItems": False},
        [[1, "a"]],
        [[1, "a", 2]],
    ),
    "any items": ({"type": "array", "items": True}, [[1, "a"]], [1]),
    "contains": ({"type": "array", "contains": {"$ref": "#/$defs/Int"}}, [["a", 1]], [["a"]]),
    "keyed map": ({"patternProperties": {"^a": {"$ref": "#/$defs/Int"}}}, [{"a": 1, "b": "c"}], [{"a": "z"}]),
    "boolean properties": ({"type": "object", "properties": {"a": True, "b": False}}, [{"a": 1}], [{"b": 1}]),
    "keywords as names": (
        {
            "type": "object",
            "properties": dict.fromkeys(["title", "properties", "$ref", "$defs", "anyOf"], INT),
        },
        [{"title": 1, "$ref": 2, "$defs": 3}],
        [{"title": "a"}, {"$ref": "a"}, {"$defs": "a"}, {"properties": "a"}],
    ),
    "reference as data": ({"type": "object", "examples": [{"$ref": "#/nowhere"}]}, [{"$ref": "a"}], [1]),
    "reference with rules": ({"$ref": "#/$defs/Int", "minimum": 1}, [1], [0, "a"]),
    "reference to true": ({"$ref": "#/$defs/Any"}, [1, None], []),
    "escaped reference": ({"$ref": "#/$defs/a%20b~1c"}, ["a"], [[]]),
    "recursion": (
        {"$ref": "#/$defs/Node"},
        [{"next": {"next": {"next": {"next": {}}}}}],
        [{"next": {"n": "a"}}],
    ),
    "unknown keywords": ({**TEXT, "optional": True, "x-kind": {"type": "any"}, "format": "odd"}, ["a"], [[]]),
}


def awkward_cases():
    for label, (node, valid, invalid) in AWKWARD.items():
        yield {
            "id": label,
            "name": label,
            "description": "",
            "parameters": {"properties": {"x": node}, "required": ["x"], "$defs": DEFINITIONS},
            "valid": [{"x": value} for value in valid],
            "invalid": [{}, *({"x": value} for value in invalid)],
        }


@pytest.mark.parametrize("harness", ALL, ids=str)
def test_awkward_schemas(harness):
    outcomes = schema_matrix.run(harness, list(awkward_cases()))
    assert [o for o in outcomes if o.wire_fault or not (o.delivers and o.protects)] == []


@pytest.mark.slow
@pytest.mark.parametrize("harness", ONE_FOR_EACH_FRAMEWORK, ids=str)
def test_published_schemas(harness, shared):
    outcomes = schema_matrix.run(harness, schema_matrix.load(shared / "data/tools/tools.jsonl"))
    assert len(outcomes) == 700
    assert [o for o in outcomes if not (o.delivers and o.protects)] == []
    assert sum(o.has_wire and o.wire_fault is None for o in outcomes) >= 0.99 * len(outcomes)


def test_matrix_notices_a_route_that_checks_nothing():
    (outcome,) = schema_matrix.run(ALL[-1], [next(awkward_cases())], schema_matrix.own_route)
    assert (outcome.delivers, outcome.protects) == (True, False)
