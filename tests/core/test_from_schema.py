"""Actions from a raw JSON Schema."""

import math

import pytest

from portact import BaseAction, DefinitionError

INT, TEXT = {"type": "integer"}, {"type": "string"}


def declared(schema):
    return BaseAction.from_schema("tool", "A tool.", schema, lambda **arguments: arguments)


def with_x(node, **root):
    return {"properties": {"x": node}, **root}


def chain(length, link):
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return with_x({"$ref": "#/$defs/0"}, **{"$defs": {**definitions, str(length): INT}})


def test_function_gets_what_was_sent_and_no_defaults():
    tool = declared({"properties": {"a b": INT, "size": {**INT, "default": 20}}})
    assert tool.invoke({"a b": 1, "other": "2"}).output_value == {"a b": 1, "other": "2"}
    assert tool.invoke({"a_b": "1"}).output_value == {"a b": 1}
    assert "same parameter" in tool.invoke({"a_b": 1, "a b": 2}).text


def test_later_edits_of_the_schema_do_not_reach_the_action():
    schema = with_x(dict(INT))
    tool = declared(schema)
    schema["properties"]["x"]["type"] = "string"
    assert tool.invoke({"x": 1}).ok


def test_repair_of_one_branch_leaves_the_others_values_alone():
    branches = [{"properties": {"a": TEXT}, "required": ["a"]}, {"properties": {"b": INT}, "required": ["b"]}]
    assert declared({"anyOf": branches}).invoke({"a": 5, "b": "3"}).output_value == {"a": 5, "b": 3}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "fault"),
    [
        (with_x({"type": "number", "minimum": 0}), 0, math.nan, "x: expected number"),
        (with_x({"type": "number", "multipleOf": 0.01}), 19.99, 19.995, "multipleOf 0.01"),
        (with_x({"pattern": r"^\p{L}+$"}), "é", "1", "pattern"),
        (with_x({"pattern": "^(?!a)"}), "b", "a", "pattern"),
        (with_x({"pattern": "^(a+)+$"}), "a", "a" * 80 + "b", "pattern"),
        (
            with_x({"patternProperties": {r"^\p{Lu}": INT}}),
            {"É": 1, "e": "a"},
            {"É": "a"},
            "x.É: expected integer",
        ),
        (
            with_x({"patternProperties": {"^a": INT}, "additionalProperties": False}),
            {"ab": 1},
            {"b": 1},
            "matching ^a",
        ),
        (with_x({"unevaluatedProperties": False}), {}, {"b": 1}, "'b' was unexpected"),
        (with_x({"additionalProperties": INT}), {"a": 1}, {"a": []}, "x.a: expected integer"),
        (with_x({"properties": {"a": False}}), {}, {"a": 1}, "x.a: is not allowed"),
        (with_x({"uniqueItems": True}), [1, True], [{"a": 1, "b": 2}, {"b": 2, "a": 1}], "uniqueItems"),
        (with_x({"items": [INT, TEXT], "additionalItems": False}), [1, "a"], [1, "a", 2], "x: "),
        (with_x({**INT, "nullable": True}), None, "a", "integer or null"),
        (with_x({"dependencies": {"a": ["b"]}}), {"a": 1, "b": 1}, {"a": 1}, "'b' is a dependency"),
        (with_x({"properties": {"a": {"required": True}}}), {"a": 1}, {}, "x.a: required"),
        (with_x({"oneOf": [INT, {"minimum": 0}]}), -1, 1, "exactly one"),
        (with_x({"anyOf": [False, {"properties": {"a": INT}, "type": "object"}]}), {}, 1, "x: "),
        (with_x({"$ref": "#/definitions/a~1b"}, definitions={"a/b": INT}), 1, "a", "x: expected integer"),
        (with_x({"$ref": "#n"}, **{"$defs": {"N": {"$anchor": "n", **INT}}}), 1, "a", "x: expected integer"),
        (
            with_x({"anyOf": [INT, {"$ref": "#"}]}, type="object"),
            {"x": {"x": 1}},
            {"x": {"x": "a"}},
            "x.x.x: expected",
        ),
        (chain(40, lambda link: {"anyOf": [link, link]}), 1, "a", "x: expected integer"),
        (chain(40, lambda link: {"allOf": [link, link]}), 1, "a", "x: expected integer"),
    ],
)
def test_keyword_is_enforced(schema, good, bad, fault):
    tool = declared(schema)
    assert tool.invoke({"x": good}).output_value == {"x": good}
    assert fault in tool.invoke({"x": bad}).text


def test_one_faulty_value_in_two_places_is_named_twice():
    number = {"$ref": "#/$defs/N"}
    tool = declared({"properties": {"a": number, "b": {"items": number}}, "$defs": {"N": INT}})
    assert tool.invoke({"a": "z", "b": ["z"]}).text.split("\n")[1:] == [
        '- a: expected integer, got "z"',
        '- b[0]: expected integer, got "z"',
    ]


def test_root_reference_keeps_its_rules_beside_those_of_the_root():
    base = {"properties": {"a": INT, "b": INT}, "required": ["a"]}
    tool = declared({"$ref": "#/$defs/Base", "required": ["b"], "$defs": {"Base": base}})
    assert [tool.invoke(sent).ok for sent in ({"a": 1}, {"b": 1}, {"a": 1, "b": 1})] == [False, False, True]
    assert sorted(tool.as_openai_tool()["function"]["parameters"]["required"]) == ["a", "b"]


def test_conditional_parameters_are_shown_to_the_model():
    schema = {
        "properties": {"card": TEXT, "cvv": TEXT},
        "dependentRequired": {"card": ["cvv"]},
        "if": {"required": ["card"]},
        "else": {"properties": {"iban": TEXT}, "required": ["iban"]},
    }
    shown = declared(schema).as_openai_tool()["function"]["parameters"]
    assert shown == {
        "type": "object",
        "properties": {
            "card": {**TEXT, "description": "With this, also give cvv."},
            "cvv": TEXT,
            "iban": TEXT,
        },
    }


def nested(depth):
    return with_x(nested(depth - 1)) if depth else {}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (with_x({"$ref": "other.json#/a"}), "remote, and is never fetched"),
        (with_x({"$ref": "#/$defs/Gone"}), "points at nothing"),
        (with_x({"$ref": "#/properties/x"}), "circle"),
        ({"dependentSchemas": {"a": {"$ref": "#"}}}, "circle"),
        (chain(1500, dict), "Shorten the chain"),
        (with_x("string"), "invalid at properties/x"),
        (with_x({"type": "float"}), "invalid at properties/x/type"),
        (with_x({"pattern": "("}), "pattern '\\(' is invalid"),
        (with_x({"default": object()}), "not JSON"),
        ({"type": "array"}, "root has type 'array'"),
        ({"name": "a", "parameters": with_x(INT)}, "only its 'parameters'"),
        ({"type": "function", "function": {"name": "a", "parameters": with_x(INT)}}, "only its 'parameters'"),
        ({"name": "a", "input_schema": with_x(INT)}, "only its 'input_schema'"),
        ({"city": TEXT, "days": INT}, "only properties"),
        ("{}", "Pass it as a dict"),
        (nested(40), "deeper than the limit"),
        ({"description": "x" * 1_000_001}, "larger than the limit"),
    ],
)
def test_faulty_schema_raises_early(schema, message):
    with pytest.raises(DefinitionError, match=f"Action 'tool': .*{message}"):
        declared(schema)
