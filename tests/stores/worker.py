"""A worker: python worker.py URL PREFIX LOG. Each line of input is an action, arguments and a count."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from portact import Toolkit, action
from portact.stores import RedisStore

url, prefix, log = sys.argv[1:]


def record(seconds: float = 0) -> float:
    now = time.time()
    with open(log, "a") as effects:
        effects.write(f"{now}\n")
    time.sleep(seconds)
    return now


def rows() -> list[dict[str, int]]:
    return [{"n": n} for n in range(50_000)]


def total(rows: list[dict[str, int]]) -> int:
    return sum(row["n"] for row in rows)


actions = [
    action(record, name="limited", rate_limit="20/second"),
    action(record, name="keyed", idempotency_key=lambda: "the one key"),
    action(record, name="keyed_put", idempotency_key=lambda: "the one key", idempotent=True),
    action(record, name="single", max_concurrency=1),
    action(record, name="cached", read_only=True, cache_ttl=60, cache_scope=lambda deps: "everyone"),
    rows,
    total,
]
kit = Toolkit(actions, store=RedisStore(url, prefix=prefix, timeout=20))
print("[]", flush=True)
for line in sys.stdin:
    name, arguments, count = json.loads(line)
    with ThreadPoolExecutor(count) as pool:
        outputs = pool.map(kit.invoke, [name] * count, [arguments] * count)
        print(json.dumps([output.text for output in outputs]), flush=True)
