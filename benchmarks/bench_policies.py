"""What each policy adds to a call, in memory and on Redis; and how waiting and references grow with size."""

import asyncio
import itertools
import shutil
import tempfile
import time

from benchmarks.measure import compare, tenfold
from portact import ActionContext, action
from portact.stores.references import HANDLE
from tests.servers import RedisServer

NEVER_REACHED = "1000000/second"


def add(a: int, b: int = 1) -> int:
    return a + b


def add_in_context(context: ActionContext, a: int, b: int = 1) -> int:
    return a + b


async def pass_on(call, proceed):
    return await proceed()


# The options, and whether each call has new arguments.
LOCAL = {
    "timeout": ({"timeout": 30}, False),
    "retries, none needed": ({"read_only": True, "retries": 2}, False),
    "requires_approval, granted": ({"requires_approval": True, "approver": lambda request: True}, False),
    "a policy of one's own": ({"policies": [pass_on]}, False),
}
STORED = {
    "cache_ttl, a hit": ({"read_only": True, "cache_ttl": 600}, False),
    "cache_ttl, a miss": ({"read_only": True, "cache_ttl": 600}, True),
    "rate_limit": ({"rate_limit": NEVER_REACHED}, False),
    "max_concurrency": ({"max_concurrency": 8}, False),
    "idempotency_key, a repeat": ({"idempotency_key": "a"}, False),
    "idempotency_key, a new key": ({"idempotency_key": "a"}, True),
}


def measure():
    plain = calling(action(add))
    yield compare("ActionContext / no policy", calling(action(add_in_context)), plain, calls=300)
    for label, (options, is_new) in (LOCAL | STORED).items():
        yield compare(f"{label} / no policy", calling(action(add, **options), is_new), plain, calls=300)
    yield tenfold("2,000 calls in line for one place / 200", crowd(2000), crowd(200))
    yield tenfold("50,000 rows by reference / 5,000", passing(50_000), passing(5000))
    if shutil.which("redis-server"):
        yield from on_redis()


def on_redis():
    """By the wall clock, since the server's time counts. It does not wait for its disk here."""
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder, "--appendfsync", "no")
        server.start()
        try:
            for label, (options, is_new) in STORED.items():
                ours = calling(action(add, store=server.store(), **options), is_new)
                yield compare(
                    f"{label}, on Redis / one PING",
                    ours,
                    server.client.ping,
                    calls=50,
                    clock=time.perf_counter,
                )
            sides = passing(50_000, server.store()), passing(50_000)
            yield compare("50,000 rows by reference, on Redis / in memory", *sides, rounds=3)
        finally:
            server.kill()


def calling(made, is_new=False):
    numbers = itertools.count() if is_new else itertools.repeat(2)
    assert made.invoke({"a": -1}).text == "0"
    return lambda: made.invoke({"a": next(numbers), "b": 3}).text


def crowd(size):
    @action(max_concurrency=1)
    async def work() -> None:
        await asyncio.sleep(0)

    async def together():
        assert all(output.ok for output in await asyncio.gather(*(work.ainvoke() for _ in range(size))))

    return lambda: asyncio.run(together())


def passing(size, store=None):
    table = [{"id": n, "amount": 2 * n} for n in range(size)]

    @action(store=store)
    def fetch() -> list[dict[str, int]]:
        return table

    @action
    def count(rows: list[dict[str, int]]) -> int:
        return len(rows)

    def hand_on():
        assert count.invoke({"rows": HANDLE.search(fetch.invoke().text)[0]}).output_value == size

    return hand_on
