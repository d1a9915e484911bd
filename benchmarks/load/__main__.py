"""python -m benchmarks.load [--clients 200 --seconds 120]. It exits non-zero if the guarded service fails."""

import argparse
import asyncio
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack

from benchmarks.load.clients import crowd
from benchmarks.load.model import FAULT_SHARE, MODEL_SECONDS
from benchmarks.load.service import serve
from benchmarks.model_process import model_process
from portact.testing import go_offline
from tests.servers import RedisServer

APPS = {"guarded": "examples.chat.app:create_app", "unguarded": "benchmarks.load.unguarded:create_app"}
GOOD, BAD = ("answered", "fallback"), ("wrong answer", "no answer", "late", "server error")
MOST_GROWTH = 0.05


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load")
    parser.add_argument("--clients", type=positive, default=200)
    parser.add_argument("--seconds", type=positive, default=120, help="for each of the two services")
    parser.add_argument("--workers", type=positive, default=2)
    parser.add_argument("--timeout", type=positive, default=10, help="the agent's; its fallbacks share half")
    options = parser.parse_args()
    if shutil.which("redis-server") is None:
        sys.exit("redis-server is not installed.")
    go_offline()
    print(
        f"{options.clients} clients for {options.seconds} s on {options.workers} workers. A request is late "
        f"after {options.timeout * 1.5:g} s.\nThe model is scripted: {MODEL_SECONDS} s for each reply, "
        f"and {FAULT_SHARE:.0%} of them faulty.\n",
        flush=True,
    )
    guarded, unguarded = (trial(app, options) for app in APPS.values())
    print(f"{'':<44}{'guarded':>10}{'unguarded':>11}")
    for label in guarded:
        print(f"{label:<44}{guarded[label]:>10.5g}{unguarded.get(label, 0):>11.5g}")
    missed = [label for label in (*BAD, "errors in the server's log") if guarded[label]]
    if guarded["memory growth (%)"] > MOST_GROWTH * 100:
        missed.append("memory growth")
    sys.exit(f"\nThe guarded service missed: {', '.join(missed)}" if missed else 0)


def positive(text):
    if (number := int(text)) <= 0:
        raise argparse.ArgumentTypeError("give a whole number above 0")
    return number


def trial(app, options):
    with ExitStack() as stack:
        redis = RedisServer(stack.enter_context(tempfile.TemporaryDirectory()), "--appendfsync", "everysec")
        redis.start()
        stack.callback(redis.kill)
        model = stack.enter_context(model_process("benchmarks.load.model:script"))
        service = stack.enter_context(
            serve(app, workers=options.workers, model=model, redis=redis, timeout=options.timeout)
        )
        outcomes, memory = asyncio.run(load(service, options))
        return figures(outcomes, memory, options.seconds) | {"errors in the server's log": service.crashes()}


async def load(service, options):
    asking = asyncio.create_task(crowd(service.url, options.clients, options.seconds, options.timeout * 1.5))
    memory, end = [], time.monotonic() + options.seconds
    while time.monotonic() < end or len(memory) < 3:
        await asyncio.sleep(options.seconds / 30)
        memory.append(await asyncio.to_thread(service.megabytes))
    return await asking, memory


def figures(outcomes, memory, seconds):
    kinds, times = Counter(each.kind for each in outcomes), sorted(each.seconds for each in outcomes)
    reasons = Counter(each.reason for each in outcomes if each.kind == "fallback")
    third = len(memory) // 3  # In the first, the workers warm up.
    middle, last = statistics.median(memory[third:-third]), statistics.median(memory[-third:])
    return {
        "requests": len(outcomes),
        **{kind: kinds[kind] for kind in GOOD},
        **{f"  after {reason}": count for reason, count in reasons.most_common()},
        **{kind: kinds[kind] for kind in BAD},
        "right answers a second": round(sum(kinds[kind] for kind in GOOD) / seconds, 1),
        **{f"{p}th percentile (s)": round(times[len(times) * p // 100], 2) for p in (50, 95, 99)},
        "slowest (s)": round(times[-1], 2),
        "memory in the middle third (MB)": round(middle),
        "memory in the last third (MB)": round(last),
        "memory growth (%)": round((last / middle - 1) * 100, 1),
    }


if __name__ == "__main__":
    main()
