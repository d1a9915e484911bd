"""Rate and concurrency limits hold while their store is slow, down, or has forgotten them."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from portact import action
from portact.concurrency.waiting import BLOCKING, complete
from portact.stores.leases import Lease


def sending(store, **options):
    return action(lambda: "sent", name="send", store=store, **options)


def test_rate_limit_carries_on_when_redis_dies(own_redis):
    before, after = (sending(own_redis.store(prefix="rates"), rate_limit="3/hour") for _ in range(2))
    assert before.invoke().ok and before.invoke().ok
    own_redis.kill()
    assert [after.invoke().ok for _ in range(3)] == [True, False, False]


def test_calls_made_during_an_outage_still_count_after_it(own_store):
    send = sending(own_store, rate_limit="2/hour")
    own_store.go_down()
    assert send.invoke().ok
    own_store.come_back()
    assert [send.invoke().ok for _ in range(2)] == [True, False]


def test_call_that_the_store_refused_is_not_counted_here(own_store):
    send = sending(own_store, rate_limit="1/hour")
    own_store.lease = lambda *terms: 3600.0
    assert not send.invoke().ok
    del own_store.lease
    own_store.go_down()
    assert send.invoke().ok


def test_stores_that_are_down_keep_their_limits_apart(own_store):
    stores = own_store, type(own_store)()
    for store in stores:
        store.go_down()
    assert all(sending(store, rate_limit="1/hour").invoke().ok for store in stores)


@pytest.mark.parametrize("fate", ["down", "emptied"])
def test_running_calls_keep_their_places(own_store, released, eventually, fate):
    entered = []

    @action(store=own_store, max_concurrency=2)
    def work() -> None:
        entered.append(1)
        released.wait()

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(work.invoke) for _ in range(2)]
        eventually(lambda: len(entered) == 2)
        if fate == "down":
            own_store.go_down()
        else:
            own_store.delete(*own_store.listing())
        text = work.with_options(timeout=0.05).invoke().text
        released.set()
    assert "busy" in text and len(entered) == 2 and all(call.result().ok for call in running)
    assert work.invoke().ok


def test_place_whose_release_failed_is_freed_once_the_store_is_back(own_store, monkeypatch, eventually):
    monkeypatch.setattr("portact.stores.leases._REMOTE_LEASE", 600)
    assert action(own_store.go_down, name="work", store=own_store, max_concurrency=1).invoke().ok
    assert own_store.listing()
    own_store.come_back()
    eventually(lambda: not own_store.listing())


def holding(store, keys):
    leases = [Lease(store, key, len(keys)) for key in keys]
    assert all(complete(lease.acquire(BLOCKING, 0)) for lease in leases)
    return leases


def test_redis_renews_all_leases_in_one_command(link, linked_store, monkeypatch, eventually):
    monkeypatch.setattr("portact.stores.leases._REMOTE_LEASE", 1.0)
    leases, requests = holding(linked_store, ["one", "two"] * 25), []
    link.fault = requests.append
    holders = [lease._terms.holder.encode() for lease in leases]
    eventually(lambda: any(all(holder in request for holder in holders) for request in requests))
    for lease in leases:
        lease.release()


def test_users_store_renews_leases_side_by_side(own_store, monkeypatch, eventually, released):
    monkeypatch.setattr("portact.stores.leases._REMOTE_LEASE", 0.4)
    leases, waiting = holding(own_store, ["k"] * 20), []
    own_store.before = lambda operation: waiting.append(operation) or released.wait()
    eventually(lambda: len(waiting) == 20)
    released.set()
    for lease in leases:
        lease.release()
    eventually(lambda: not own_store.listing())


def test_hung_store_delays_no_other_stores_renewals(own_store, monkeypatch, eventually, released):
    monkeypatch.setattr("portact.stores.leases._REMOTE_LEASE", 0.1)
    healthy = type(own_store)()
    leases = holding(own_store, ["k"]) + holding(healthy, ["k"])
    own_store.before = lambda operation: released.wait()
    eventually(lambda: healthy.asked["lease"] > 5)
    released.set()
    for lease in leases:
        lease.release()


def test_running_call_counts_again_in_a_redis_that_forgot_it(redis_server, monkeypatch, eventually):
    monkeypatch.setattr("portact.stores.leases._REMOTE_LEASE", 0.4)
    store = redis_server.store()
    (lease,) = holding(store, ["k"])
    store.delete("k")
    store.lease("k", "another worker", 1, 60)
    eventually(lambda: redis_server.client.zcard(store._key("k")) == 2)
    lease.release()


@pytest.mark.slow
def test_many_long_calls_on_a_slow_redis_keep_their_limit(link, linked_store, redis_server, monkeypatch):
    monkeypatch.setattr("portact.stores.leases._REMOTE_LEASE", 2.0)
    entered = []

    async def work() -> None:
        entered.append(1)
        await asyncio.sleep(60)

    here = action(work, store=linked_store, max_concurrency=150)
    elsewhere = here.with_options(store=redis_server.store(prefix=linked_store._prefix), timeout=0.05)

    async def scenario():
        calls = [asyncio.create_task(here.ainvoke()) for _ in range(150)]
        while len(entered) < 150:
            await asyncio.sleep(0.01)
        link.delay, until = 0.05, time.monotonic() + 3.5
        while time.monotonic() < until:
            assert "busy" in (await elsewhere.ainvoke()).text
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)

    asyncio.run(scenario())
