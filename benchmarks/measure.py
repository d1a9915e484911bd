"""Timing that is fair on a busy machine: CPU time, the sides interleaved, the best round of each."""

import gc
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
    """Seconds for one call of each function."""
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


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
