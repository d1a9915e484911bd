"""Resuming a run that did not pause."""

import pytest

from portact import SafeReactAgent
from portact.errors import ResumeError
from portact.stores import MemoryStore


@pytest.mark.parametrize("deps", [None, "acme"])
def test_the_error_says_that_the_run_is_not_paused(deps):
    guard = SafeReactAgent(lambda query: "Done.", store=MemoryStore())
    result = guard.run("Go.", deps=deps)
    for given in (result, result.token):
        with pytest.raises(ResumeError, match="status is 'paused'"):
            guard.resume(given, True, deps=deps)
