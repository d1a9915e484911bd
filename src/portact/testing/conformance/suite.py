"""Turning each case into a sync and an async test, and checking the gaps that a harness declares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar
from unittest import SkipTest

from portact.adapter.harness import Harness
from portact.testing.conformance.trial import Trial

Case = Callable[[Any, Trial], None]
C = TypeVar("C", bound=Case)

_ASYNC = "_async"


def case(method: C) -> C:
    """Mark a method that takes a `Trial`. It is run as `test_<name>` and as `test_<name>_async`."""
    vars(method)["is_case"] = True
    return method


class Cases:
    """A group of cases. Each subclass gets the test methods of all the cases that it inherits."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cases = [name for name in dir(cls) if getattr(getattr(cls, name, None), "is_case", False)]
        checks = {name + ending: _check(name, ending) for name in cases for ending in ("", _ASYNC)}
        names = set(checks)
        checks["gaps_name_cases"] = lambda self, harness: _check_gap_names(harness, names)
        own = getattr(cls, "harness", None)
        for name, check in checks.items():
            test = _as_test(check, own if isinstance(own, Harness) else None)
            test.__name__ = f"test_{name}"
            if test.__name__ not in vars(cls):
                setattr(cls, test.__name__, test)


def _as_test(check: Callable[[Any, Harness], None], own: Harness | None) -> Callable[..., None]:
    """A test method for `check`. It takes `harness` as a pytest fixture only if the class has none."""
    if own is None:
        return lambda self, harness: check(self, harness)
    return lambda self: check(self, own)


def _check(name: str, ending: str) -> Callable[[Any, Harness], None]:
    def check(self: Any, harness: Harness) -> None:
        gap = harness.gaps.get(name + ending) or harness.gaps.get(name)
        try:
            getattr(self, name)(Trial(harness, is_async=bool(ending)))
        except Exception as failure:
            if gap is None:
                raise
            raise SkipTest(f"Gap in {harness}: {gap}") from failure
        if gap is not None:
            raise AssertionError(f"{harness} passes {name + ending}. Take it out of the harness's gaps.")

    return check


def _check_gap_names(harness: Harness, names: set[str]) -> None:
    from portact.testing.conformance import Conformance

    # A class may hold one topic only, while the table of gaps covers them all.
    unknown = [
        name for name in harness.gaps if name not in names and not hasattr(Conformance, f"test_{name}")
    ]
    if unknown:
        raise AssertionError(f"The gaps of {harness} name no case: {', '.join(unknown)}.")
