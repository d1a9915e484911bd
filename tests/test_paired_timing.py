"""The method behind the benchmarks' ratios, on a simulated clock."""

import random
from types import SimpleNamespace

import pytest

from benchmarks import measure


@pytest.mark.parametrize("phase", range(4))
@pytest.mark.parametrize("cost", [100, 104, 110])
def test_a_pause_that_keeps_step_with_the_rounds_is_billed_to_neither_side(cost, phase, monkeypatch):
    clock = SimpleNamespace(now=0, runs=0, process_time=lambda: clock.now)
    monkeypatch.setattr(measure, "time", clock)
    monkeypatch.setattr(measure, "random", random.Random(phase))

    def run(ticks):
        clock.runs += 1
        clock.now += ticks + 3 * (clock.runs % 4 == phase) + 1000 * (clock.runs % 101 == 0)

    ratio = measure.paired("", lambda: run(cost), lambda: run(100), None)
    assert ratio.value == pytest.approx(cost / 100, abs=0.005)
