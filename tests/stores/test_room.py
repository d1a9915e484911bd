"""What takes room in a store, and what handles may expand to."""

import time
from typing import Any

import pytest

from portact import ActionOutput, action
from portact.stores import StoreUnavailable, dereference
from portact.stores.references import HANDLE, InlineRef

MEGABYTE = 2**20


def handle_of(value, store=None):
    return HANDLE.search(action(lambda: value, name="give", by_reference=True, store=store).invoke().text)[0]


@action
def take(parts: Any) -> int:
    return len(parts)


@pytest.mark.parametrize("options", [{"read_only": True, "cache_ttl": 60}, {"idempotency_key": lambda: "k"}])
@pytest.mark.parametrize(
    "value",
    ["x" * 60_000, b"\x00binary", list(range(20_000)), ActionOutput("a", {"k": 1}, artifact=True)],
    ids=type,
)
def test_stored_result_has_one_handle(new_store, options, value):
    store = new_store(max_entries=3)
    bystander = handle_of("kept", store)
    fetch = action(lambda: value, name="fetch", store=store, **options)
    (handle,) = {HANDLE.search(fetch.invoke().text)[0] for _ in range(6)}
    assert dereference(handle) == getattr(value, "output_value", value) and dereference(bystander) == "kept"


def test_cache_hit_sends_redis_no_copy_and_renews_the_handle(link, linked_store, redis_server):
    fetch = action(lambda: "x" * 60_000, name="fetch", store=linked_store, read_only=True, cache_ttl=60)
    key, requests = linked_store._key(HANDLE.search(fetch.invoke().text)[0]), []
    redis_server.client.expire(key, 30)
    link.fault = requests.append
    assert key.endswith(HANDLE.search(fetch.invoke().text)[0])
    assert sum(map(len, requests)) < 5000 and redis_server.client.ttl(key) > 3000


def test_cache_hit_brings_back_a_handle_that_has_gone(store):
    fetch = action(lambda: b"data", name="fetch", store=store, read_only=True, cache_ttl=60)
    store.delete(HANDLE.search(fetch.invoke().text)[0])
    assert dereference(HANDLE.search(fetch.invoke().text)[0]) == b"data"


def test_policy_that_changes_a_cached_result_gives_it_another_handle(store):
    async def redact(call, proceed):
        output = await proceed()
        if call.context.deps == "guest":
            output.output_value = b"redacted"
        return output

    options = {"read_only": True, "cache_ttl": 60, "cache_scope": lambda deps: "all", "policies": [redact]}
    fetch = action(lambda: b"secret", name="fetch", store=store, **options)
    handles = [HANDLE.search(fetch.invoke(deps=who).text)[0] for who in ("staff", "guest", "staff")]
    assert [dereference(handle) for handle in handles] == [b"secret", b"redacted", b"secret"]


@pytest.mark.parametrize("bound", [{"max_entries": 30}, {"max_size": 3300}])
@pytest.mark.parametrize("fate", ["expired", "deleted"])
def test_only_live_entries_count(new_store, bound, fate):
    store = new_store(**bound)
    store.set("oldest", "x" * 100, 60, size=100)
    for turn in range(2):
        for n in range(20):
            store.set(f"{turn}:{n}", "x" * 100, 0.02 if fate == "expired" else 60, size=100)
            if fate == "deleted":
                store.delete(f"{turn}:{n}")
        time.sleep(0.03)
    assert store.get("oldest")


def used(server):
    return server.client.info("memory")["used_memory"]


def test_cache_stays_within_maxmemory_and_leaves_room_for_keys(serve_redis):
    with serve_redis("--maxmemory", "6mb", "--appendonly", "no") as server:
        store = server.store()
        for n in range(200):
            store.set(f"k{n}", "x" * 50_000, 60, size=1)
        assert used(server) < 6 * MEGABYTE and store.get("k199") and not store.get("k0")
        with pytest.raises(StoreUnavailable, match="no room"):
            store.set("huge", "x" * 5 * MEGABYTE, 60, size=1)
        assert store.get("k199")
        assert all(store.add(f"key{n}", "x" * 50_000, 60) for n in range(50))


def test_maxmemory_holds_where_the_server_will_not_tell_it(serve_redis):
    with serve_redis("--maxmemory", "4mb", "--appendonly", "no") as server:
        server.client.execute_command("ACL SETUSER limited on >word ~* +@all -info")
        store = type(server.store())(server.url.replace("//", "//limited:word@"))
        for n in range(200):
            store.set(f"k{n}", "x" * 50_000, 60, size=1)
        assert used(server) < 4.5 * MEGABYTE and store.get("k199") and store.add("key", 1, 60)


def test_full_server_renews_and_releases_leases_but_gives_no_new_one(own_redis):
    store = own_redis.store()
    assert store.lease("k", "a", 5, 60) == 0
    own_redis.client.config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="maxmemory"):
        store.lease("k", "b", 5, 60)
    assert store.lease("k", "a", 5, 60) == 0
    store.release("k", "a")
    assert not own_redis.client.keys()


def test_repeated_handle_counts_each_time_and_is_read_once(own_store):
    handle = handle_of("x" * 1_000_000, own_store)
    assert take.invoke({"parts": [handle] * 10}).output_value == 10 and own_store.asked["get"] == 1
    assert "larger than the limit" in take.invoke({"parts": [handle] * 50_000}).text


@pytest.mark.parametrize("value", ["x" * 4_000_000, b"x" * 4_000_000, ["x" * 1000] * 4000], ids=type)
def test_all_but_the_largest_value_count_against_the_limit(value):
    handles = [handle_of(value) for _ in range(4)]
    assert take.invoke({"parts": handles[:3]}).ok
    assert "larger than the limit" in take.invoke({"parts": handles}).text
    assert "larger than the limit" in take.invoke({"parts": [*handles[:3], "y" * 3_000_000]}).text


def test_value_that_a_plan_repeats_counts_too():
    first, second = "x" * 11_000_000, "y" * 11_000_000
    assert take.invoke({"parts": [InlineRef(first), InlineRef(second)]}).ok
    assert "larger than the limit" in take.invoke({"parts": [InlineRef(first), InlineRef(first)]}).text


def test_nesting_counts_what_a_handle_stands_for():
    def nested(value, depth):
        for _ in range(depth):
            value = [value]
        return value

    handle = handle_of(nested(1, 40))
    for depth in 23, 24:
        direct = take.invoke({"parts": nested(1, 40 + depth)})
        assert take.invoke({"parts": nested(handle, depth)}).ok == direct.ok == (depth == 23)
