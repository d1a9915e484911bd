"""Timing that is fair on a busy machine: CPU time, with the sides interleaved."""

import gc
import statistics
import time
from dataclasses import dataclass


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


def paired(label, ours, theirs, limit, rounds=50):
    """The median ratio of neighbouring runs, for work so long that the machine's pace drifts."""
    times = []
    for _ in range(rounds):
        first, second, third, fourth = map(_cpu_time, (ours, theirs, theirs, ours))
        times += [(first, second), (fourth, third)]
    mine, other = (duration(statistics.median(side)) for side in zip(*times, strict=True))
    return Ratio(label, statistics.median(a / b for a, b in times), limit, f"{mine} against {other}")


def _cpu_time(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
