"""Fifteen shapes of signature. Each function says which Python values it got."""

from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from portact.testing import call, calls, harnesses, say

TARGETS = [harnesses(framework)[0] for framework in ("smolagents", "langchain", "pydantic_ai")]


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Shelf(BaseModel):
    row: int


class Crate(BaseModel):
    label: str
    shelf: Shelf


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


@dataclass
class Case:
    function: Any
    valid: dict
    received: tuple
    invalid: dict
    faulty: str

    @property
    def name(self):
        return self.function.__name__


CASES = []


def case(valid, received, invalid, faulty=None):
    def register(function):
        names = [name for name in function.__annotations__ if name != "return"]
        # smolagents refuses a function that does not describe each parameter.
        function.__doc__ = "Report the arguments.\n\nArgs:\n" + "".join(f"    {n}: The {n}.\n" for n in names)
        CASES.append(Case(function, valid, received, invalid, faulty or next(iter(invalid))))
        return function

    return register


def got(*values):
    return f"got {values!r}"


@case(
    {"a": "x", "b": 1, "c": 1.5, "d": True}, ("x", 1, 1.5, True), {"b": "many", "a": "x", "c": 1, "d": True}
)
def scalars(a: str, b: int, c: float, d: bool) -> str:
    return got(a, b, c, d)


@case({"unit": "kg"}, ("kg",), {"unit": "stone"})
def literal(unit: Literal["kg", "lb"]) -> str:
    return got(unit)


@case({"stock": {"nails": 3}}, ({"nails": 3},), {"stock": {"nails": "many"}})
def mapping(stock: dict[str, int]) -> str:
    return got(stock)


@case({}, (), {"extra": 1})
def no_arguments() -> str:
    return got()


@case({"count": 3}, (3,), {"count": 0})
def constrained(count: Annotated[int, Field(ge=1, description="How many crates.")]) -> str:
    return got(count)


@case({}, (7,), {"limit": "many"})
def default(limit: int = 7) -> str:
    return got(limit)


@case({"limit": None}, (None,), {"limit": "many"})
def optional(limit: int | None = 7) -> str:
    return got(limit)


@case({"key": "a7"}, ("a7",), {"key": [1]})
def union(key: int | str) -> str:
    return got(key)


@case({"size": "large"}, (Size.LARGE,), {"size": "huge"})
def enumeration(size: Size) -> str:
    return got(size)


@case(
    {"crate": {"label": "a", "shelf": {"row": 2}}, "count": 1},
    (Crate(label="a", shelf=Shelf(row=2)), 1),
    {"crate": {"label": "a", "shelf": {"row": "top"}}, "count": 1},
    "crate.shelf.row",
)
def nested(crate: Crate, count: int) -> str:
    return got(crate, count)


@case({"shelves": [{"row": 1}]}, ([Shelf(row=1)],), {"shelves": [{}]}, "row")
def models(shelves: list[Shelf]) -> str:
    return got(shelves)


@case(
    {"part": {"name": "a", "parts": [{"name": "b", "parts": [{"name": "c"}]}]}, "count": 1},
    (Part(name="a", parts=[Part(name="b", parts=[Part(name="c")])]), 1),
    {"part": {"name": "a", "parts": [{"name": "b", "parts": [{}]}]}, "count": 1},
    "name",
)
def recursive(part: Part, count: int) -> str:
    return got(part, count)


@case({"day": "2024-02-29"}, (date(2024, 2, 29),), {"day": "2023-02-29"})
def dated(day: date) -> str:
    return got(day)


@case({}, ([],), {"tags": [[]]})
def factory(tags: list[str] = Field(default_factory=list)) -> str:  # noqa: B008
    return got(tags)


@case({"count": 2}, (2,), {"count": "many"})
async def awaited(count: int) -> str:
    return got(count)


def check_in_agent(target, model, actions, cases, lenient=None):
    """One real run, in which the model makes a valid and an invalid call of each tool."""
    invalid = [call(c.name, c.invalid) for c in cases if c.name != lenient]
    asked = [call(c.name, c.valid) for c in cases] + invalid
    model.play([calls(*asked), say("done")])
    assert target.ask(target.agent(actions, model.endpoint), "Go.") == "done"
    first, last = model.requests
    read = "\n".join(last.results)
    assert (read.count("got ("), read.count("Error:")) == (len(cases), len(invalid))
    for each in cases:
        assert got(*each.received) in read
        assert set(each.valid) <= set(first.tools[each.name]["parameters"]["properties"])
    shown = {name: tool["parameters"] for name, tool in first.tools.items()}
    count = shown["constrained"]["properties"]["count"]
    assert (count["minimum"], count["description"]) == (1, "How many crates.")
    assert "['small', 'large']" in str(shown["enumeration"])
    assert "row" in str(shown["nested"]) and "row" in str(shown["models"])
    assert not any(shown[name].get("required") for name in ("default", "optional", "factory"))
