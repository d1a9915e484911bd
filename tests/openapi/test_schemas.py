"""The schema that an operation gets, and the faults for which it is skipped."""

import copy
import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from portact import DefinitionError, Toolkit
from tests.openapi.rig import (
    FILE,
    FORM,
    INTEGER,
    MULTIPART,
    TEXT,
    TEXTS,
    api,
    parameter,
    record,
    shared,
    takes,
)

ID = {**INTEGER, "readOnly": True}


def field(schema, **more):
    (action,) = Toolkit.from_openapi(takes(record(v=schema), **more))
    return action.parameters["properties"]["v"]


@pytest.mark.parametrize(
    ("given", "converted"),
    [
        ({**TEXT, "xml": {}, "x-go": 1, "title": "T", "writeOnly": True}, TEXT),
        ({"type": "Long", "minimum": 0, "exclusiveMinimum": True}, {**INTEGER, "exclusiveMinimum": 0}),
        ({**INTEGER, "maximum": 9, "exclusiveMaximum": False}, {**INTEGER, "maximum": 9}),
        ({**TEXT, "enum": [], "pattern": "(", "maxLength": "ten", "required": False}, TEXT),
        ({**TEXT, "enum": [1, True, "x"]}, {**TEXT, "enum": ["1", "true", "x"]}),
        ({**TEXT, "default": datetime.date(2020, 8, 27)}, {**TEXT, "default": "2020-08-27"}),
        ({**TEXT, "example": "a"}, {**TEXT, "examples": ["a"]}),
        ({"items": [TEXT], "example": ["a"]}, {"type": "array", "prefixItems": [TEXT]}),
        ({**TEXT, "format": "int-or-string"}, {"type": ["string", "integer"], "format": "int-or-string"}),
        ({"properties": {200: {**TEXT, "required": True}}}, record("200", **{"200": TEXT})),
        ({"oneOf": [TEXT], "anyOf": [TEXT]}, {"anyOf": [TEXT], "allOf": [{"anyOf": [TEXT]}]}),
        ({"patternProperties": {"^a": True}, "dependentRequired": {"a": ["b"]}},) * 2,
    ],
)
def test_conversion(given, converted):
    assert field(given) == converted


def test_what_stands_beside_a_reference_counts_from_3_1():
    given = {**shared("Name"), "maxLength": 3, "description": "Short."}
    assert "maxLength" not in field(given, schemas={"Name": TEXT})
    assert field(given, schemas={"Name": TEXT}, version="3.1.0")["maxLength"] == 3


@pytest.mark.parametrize(
    "schema",
    [TEXT, {}, shared("Name"), {"allOf": [shared("Name")]}, {**TEXT, "enum": ["a"]}, {"oneOf": [TEXT]}],
)
def test_a_nullable_field_can_be_cleared(server, schema):
    spec = takes(record(v={**schema, "nullable": True}), schemas={"Name": TEXT})
    assert server.sent(spec, {"v": None}).json == {"v": None}


@pytest.mark.parametrize(
    "thing",
    [
        record("id", "name", id=ID, name=TEXT),
        record("id", id=shared("Id"), name=TEXT),
        record("id", id={"allOf": [shared("Id")]}, name=TEXT),
        {"allOf": [shared("HasId"), record("id", name=TEXT)]},
        {"allOf": [shared("NeedsId"), record(id=ID, name=TEXT)]},
    ],
)
def test_read_only_fields_are_neither_offered_nor_required(server, thing):
    schemas = {"Id": ID, "HasId": record(id=ID), "NeedsId": record("id", id=INTEGER), "Thing": thing}
    assert list(server.action(takes(shared("Thing"), schemas=schemas)).parameters["properties"]) == ["name"]
    assert server.sent(takes(record(inner=shared("Thing")), schemas=schemas), {"inner": {"name": "n"}})


