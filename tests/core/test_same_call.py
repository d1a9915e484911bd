"""The same call is decided by value, alike for the ledger, keys, the cache and loops."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from itertools import count
from pathlib import Path
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from portact import LLM, BaseAction, ReActAgent, Route, RouterAgent, SafeReactAgent, action
from portact.stores import MemoryStore
from portact.stores.keys import NotData, call_key, value_key, version_1_key
from portact.testing import ScriptedModel, call, say

NOON = datetime(2031, 5, 6, 12, tzinfo=UTC)


class Masked(str):
    def __repr__(self):
        return "***"


class Colour(Enum):
    RED, BLUE = 1, 2

    def __repr__(self):
        return "a colour"


@pytest.mark.parametrize(
    "values",
    [
        [7, 7.0, Decimal("7.00"), Decimal("0.7e1")],
        [10.5, Decimal("10.50")],
        [0, -0.0, Decimal("0E-9")],
        [10**22, 1e22],
        [{"a": 1, "b": [2]}, {"b": (2.0,), "a": 1}],
        [NOON, NOON.astimezone(timezone(timedelta(hours=2)))],
        ["ann", Masked("ann")],
        [b"a", bytearray(b"a")],
    ],
)
def test_equal_values_have_one_key(values):
    assert len(set(map(value_key, values))) == 1


def test_other_values_have_other_keys():
    values = [1, True, "1", [1], {1}, None, "None", 100, 10, Masked("ann"), Masked("bob"), *Colour, Path("1")]
    values += [
        Decimal("1." + "0" * 40 + "1"),
        NOON,
        NOON.replace(tzinfo=None),
        SecretStr("a"),
        SecretStr("b"),
    ]
    assert len(set(map(value_key, values))) == len(values)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@given(json_values)
def test_plain_data_keeps_the_key_of_store_format_1(value):
    assert value_key(value) == version_1_key(value)


def test_an_object_that_is_no_data_equals_only_itself():
    one, other = object(), object()
    assert call_key("f", [one]) == call_key("f", [one]) != call_key("f", [other])
    with pytest.raises(NotData):
        value_key({"db": one})


def test_an_entry_under_the_older_spelling_of_its_key_is_found():
    store = MemoryStore()
    entry = {"action_name": "refund", "output_value": "first", "grade": 1, "note": None, "artifact": False}
    store.set(f"once:refund:{version_1_key((Decimal('10.50'),))}", entry, 60)

    @action(idempotency_key="amount", store=store)
    def refund(amount: Decimal) -> str:
        return "second"

    assert refund.invoke({"amount": "10.50"}).text == "first"


class Line(BaseModel):
    item: str
    id: UUID = Field(default_factory=uuid4)


@dataclass
class Address:
    city: str
    seen: float = field(default_factory=count().__next__)


def order(
    amount: Decimal,
    request: Annotated[str, Field(default_factory=lambda: uuid4().hex)],
    tags: Annotated[list[str], Field(default_factory=list)],
    page: int = 1,
    lines: list[Line] = (),
    to: Address | None = None,
    at: datetime = NOON,
    email: Annotated[str, AfterValidator(str.lower)] = "",
) -> int:
    return next(runs)


SCHEMA = {
    "type": "object",
    "properties": {
        "amount": {"type": "number"},
        "at": {"type": "string", "format": "date-time"},
        "options": {"type": "object", "properties": {"page": {"type": "integer", "default": 1}}},
    },
}
runs = count()
NESTED = {"amount": 1, "lines": [{"item": "tea"}], "to": {"city": "Oslo"}}


def typed(**options):
    return action(order, **options)


def declared(**options):
    return BaseAction.from_schema("order", "Order.", SCHEMA, lambda **_: next(runs), **options)


SAME = [
    (typed, {"amount": "10.5"}, '{"page": "1", "amount": "10.50"}'),
    (typed, {"amount": 1}, {"amount": 1.0, "page": None, "tags": [], "at": "2031-05-06T14:00:00+02:00"}),
    (typed, NESTED, {**NESTED, "amount": "1.0"}),
    (typed, {"amount": 1, "email": "A@x.org"}, {"amount": 1, "email": "a@x.org"}),
    (declared, {"amount": 7, "options": {}}, {"options": {"page": 1}, "amount": 7.0}),
    (declared, {"at": "2031-05-06T12:00:00Z"}, {"at": "2031-05-06T13:00:00+01:00"}),
]
OTHER = [
    (typed, {"amount": 1}, {"amount": 1, "page": 2}),
    (typed, {"amount": 1, "request": "a"}, {"amount": 1, "request": "b"}),
    (typed, NESTED, {**NESTED, "lines": [{"item": "jam"}]}),
    (typed, NESTED, {**NESTED, "to": {"city": "Oslo", "seen": -1}}),
    (declared, {"options": {}}, {"options": {"page": 2}}),
]
PAIRS = [(*case, True) for case in SAME] + [(*case, False) for case in OTHER]


def after_a_stop(tool, first, second, wrap=lambda agent, fallback: SafeReactAgent(agent, fallback=fallback)):
    def agent(query):
        tool.invoke(first)
        raise RuntimeError

    result = wrap(agent, lambda query: tool.invoke(second).text).run("Order.")
    assert [each.status for each in result.tool_calls] == ["ok", "ok"]
    return [each.value for each in result.tool_calls]


@pytest.mark.parametrize(("make", "first", "second", "is_same"), PAIRS)
def test_the_ledger_and_the_cache_agree(make, first, second, is_same):
    recorded, repeated = after_a_stop(make(), first, second)
    cached = make(read_only=True, cache_ttl=60)
    assert (recorded == repeated, cached.invoke(first) == cached.invoke(second)) == (is_same, is_same)


def test_a_validator_that_adds_a_fresh_value_makes_no_new_call():
    @action
    def post(text: Annotated[str, AfterValidator(lambda text: f"{text} {uuid4()}")]) -> str:
        return text

    assert len(set(after_a_stop(post, {"text": "Hi"}, {"text": "Hi"}))) == 1


def test_a_default_that_names_the_caller_is_not_shared_by_the_cache():
    @action(read_only=True, cache_ttl=60)
    def whoami(user: Annotated[str, Field(default_factory=lambda: users[-1])]) -> str:
        return user

    users = ["ann"]
    assert whoami.invoke().text == "ann"
    users.append("bob")
    assert whoami.invoke().text == "bob"


def test_a_routers_default_does_not_repeat_its_routes_effect():
    def router(route, default):
        return RouterAgent([Route(route, match=".")], default=default)

    assert len(set(after_a_stop(typed(), {"amount": 1}, {"amount": 1}, router))) == 1


def test_an_idempotency_key_is_compared_by_value():
    for make in (typed, declared):
        tool = make(idempotency_key="amount", store=MemoryStore())
        assert tool.invoke('{"amount": 7}') == tool.invoke('{"amount": 7.0}') != tool.invoke({"amount": 8})


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("Done.")]) as model:
        yield model


def stop_reason(model, tools, script):
    model.play(script)
    return ReActAgent(LLM("scripted", api_base=model.base_url), tools, max_steps=20).run("Go.").stop_reason


def test_a_loop_is_seen_however_its_calls_are_spelt(model):
    @action(read_only=True)
    def find(amount: Decimal, page: int = 1) -> str:
        found.append(amount)
        return "nothing"

    found = []
    assert stop_reason(model, [find], [call("find", amount="1." + "0" * n) for n in range(1, 19)]) == "loop"
    assert len(found) == 3


def test_waiting_between_polls_is_a_loop_only_without_progress(model):
    @action(read_only=True)
    def wait() -> str:
        return "waited"

    script = [call("poll"), call("wait")] * 6 + [say("Built.")]
    progress = count()
    assert stop_reason(model, [wait, action(lambda: next(progress), name="poll")], script) is None
    assert stop_reason(model, [wait, action(lambda: 0, name="poll")], script) == "loop"
