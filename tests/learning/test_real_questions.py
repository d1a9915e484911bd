"""The smallest of the benchmark's sets, in an order of its own, with room for one run's luck."""

import pytest

from benchmarks.bench_learning import run_stream


@pytest.mark.slow
def test_real_questions_are_served_rightly_and_changed_ones_are_not(shared):
    stream = run_stream(shared / "data" / "routes" / "bank", order=100)
    assert stream.coverage() > 0.35 and stream.wrong < 0.02 * stream.right
    for kind, most in {"near": 0.05, "far": 0.005, "negated": 0.01, "extended": 0.01}.items():
        assert stream.probes[kind][True] <= most * stream.probes[kind].total(), kind