def test_recursive_schemas_are_checked_at_any_depth(server):
    schemas = {"A": record(b=shared("B")), "B": record(a=shared("A"), n=INTEGER)}
    spec = takes(shared("A"), schemas=schemas)
    assert "b.a.b.n" in server.refusal(spec, {"b": {"a": {"b": {"n": "x"}}}})


def test_subtypes_that_extend_their_own_union(server):
    pet = {**record("kind", kind=TEXT), "oneOf": [shared("Cat"), shared("Dog")], "discriminator": {}}
    cat, dog = ({"allOf": [shared("Pet"), record(**{name: INTEGER})]} for name in ("lives", "bones"))
    spec = takes(record(pet=shared("Pet")), schemas={"Pet": pet, "Cat": cat, "Dog": dog})
    assert server.sent(spec, {"pet": {"kind": "Cat", "lives": 9}}).json["pet"]["lives"] == 9
    assert "kind" in server.refusal(spec, {"pet": {"lives": 9}})


def test_references_with_escapes_and_equal_names_stay_apart(server):
    root = {"one": {"a/b c": TEXT}, "two": {"a/b c": INTEGER}}
    spec = takes(record(x={"$ref": "#/one/a~1b%20c"}, y={"$ref": "#/two/a~1b%20c"}), root=root)
    assert server.sent(spec, {"x": "1", "y": "1"}).json == {"x": "1", "y": 1}


def test_the_far_end_of_a_huge_web_of_schemas_is_left_open(server):
    wordy = {**TEXT, "description": "word " * 400}
    schemas = {f"S{n}": record(text=wordy, next=shared(f"S{(n + 1) % 1500}")) for n in range(1500)}
    spec = takes(shared("S0"), schemas=schemas)
    definitions = server.action(spec).parameters["$defs"]
    assert 50 < len(definitions) < 1500 and {} in definitions.values()
    assert "next.text" in server.refusal(spec, {"next": {"text": 5}})


def endless():
    schema = record()
    schema["properties"]["again"] = schema
    return schema


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        (takes(shared("Gone")), "points at nothing"),
        (takes(record(a=shared("A")), schemas={"A": record(b=shared("Gone"))}), "in the schema A"),
        (takes({"$ref": "http://127.0.0.1:9/schema.json"}), "is remote"),
        (api("GET /things", {"$ref": "other.yaml#/id"}), "is remote"),
        (api("GET /things", {"$ref": "#/loop"}, root={"loop": {"$ref": "#/loop"}}), "circle"),
        (takes(shared("A"), schemas={"A": {"allOf": [shared("B")]}, "B": shared("A")}), "circle"),
        (takes(record(a={"type": "text"})), "'text' is unknown"),
        (takes(record(a="string")), "a schema should be an object"),
        (takes({"patternProperties": {"(": TEXT}}), "no regular expression"),
        (takes(endless()), "deeper"),
        (takes({"allOf": [record() for _ in range(500)]}), "limit of 500"),
        (
            takes(
                {"allOf": [shared("A"), record(id=ID)]},
                schemas={"A": {**record("id"), "allOf": [shared("A")]}},
            ),
            "circle",
        ),
        (takes(TEXTS, MULTIPART), "no object"),
        (takes(TEXT, "a\nb"), "no media type"),
        (api("GET /things", {"in": "query"}), "lacks its 'name'"),
        (api("GET /things", parameter("a", "formData")), "is in 'formData'"),
        (api("GET /things", parameter("a b", "header")), "name for a header"),
        (api("GET /things", parameter("a", style="comma")), "'comma' is unknown"),
        (api("GET /things", security="basic"), "should be a list"),
    ],
)
def test_a_faulty_operation_is_skipped_and_named_at_load(spec, reason, caplog):
    spec["paths"]["/health"] = {"get": {"operationId": "health", "responses": {"200": {"$ref": "#/gone"}}}}
    toolkit = Toolkit.from_openapi(spec)
    assert [action.name for action in toolkit] == ["health"]
    assert reason in toolkit.skipped["op"] and reason in caplog.text


