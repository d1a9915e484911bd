"""What only Redis has: a format, outages and restarts."""

import asyncio
import pickle
import signal
import subprocess
import sys
import time

import pytest

from portact import CircuitBreaker, DefinitionError, MissingExtra, SafeReactAgent, action
from portact.stores import RedisStore, StoreUnavailable, dereference
from portact.stores.references import HANDLE


def counting(store, before=lambda: None, **options):
    runs = []

    @action(store=store, **options)
    def work(order: str = "a") -> int:
        before()
        runs.append(order)
        return len(runs)

    return work, runs


def test_every_entry_is_versioned_and_expires(redis_server):
    store, client = redis_server.store(prefix="listed"), redis_server.client
    counting(store, read_only=True, cache_ttl=60, rate_limit="5/minute", by_reference=True)[0].invoke().text  # noqa: B018
    counting(store, idempotency_key="order")[0].invoke()
    SafeReactAgent(lambda _: 1 / 0, breaker=CircuitBreaker(1, store=store, name="b")).run("?")
    keys = client.keys("listed:*")
    assert len(keys) >= 8 and all(0 < client.ttl(key) <= 2 * 86_400 for key in keys)
    assert all(client.get(key).startswith(b"[1,") for key in keys if client.type(key) == b"string")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_pickled_or_unpickled(redis_server, tmp_path):
    store, trap = redis_server.store(prefix="trap"), Trap(tmp_path / "sprung")
    with pytest.raises(TypeError, match="Trap is no plain data"):
        store.set("k", [trap], 60)
    for text in pickle.dumps(trap), '[1,{"$":["eval","1"]}]', '[1,{"$":["Decimal","x"]}]', "7", "[" * 10**5:
        redis_server.client.set("trap:k", text, ex=60)
        with pytest.raises(StoreUnavailable, match="not in format 1"):
            store.get("k")
    assert not trap.path.exists()


def test_entry_of_a_later_version_stops_a_keyed_call_but_not_a_cached_one(redis_server):
    store = redis_server.store(prefix="later")
    keyed, cached = counting(store, idempotency_key="order"), counting(store, read_only=True, cache_ttl=60)
    assert keyed[0].invoke().ok and cached[0].invoke().ok
    for key in redis_server.client.keys("later:[oc]*"):
        redis_server.client.set(key, "[2,{}]", keepttl=True)
    assert (keyed[0].invoke().ok, len(keyed[1]), cached[0].invoke().output_value) == (False, 1, 2)


def test_while_redis_is_down(own_redis, caplog):
    store = RedisStore(own_redis.url.replace("//", "//default:s3cret@"))
    own_redis.kill()
    cached, _ = counting(store, read_only=True, cache_ttl=60)
    assert [cached.invoke().text, asyncio.run(cached.ainvoke()).text] == ["1", "2"]
    assert "The cache of 'work' is skipped" in caplog.text

    keyed, runs = counting(store, idempotency_key="order")
    assert "did not run" in keyed.invoke().text and not runs

    limited, _ = counting(store, rate_limit="1/hour", max_concurrency=1)
    assert [limited.invoke().ok for _ in range(2)] == [True, False]

    handle = HANDLE.search(counting(store, by_reference=True)[0].invoke().text)[0]
    assert dereference(handle) == 1
    assert "cannot be looked up just now" in limited.invoke({"order": "ref_" + "0" * 32}).text

    guard = SafeReactAgent(lambda _: "fine", breaker=CircuitBreaker(store=store, name="b"))
    assert guard.run("?").output == "fine"
    assert "s3cret" not in caplog.text + repr(store)


def test_server_that_hangs_is_waited_for_once(own_redis):
    store = own_redis.store(timeout=0.2)
    own_redis.process.send_signal(signal.SIGSTOP)
    for message in "Timeout", "a moment ago":
        with pytest.raises(StoreUnavailable, match=message):
            store.get("k")


def test_keys_and_limits_outlive_a_crash_of_redis(own_redis):
    work, runs = counting(own_redis.store(), idempotency_key="order", rate_limit="2/hour")
    assert work.invoke().text == "1"
    own_redis.kill()
    own_redis.start()
    assert [work.invoke({"order": order}).ok for order in "abc"] == [True, True, False]
    assert runs == ["a", "b"]


def test_crash_of_redis_in_mid_call_keeps_the_result(own_redis):
    def restart():
        own_redis.kill()
        own_redis.start()

    work, _ = counting(own_redis.store(), restart, idempotency_key="order", max_concurrency=1)
    assert [work.invoke().text for _ in range(2)] == ["1", "1"]


def test_outcome_that_could_not_be_recorded_is_unknown_and_not_repeated(own_redis, monkeypatch):
    monkeypatch.setattr("portact.stores.leases._REMOTE_LEASE", 0.3)
    work, runs = counting(own_redis.store(), own_redis.kill, idempotency_key="order")
    assert work.invoke().text == "1"
    own_redis.start()
    assert "unknown" in work.invoke().text and runs == ["a"]


@pytest.mark.parametrize(
    ("settings", "is_warned"),
    [
        ((), False),
        (("--appendonly", "no"), True),
        (("--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru"), True),
    ],
)
def test_server_that_can_forget_keys_is_reported_once(serve_redis, caplog, settings, is_warned):
    with serve_redis(*settings) as server:
        work, _ = counting(server.store(), idempotency_key="order")
        assert all(work.invoke({"order": order}).ok for order in "ab")
    assert caplog.text.count("can lose idempotency keys") == is_warned


def test_place_is_kept_for_as_long_as_its_call_runs(redis_server, monkeypatch):
    store, renewals = redis_server.store(), []
    lease = store.lease
    monkeypatch.setattr(store, "lease", lambda *terms: renewals.append(terms) or lease(*terms))

    def until_renewed():
        give_up = time.monotonic() + 20
        while len(renewals) < 2 and time.monotonic() < give_up:
            time.sleep(0.05)

    assert counting(store, until_renewed, max_concurrency=1)[0].invoke().ok
    assert renewals[0] == renewals[1]


def test_workers_share_a_breaker(redis_server):
    asked, is_well = [], False

    def agent(query):
        asked.append(query)
        return "fine" if is_well else 1 / 0

    first, second = (
        SafeReactAgent(agent, breaker=CircuitBreaker(2, 1, store=redis_server.store(prefix="cb"), name="b"))
        for _ in range(2)
    )
    reasons = [guard.run("?").stop_reason for guard in (first, second, first, second)]
    assert reasons == ["error", "error", "circuit_open", "circuit_open"] and len(asked) == 2
    is_well = True
    time.sleep(1.05)
    assert [guard.run("?").output for guard in (second, first)] == ["fine", "fine"]


@pytest.mark.parametrize("url", ["localhost:6379", "http://user:s3cret@localhost", None])
def test_faulty_url_is_not_quoted(url):
    with pytest.raises(DefinitionError, match="takes a URL") as caught:
        RedisStore(url)
    assert "s3cret" not in str(caught.value)


def test_client_is_loaded_only_for_a_store(monkeypatch):
    program = "import sys, portact.stores; assert 'redis' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(MissingExtra, match=r"\[redis\]"):
        RedisStore("redis://127.0.0.1")
