"""Timing that is fair on a busy machine: CPU time, with the sides interleaved."""

import gc
import os
import random
import statistics
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

# Ten times the input may cost this much. Linear growth gives 10 and quadratic growth 100.
LINEAR = 15


@dataclass
class Ratio:
    """One row of the report. `limit` is `None` for a figure that is shown but has no target."""

    label: str
    value: float
    limit: float | None = None
    detail: str = ""

    @property
    def holds(self):
        return self.limit is None or self.value <= self.limit


def best_times(*functions, calls=1, rounds=15, clock=time.process_time):
    """Seconds for one call of each function, in its best round."""
    best = [float("inf")] * len(functions)
    for function in functions:
        function()
    for _ in range(rounds):
        for index, function in enumerate(functions):
            gc.collect(0)
            start = clock()
            for _ in range(calls):
                function()
            best[index] = min(best[index], (clock() - start) / calls)
    return best


def compare(label, ours, theirs, limit=None, **how):
    mine, other = best_times(ours, theirs, **how)
    return Ratio(label, mine / other, limit, f"{duration(mine)} against {duration(other)}")


def tenfold(label, large, small):
    """Equal work on both sides: the best of some short rounds would be luckier than that of long ones."""
    more, ten = best_times(large, lambda: [small() for _ in range(10)], rounds=5)
    return Ratio(label, 10 * more / ten, LINEAR, f"{duration(more)} against {duration(ten / 10)}")


def paired(label, ours, theirs, limit):
    mine, other = paired_times(ours, theirs, rounds=300)
    return Ratio(label, mine / other, limit, f"{duration(mine)} against {duration(other)}")


def paired_times(ours, theirs, rounds):
    """Two times in the ratio of neighbouring runs, for work so long that the machine's pace drifts.

    Each round runs each side twice, in random order. The garbage collector falls into step with any fixed
    order, and then bills one side for the garbage of both. The ratio is the mean of the middle half of the
    rounds: a median would choose between those in which one side paid and those in which the other did.
    """
    times = []
    with _one_core():
        for _ in range(rounds):
            spent = [0.0, 0.0]
            for side in random.sample([0, 0, 1, 1], 4):
                spent[side] += _cpu_time((ours, theirs)[side]) / 2
            times.append(spent)
    other = statistics.median(b for _, b in times)
    middle = sorted(a / b for a, b in times)[rounds // 4 : rounds - rounds // 4]
    return other * statistics.geometric_mean(middle), other


@contextmanager
def _one_core():
    """Where the scheduler puts each thread moves a ratio of whole runs by several points. Linux only."""

    def allow(cores):
        for thread in threading.enumerate():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.native_id, cores)

    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allow({min(cores := os.sched_getaffinity(0))})
    try:
        yield
    finally:
        allow(cores)


def _cpu_time(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
