from datetime import date
from typing import Annotated, Any, Literal

import openai
import pytest
from jsonschema import Draft7Validator, Draft202012Validator
from pydantic import BaseModel, Field

from portact import BaseAction, DefinitionError, Toolkit, action
from portact.testing import call

STRICT = [None, "openai", "anthropic", "bedrock", "mistral", "llama", "qwen", "amazon"]


class Place(BaseModel):
    city: str
    floor: int = 0


class Folder(BaseModel):
    children: list["Folder"]


@action
def book(place: Place, on: date, seats: Annotated[int, Field(ge=1)] = 2):
    """Book a table."""
    return [place.floor, seats]


def taking(annotation):
    def take(value): ...

    take.__annotations__ = {"value": annotation}
    return action(take)


def parameters(tool, **options):
    return tool.as_openai_tool(**options)["function"]["parameters"]


def test_round_trip_through_a_plain_client(model):
    kit = Toolkit([book.with_options(name="tables.book")])
    model.play([lambda request: call(*request.tools, place={"city": "Lyon"}, on="2031-05-06")])
    with openai.OpenAI(base_url=model.base_url, api_key="unused") as client:
        reply = client.chat.completions.create(
            model="gpt-4o", messages=[{"role": "user", "content": "Go."}], tools=kit.as_openai_tools()
        )
    asked = reply.choices[0].message.tool_calls[0].function
    assert kit.invoke(asked.name, asked.arguments).text == "[0,2]"


def test_empty_description_is_left_out():
    assert taking(int).as_openai_tool()["function"].keys() == {"name", "parameters"}


@pytest.mark.parametrize("provider", STRICT)
def test_strict_schema_is_closed_and_what_fits_it_runs(provider):
    function = book.as_openai_tool(strict=True, provider=provider)["function"]
    validator = Draft202012Validator(function["parameters"])
    sent = {"place": {"city": "Lyon"}, "on": "2031-05-06"}
    if "seats" in function["parameters"]["required"]:
        sent |= {"place": {"city": "Lyon", "floor": None}, "seats": None}
    assert function["strict"] and validator.is_valid(sent)
    assert not validator.is_valid({**sent, "place": {**sent["place"], "other": 1}})
    assert book.invoke(sent).output_value == [0, 2]


@pytest.mark.parametrize(
    ("provider", "annotation", "keyword", "kept"),
    [
        ("openai", Annotated[str, Field(max_length=3)], "maxLength", True),
        (None, Annotated[str, Field(max_length=3)], "maxLength", False),
        ("openai", Annotated[int, Field(ge=1)], "minimum", True),
        ("anthropic", Annotated[int, Field(ge=1)], "minimum", False),
        ("bedrock", Annotated[list[int], Field(min_length=1)], "minItems", True),
        ("bedrock", Annotated[list[int], Field(min_length=2)], "minItems", False),
        ("openai", set[int], "uniqueItems", False),
        ("openai", date, "format", True),
        ("openai", bytes, "format", False),
    ],
)
def test_strict_keeps_a_constraint_or_says_it_in_words(provider, annotation, keyword, kept):
    node = parameters(taking(annotation), strict=True, provider=provider)["properties"]["value"]
    assert (keyword in node, keyword in node.get("description", "")) == (kept, not kept)


def nested(depth):
    return {"type": "object", "properties": {"x": nested(depth - 1)}} if depth else {"type": "integer"}


@pytest.mark.parametrize(
    ("provider", "tool", "message"),
    [
        ("openai", taking(Any), "'value' takes a value of any type"),
        ("openai", taking(list[dict]), r"'value\[\]' is a mapping"),
        ("openai", BaseAction.from_schema("take", "", nested(11), dict), "passes 10 levels"),
        ("anthropic", taking(Folder), "'Folder' is recursive"),
        ("gemini", taking(int), "no strict mode"),
    ],
)
def test_strict_refuses_what_it_cannot_express(provider, tool, message):
    with pytest.raises(DefinitionError, match=f"Action 'take': .*{message}"):
        tool.as_openai_tool(strict=True, provider=provider)


def test_openai_strict_keeps_recursion():
    schema = parameters(taking(Folder), strict=True, provider="openai")
    assert schema["$defs"]["Folder"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Folder"}


def test_anthropic_takes_twenty_strict_tools():
    actions = [book.with_options(name=f"book_{n}") for n in range(21)]
    assert len(Toolkit(actions[:20]).as_openai_tools(strict=True, provider="anthropic")) == 20
    with pytest.raises(DefinitionError, match="at most 20"):
        Toolkit(actions).as_openai_tools(strict=True, provider="anthropic")


@pytest.mark.parametrize("provider", ["gemini", "llama", "qwen", "amazon"])
def test_definitions_are_inlined(provider):
    schema = parameters(book, provider=provider)
    assert "$defs" not in schema
    assert list(schema["properties"]["place"]["properties"]) == ["city", "floor"]


@pytest.mark.parametrize(
    ("provider", "annotation", "expected"),
    [
        ("gemini", int | None, {"type": "integer", "nullable": True}),
        ("gemini", Literal["a"], {"type": "string", "enum": ["a"]}),
        (
            "gemini",
            tuple[int, int],
            {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2},
        ),
        ("gemini_json_schema", Literal["a"], {"type": "string", "enum": ["a"]}),
        ("gemini_json_schema", date, {"type": "string", "description": "(format: date)"}),
    ],
)
def test_gemini_dialects(provider, annotation, expected):
    assert parameters(taking(annotation), provider=provider)["properties"]["value"] == expected


def test_mistral_tuple_is_draft_7_and_its_order_is_checked_locally():
    take = taking(tuple[int, str])
    validator = Draft7Validator(parameters(take, provider="mistral"))
    assert validator.is_valid({"value": [1, "a"]}) and not validator.is_valid({"value": [1, []]})
    assert not take.invoke({"value": ["a", 1]}).ok


@pytest.mark.parametrize(
    ("options", "message"), [({"provider": "x"}, "Choose from"), ({"x": 1}, "not an option")]
)
def test_faulty_option(options, message):
    with pytest.raises(DefinitionError, match=message):
        book.as_tool("openai", **options)
