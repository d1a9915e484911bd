"""The function receives what its annotations say, and never anything else."""

import dataclasses
import enum
import json
import math
from collections.abc import Generator, Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import pytest
from jsonschema import Draft202012Validator
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation

from portact import action


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


class Folder(BaseModel):
    children: list["Folder"] = []


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    on: date


@dataclasses.dataclass
class Point:
    x: int


class Pair(NamedTuple):
    left: int
    right: str


class Thread(TypedDict):
    on: date
    replies: NotRequired[list["Thread"]]


DAY = date(2031, 5, 6)


def taking(annotation, *default):
    def take(value):
        return value

    take.__annotations__, take.__defaults__ = {"value": annotation}, default
    return action(take)


@pytest.mark.parametrize(
    ("annotation", "sent", "received", "bad"),
    [
        (int, 5, 5, True),
        (int, 5.0, 5, 5.5),
        (float, 2, 2.0, math.nan),
        (float, 0.5, 0.5, "inf"),
        (bool, False, False, 0),
        (str, "5", "5", 5),
        (bytes, "ab", b"ab", 1),
        (Decimal, "1.10", Decimal("1.10"), "one"),
        (date, "2031-05-06", DAY, 0),
        (datetime, "2031-05-06T07:00:00", datetime(2031, 5, 6, 7), "soon"),
        (timedelta, "PT1H", timedelta(hours=1), "long"),
        (UUID, str(UUID(int=1)), UUID(int=1), "1"),
        (Path, "a/b", Path("a/b"), []),
        (Colour, "red", Colour.RED, "RED"),
        (Level, 1, Level.LOW, True),
        (Literal[Colour.RED], "red", Colour.RED, "blue"),
        (Literal["up", 1], 1, 1, "down"),
        (int | str, "5", "5", []),
        (list[int] | None, None, None, [None]),
        (set[int], [1], {1}, ["a"]),
        (tuple[int, date], [1, "2031-05-06"], (1, DAY), [1]),
        (Iterable[int], [1], [1], [1, "a"]),
        (Iterable[date] | None, ["2031-05-06"], [DAY], ["a"]),
        (dict[int, date], {"1": "2031-05-06"}, {1: DAY}, {"a": "2031-05-06"}),
        (Point, {"x": 1}, Point(1), {"x": 1, "y": 2}),
        (Pair, [1, "a"], Pair(1, "a"), ["a", "a"]),
        (Thread, {"on": "2031-05-06"}, {"on": DAY}, {}),
        (
            list[Thread],
            [{"on": "2031-05-06", "replies": []}],
            [{"on": DAY, "replies": []}],
            [{"replies": [1]}],
        ),
        (Folder, {"children": [{"children": [{}]}]}, Folder(children=[Folder(children=[Folder()])]), []),
        (Strict, {"on": "2031-05-06"}, Strict(on=DAY), {"on": 0}),
        (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog"}, Dog(kind="dog"), {"kind": 1}),
        (Annotated[int, Field(ge=1, le=5)], 5, 5, 6),
        (Annotated[str, Field(pattern="^a")], "ab", "ab", "ba"),
        (Annotated[int, AfterValidator(lambda n: n + 1)], 1, 2, "a"),
        (Annotated[str, BeforeValidator(lambda text: text.strip())], " a", "a", 5),
        (SkipValidation[int], 1, 1, True),
    ],
)
def test_parameter_type(annotation, sent, received, bad):
    take = taking(annotation)
    Draft202012Validator(take.as_openai_tool()["function"]["parameters"]).validate({"value": sent})
    for payload in ({"value": sent}, json.dumps({"value": sent})):
        value = take.invoke(payload).output_value
        assert (value, type(value)) == (received, type(received))
    assert take.invoke({"value": bad}).text.startswith(
        "Error: Invalid arguments. Fix these and call again:\n- value"
    )


@pytest.mark.parametrize("value", [math.inf, "5", None, {"a": "[1]"}, object()], ids=type)
def test_any_takes_anything_as_it_is(value):
    assert taking(Any).invoke({"value": value}).output_value == value


def test_generator_is_checked_before_the_call():
    take = taking(Generator[int, None, None])
    assert next(take.invoke({"value": ["1"]}).output_value) == 1
    assert not take.invoke({"value": [1, "a"]}).ok


@pytest.mark.parametrize("default", [math.inf, object()], ids=type)
def test_default_that_is_no_json_is_used_but_not_shown(default):
    take = taking(Any, default)
    assert take.parameters["properties"] == {"value": {}}
    assert take.invoke().output_value == default


@pytest.mark.parametrize("default", [[], Field(default_factory=list)])
def test_mutable_default_is_fresh_for_each_call(default):
    take = taking(list[int], default)
    take.invoke().output_value.append(1)
    assert take.invoke().output_value == []


def test_alias_is_what_the_model_sees_and_sends():
    take = taking(Annotated[int, Field(alias="user-id")])
    assert take.parameters["required"] == ["user-id"]
    assert take.invoke({"user-id": 7}).text == "7"
    assert "user-id: required" in take.invoke({"value": 7}).text


def test_postponed_annotation_may_name_a_local_type():
    class Box(BaseModel):
        w: int

    @action
    def width(box: "Box"):
        return box.w

    assert width.invoke({"box": {"w": 2}}).text == "2"


def test_one_error_names_every_faulty_field():
    @action
    def adopt(pets: list[Cat], n: Annotated[int, Field(gt=0)], ids: int | list[int], colour: Colour):
        raise AssertionError("ran on bad arguments")

    sent = {"pets": [{"kind": "cat", "lives": "lots"}], "n": 0, "ids": ["a"], "color": "red"}
    assert adopt.invoke(sent).text.split("\n")[1:] == [
        '- pets[0].lives: expected integer, got "lots"',
        "- n: should be greater than 0, got 0",
        '- ids[0]: expected integer, got "a"',
        '- colour: required, but missing; expected one of "red"',
        "- color: unknown key; the known ones are pets, n, ids, colour",
    ]


def test_faulty_key_is_not_blamed_on_its_value():
    assert (
        "value.x: the key should be a valid integer"
        in taking(dict[int, str]).invoke({"value": {"x": "a"}}).text
    )


def test_error_stays_short_however_much_is_wrong():
    text = taking(list[int]).invoke({"value": ["x" * 1000] * 1000}).text
    assert len(text) < 15_000
    assert text.endswith("- and more")
