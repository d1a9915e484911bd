"""The checks of `make chaos` notice each broken promise."""

from collections import Counter
from types import SimpleNamespace

import pytest

from benchmarks.chaos.__main__ import check_effects, check_faults, check_times
from benchmarks.chaos.fleet import Exchange
from benchmarks.chaos.trial import BY_KEY, BY_TOKEN, FAULTS


@pytest.fixture
def trial():
    """A trial in which every promise held."""
    request = {"kind": BY_KEY, "tenant": "tenant-a", "payments": [["pay", "order-1"]], "may_wait": False}
    exchanges = [Exchange(request, 0, 0.1, "answered", ["receipt tenant-a order-1"]) for _ in range(1500)]
    exchanges += [Exchange(request, 0, status="worker killed") for _ in range(10)]
    payments = Counter({("tenant-a", "order-1"): 1})
    return SimpleNamespace(exchanges=exchanges, payments=payments, faults=Counter(FAULTS))


def misses(trial):
    return [*check_faults(trial), *check_effects(trial), *check_times(trial)]


def test_repeated_payment(trial):
    trial.payments["tenant-a", "order-1"] += 1
    assert misses(trial) == ["1 payments repeated"]


def test_result_of_another_tenant(trial):
    trial.exchanges[0].texts.append("statement of tenant-b")
    assert misses(trial) == ["1 results of another tenant"]


def test_nothing_was_paid(trial):
    trial.payments.clear()
    assert misses(trial) == ["1 receipts with no payment", "fewer than half of the orders were paid"]


def test_late_and_unanswered_requests_count_unless_their_worker_was_killed(trial):
    trial.exchanges[0].seconds = 1.76
    assert misses(trial) == []
    trial.exchanges[1].seconds = None
    assert misses(trial) == ["only 99.87% of requests ended in time"]


def test_fault_that_never_occurred(trial):
    del trial.faults["stalls of Redis"]
    assert misses(trial) == ["no stalls of Redis"]


def test_payment_that_needs_approval(trial):
    request = {
        "kind": BY_TOKEN,
        "tenant": "tenant-a",
        "payments": [["pay_if_approved", "b"]],
        "may_wait": False,
    }
    trial.exchanges.append(Exchange(request, 0, 0.1, "paused"))
    assert "fewer than half of the orders under approval were paid" in misses(trial)
    trial.payments["tenant-a", "b"] += 1
    assert misses(trial) == ["1 payments that nobody approved"]
    trial.exchanges.append(Exchange(request | {"token": "t", "may_wait": True}, 0, 7.0, "answered"))
    assert misses(trial) == []
    trial.exchanges[-1].seconds = 12.0
    assert misses(trial) == ["only 0.00% of repeats and resumes ended in time"]
