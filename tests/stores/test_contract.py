"""What every store does, in memory, on SQLite and on Redis."""

import copy
import math
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from portact import DefinitionError

VALUES = [
    "où \ud800",
    0,
    False,
    -(2**80),
    math.inf,
    b"\xff\x00",
    [],
    [{"on": date(2031, 5, 6), "amount": Decimal("1.10"), "tags": ("a", {1, 2})}],
    {"$": ["bytes", "AA=="]},
    {1: "one", (2, 3): None, "1": frozenset({UUID(int=7)})},
    [datetime(2031, 5, 6, 7, tzinfo=UTC), datetime(2031, 5, 6, 7, 8).time(), timedelta(-1, 2, 3)],
]


def eventually(condition):
    give_up = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


@pytest.mark.parametrize("size", [None, 1])
def test_values_come_back_as_they_were(store, size):
    for index, value in enumerate(VALUES):
        store.set(f"k{index}", value, 60, size=size)
    assert repr([store.get(f"k{index}") for index in range(len(VALUES))]) == repr(VALUES)


def test_missing_or_deleted_key_holds_nothing(store):
    store.delete("k")
    assert store.get("k") is None
    store.set("k", 1, 60)
    store.set("k", 2, math.inf)
    assert store.get("k") == 2
    store.delete("k")
    assert store.get("k") is None


def test_everything_expires(store):
    store.set("set", 1, 0.02)
    store.set("sized", 1, 0.02, size=1)
    store.add("added", 1, 0.02)
    store.lease("leased", "a", 1, 0.02)
    eventually(lambda: store.lease("leased", "b", 1, 60) == 0)
    eventually(lambda: [store.get(key) for key in ("set", "sized", "added")] == [None] * 3)
    assert store.add("added", 2, 60)


def test_one_racing_add_wins(store):
    with ThreadPoolExecutor(16) as pool:
        won = list(pool.map(lambda n: store.add("k", n, 60), range(200)))
    assert won.count(True) == 1 and store.get("k") == won.index(True)


def test_racing_leases_keep_the_limit(store):
    with ThreadPoolExecutor(16) as pool:
        delays = list(pool.map(lambda n: store.lease("k", str(n), 5, 60), range(200)))
    assert delays.count(0) == 5 and all(30 < delay <= 60.001 for delay in delays if delay)


def test_lease_is_renewed_and_released_only_by_its_holder(store):
    assert store.lease("k", "a", 1, 5) == store.lease("k", "a", 1, 600) == 0
    store.release("k", "b")
    assert store.lease("k", "b", 1, 5) > 500
    store.release("k", "a")
    assert store.lease("k", "b", 1, 5) == 0
    store.delete("k")
    assert store.lease("k", "c", 1, 5) == 0


@pytest.mark.parametrize("bound", [{"max_entries": 3}, {"max_size": 350}])
def test_oldest_results_make_room_but_keys_and_leases_stay(new_store, bound):
    store = new_store(**bound)
    store.add("key", "x" * 1000, 60)
    store.lease("place", "a", 1, 60)
    for n in [*range(10), 9, 9, 9]:
        store.set(f"k{n}", "x" * 100, 60, size=100)
    assert [n for n in range(10) if store.get(f"k{n}")] == [7, 8, 9]
    assert store.get("key") and store.lease("place", "b", 1, 60)


def test_stores_are_apart_but_a_copy_is_not(new_store):
    store = new_store()
    store.set("k", 1, 60)
    assert (new_store().get("k"), copy.deepcopy(store).get("k")) == (None, 1)


def test_bounds_are_checked(new_store):
    with pytest.raises(DefinitionError, match="max_entries"):
        new_store(max_entries=0)
