"""python -m benchmarks.chaos [--requests 10000 --seed 1]. It exits non-zero if a promise is broken."""

import argparse
import math
import re
import shutil
import sys
from collections import Counter

from benchmarks.chaos.trial import FAULTS, KINDS, TENANTS, WORKERS, Trial
from benchmarks.chaos.worker import FALLBACK_TIMEOUT, TIMEOUT

BOUND = TIMEOUT + FALLBACK_TIMEOUT + 0.25
BOUND_WITH_WAIT = BOUND + 10  # A guard waits that long for another worker that has the same request.
SHARE_IN_TIME = 0.999
FEWEST_REQUESTS = 300  # With fewer, some kind of fault may not occur.


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos")
    parser.add_argument("--requests", type=int, default=10_000, help=f"at least {FEWEST_REQUESTS}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--without", choices=["keys", "ids", "scope"], help="leave one out, to see the checks fail"
    )
    options = parser.parse_args()
    if options.requests < FEWEST_REQUESTS:
        parser.error(f"--requests must be at least {FEWEST_REQUESTS}, so that each kind of fault occurs")
    if shutil.which("redis-server") is None:
        sys.exit("redis-server is not installed.")
    print(f"{options.requests:,} requests, {WORKERS} workers, {len(TENANTS)} tenants, seed {options.seed}")
    trial = Trial(options.requests, options.seed, options.without)
    trial.run()
    missed = [*check_faults(trial), *check_effects(trial), *check_times(trial)]
    sys.exit(f"\nMissed: {'; '.join(missed)}" if missed else 0)


def show(title, figures):
    print(f"\n{title}")
    for label, figure in figures.items():
        print(f"  {label:<46}{figure:>10}")


def check_faults(trial):
    """Print the faults, and yield a miss for each kind that never occurred."""
    show("Faults", {fault: trial.faults[fault] for fault in FAULTS})
    yield from (f"no {fault}" for fault in FAULTS if not trial.faults[fault])


def check_effects(trial):
    """Print what the bank and the tenants saw, and yield each miss."""
    by_kind = {
        kind: _orders(each for each in trial.exchanges if each.request["kind"] == kind) for kind in KINDS
    }
    asked = _orders(trial.exchanges)
    approved = _orders(each for each in trial.exchanges if "token" in each.request)
    unapproved = _orders(trial.exchanges, "pay_if_approved") - approved
    texts = [(each.request["tenant"], text) for each in trial.exchanges for text in each.texts]
    receipts = {tuple(text.split()[1:3]) for _, text in texts if text.startswith("receipt ")}
    work = {
        "orders asked for": len(asked),
        "orders paid": len(trial.payments),
        **{f"  under {kind}": len(orders & trial.payments.keys()) for kind, orders in by_kind.items()},
        "pauses resumed": len({each.request.get("token") for each in trial.exchanges} - {None}),
        "own handles used": sum(text.startswith("quoted ") for _, text in texts),
        "handles refused": sum("never given out" in text for _, text in texts),
    }
    breaches = {
        "payments repeated": trial.payments.total() - len(trial.payments),
        "results of another tenant": sum(bool(set(re.findall(r"tenant-\w", t)) - {own}) for own, t in texts),
        "payments that the tenant never asked for": len(trial.payments.keys() - asked),
        "payments that nobody approved": len(unapproved & trial.payments.keys()),
        "receipts with no payment": len(receipts - trial.payments.keys()),
    }
    show("Effects", work | breaches)
    yield from (f"{count} {label}" for label, count in breaches.items() if count)
    if len(trial.payments) < len(asked) / 2:  # Refusing everything would keep every other promise.
        yield "fewer than half of the orders were paid"
        return
    for kind, orders in [*by_kind.items(), ("approval", _orders(trial.exchanges, "pay_if_approved"))]:
        if len(orders & trial.payments.keys()) < len(orders) / 2:
            yield f"fewer than half of the orders under {kind} were paid"


def _orders(exchanges, only_tool=None):
    """Each tenant and order that the exchanges ask to be paid."""
    return {
        (each.request["tenant"], order)
        for each in exchanges
        for tool, order in each.request["payments"]
        if only_tool in (None, tool)
    }


def check_times(trial):
    """Print how the requests ended, and yield a miss if too many on live workers were late."""
    show("Requests", Counter(each.status for each in trial.exchanges))
    live = [each for each in trial.exchanges if each.status != "worker killed"]
    yield from _check_bound("requests", [each for each in live if not each.request["may_wait"]], BOUND)
    if repeats := [each for each in live if each.request["may_wait"]]:
        yield from _check_bound("repeats and resumes", repeats, BOUND_WITH_WAIT)


def _check_bound(name, exchanges, bound):
    seconds = sorted(math.inf if each.seconds is None else each.seconds for each in exchanges)
    late = sum(each > bound for each in seconds)
    share = 1 - late / len(seconds)
    figures = {
        "median (s)": f"{seconds[len(seconds) // 2]:.3f}",
        "99.9th percentile (s)": f"{seconds[math.ceil(len(seconds) * SHARE_IN_TIME) - 1]:.3f}",
        "slowest (s)": f"{seconds[-1]:.3f}",
        f"later than {bound:g} s": late,
        "in time": f"{share:.2%}",
    }
    show(f"On live workers: {name}", figures)
    if share < SHARE_IN_TIME:
        yield f"only {share:.2%} of {name} ended in time"


if __name__ == "__main__":
    main()