def test_a_faulty_schema_skips_each_operation_that_leads_to_it_and_no_other():
    schemas = {"Bad": {"type": "text"}, "Uses": record(a=shared("Bad"), b=shared("Good")), "Good": TEXT}
    paths = {
        f"/{name}": {"get": {"parameters": [parameter("v", schema=shared(name))]}}
        for name in ("Bad", "Uses", "Good")
    }
    paths |= {"/gone": {"$ref": "#/gone"}, "/null": {"get": None}, "x-note": 1}
    toolkit = Toolkit.from_openapi({"openapi": "3.0.0", "paths": paths, "components": {"schemas": schemas}})
    assert toolkit.skipped.keys() == {"GET /Bad", "GET /Uses", "/gone", "GET /null"}
    assert [action.name for action in toolkit] == ["get_Good"]


def test_loading_and_searching_build_no_validator(server, monkeypatch):
    monkeypatch.setattr("portact.tools.openapi.action.DeclaredParameters", None)
    toolkit = Toolkit.from_openapi(takes(record(colour=TEXT)), timeout=5, requires_approval=True)
    assert [action.name for action in toolkit.prefixed("x_").search("colour")] == ["x_op"]


def _sample(version):
    pet = {
        **record("name", id=ID, name={**TEXT, "pattern": "a", "enum": ["a"]}, photo=FILE),
        "nullable": True,
    }
    body = {"allOf": [shared("Pet"), {"oneOf": [record("n", n={**INTEGER, "minimum": 1}), record(m=TEXTS)]}]}
    parameters = [parameter("id", "path", style="simple", explode=True), parameter("X-A", "header")]
    if version == "2.0":
        parameters.append({"name": "f", "in": "formData", **TEXTS, "collectionFormat": "multi"})
    spec = takes(
        body, FORM, False, {"n": {"style": "form", "contentType": "a/b"}}, "POST /p/{id}", parameters
    )
    spec["paths"]["/p/{id}"]["post"] |= {"tags": ["a"], "responses": {"200": {"content": {"a/b": {}}}}}
    key = {"type": "apiKey", "in": "query", "name": "k"}
    spec |= {
        "components": {"schemas": {"Pet": pet}, "securitySchemes": {"key": key}},
        "security": [{"key": []}],
    }
    spec |= {"servers": [{"url": "http://127.0.0.1/{v}", "variables": {"v": {"default": 1}}}]}
    return spec | {"openapi": version, "host": "127.0.0.1", "schemes": ["http"]}


def _places(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from _places(node[key], (*path, key))


JUNK = [None, True, -1, 1.5, float("nan"), "", "x", "#", "{", [], [1], [[]], [{}], {}, {1: 2}, {"$ref": "#"}]
JUNK += [{"$ref": 5}, shared("Pet"), {"$ref": "#/paths"}, {"type": []}, {"type": {}}, {"enum": [b"x"]}, b"x"]


@pytest.mark.slow
@settings(max_examples=600)
@given(st.sampled_from(["2.0", "3.0.3", "3.1.0"]), st.data())
def test_a_damaged_document_is_refused_or_skipped_or_gives_a_valid_schema(version, data):
    spec = copy.deepcopy(_sample(version))
    for _ in range(2):
        *path, last = data.draw(st.sampled_from(list(_places(spec))))
        holder = spec
        for key in path:
            holder = holder[key]
        holder[last] = copy.deepcopy(data.draw(st.sampled_from(JUNK)))
    try:
        toolkit = Toolkit.from_openapi(spec)
    except DefinitionError as error:
        assert not str(error).startswith("Action")
        return
    for action in toolkit:
        Draft202012Validator.check_schema(action.parameters)
        assert action.as_openai_tool()["function"]["name"] == action.name
