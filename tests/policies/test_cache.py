import asyncio
import copy
import sqlite3
import threading
import time
from dataclasses import InitVar, dataclass
from datetime import date

import pytest
from pydantic import BaseModel, Field, SecretStr

from portact import ActionError, ActionOutput, BaseAction, action
from portact.calls import path as call
from portact.calls.origin import Origin
from portact.stores import MemoryStore


class Lookup(BaseAction):
    read_only = True
    cache_ttl = 60

    def __init__(self, **options):
        self.runs = []
        vars(self).update(options)

    def execute(self, key: str = "a", where: dict[str, int] | None = None) -> list[int]:
        self.runs.append(key)
        if key == "missing":
            raise ActionError("no such key")
        time.sleep(0.05 if key == "slow" else 0)
        return [len(self.runs)]


def asked_by(deps, lookup):
    return call.invoke(lookup, {}, Origin(deps)).output_value


def test_equal_calls_share_a_result_that_no_caller_can_change(invoke, store):
    lookup = Lookup(store=store)
    for _ in range(2):
        invoke(lookup, where={"x": 1, "y": 2}).output_value.append("mine")
    assert invoke(lookup, key="a", where={"y": "2", "x": 1}).output_value == [1]
    assert invoke(lookup, where={"x": 2}).output_value == [2]


def test_failure_is_not_kept(store):
    lookup = Lookup(store=store)
    assert not any(lookup.invoke({"key": "missing"}).ok for _ in range(2))
    assert len(lookup.runs) == 2


def test_result_expires(store, eventually):
    lookup = Lookup(store=store, cache_ttl=0.02)
    eventually(lambda: lookup.invoke().output_value == [2])


def test_concurrent_equal_calls_run_once(race, store):
    lookup = Lookup(store=store)
    assert {output.text for output in race(lookup, [{"key": "slow"}] * 50)} == {"[1]"}
    assert lookup.runs == ["slow"]


def test_calls_that_wait_for_a_failure_share_it(store):
    runs = []

    @action(read_only=True, cache_ttl=60, store=store)
    async def fetch() -> None:
        runs.append(1)
        await asyncio.sleep(0)
        raise ActionError("the site is down")

    async def together():
        return await asyncio.gather(*(fetch.ainvoke() for _ in range(20)))

    assert {output.text for output in asyncio.run(together())} == {"Error: the site is down"}
    assert len(runs) == 1
    assert not fetch.invoke().ok and len(runs) == 2


def test_a_shallow_copy_is_another_instance():
    first = Lookup()
    assert first.invoke().ok
    second = copy.copy(first)
    second.runs = []
    assert second.invoke().ok and second.runs == ["a"]


def test_cache_is_bounded():
    lookup = Lookup(store=MemoryStore(max_entries=2))
    for key in "abacab":
        lookup.invoke({"key": key})
    assert lookup.runs == list("abcb")


@pytest.mark.parametrize(("scope", "is_shared"), [(None, False), ("catalogue", True)])
def test_instances_share_only_under_a_label(store, scope, is_shared):
    first, second = (Lookup(store=store, cache_scope=scope) for _ in range(2))
    assert first.invoke().ok and second.invoke().ok
    assert bool(second.runs) is not is_shared


@dataclass
class User:
    name: str
    extra: object = None


@dataclass
class Hidden:
    name: InitVar[str]

    def __post_init__(self, name):
        self.who = name


class Login(BaseModel):
    token: SecretStr


class Session(dict):
    def __init__(self, user):
        self.user = user


class Opaque:
    def __repr__(self):
        return "the same for all"


def looped(name):
    user = User(name)
    user.extra = [user]
    return user


@pytest.mark.parametrize(
    "make", [str, User, Hidden, Session, looped, lambda name: {"u": name}, lambda name: Login(token=name)]
)
def test_deps_that_are_data_are_compared_by_value(make):
    lookup = Lookup(store=MemoryStore(), cache_scope="a label does not mix callers")
    assert [asked_by(make(name), lookup) for name in ("ann", "bob", "ann")] == [[1], [2], [1]]


@pytest.mark.parametrize("make", [Opaque, object, threading.Lock, lambda: sqlite3.connect(":memory:")])
def test_deps_that_cannot_be_compared_are_not_cached_and_warn_once(make, caplog):
    lookup, kept = Lookup(), make()
    assert [asked_by(deps, lookup) for deps in (kept, kept, make())] == [[1], [2], [3]]
    [warning] = caplog.messages
    assert "cannot be compared by value" in warning and "scope=" in warning


def test_scope_function_says_which_callers_share(store):
    lookup = Lookup(store=store, cache_scope=lambda deps: deps.extra)
    callers = User("ann", "north"), User("bob", "north"), User("cy", "south")
    assert [asked_by(deps, lookup) for deps in callers] == [[1], [1], [2]]


class Quote(BaseModel):
    on: date = Field(alias="asOf")


def test_model_comes_back_as_a_model(store):
    runs = []

    @action(read_only=True, cache_ttl=60, store=store)
    def quotes() -> list[Quote]:
        runs.append(1)
        return [Quote(asOf=date(2031, 5, 6))]

    assert quotes.invoke() == quotes.invoke() and len(runs) == 1


def test_grade_and_note_are_kept(store):
    @action(read_only=True, cache_ttl=60, store=store)
    def clock() -> ActionOutput:
        return ActionOutput("clock", time.monotonic_ns(), grade=2, note="Roughly.")

    assert clock.invoke() == clock.invoke()


def test_result_that_cannot_be_kept_is_still_given(store, caplog):
    @action(read_only=True, cache_ttl=60, store=store)
    def lock() -> object:
        return threading.Lock()

    assert lock.invoke().output_value.acquire() and lock.invoke().output_value.acquire(blocking=False)
    assert "The cache of 'lock' is skipped" in caplog.text


def test_cached_result_costs_no_permit():
    lookup = Lookup(rate_limit="1/hour")
    assert all(lookup.invoke().ok for _ in range(3))
