"""Every check of the protocol matrix is right, or is a stated gap that is still open."""

import pytest

from benchmarks.protocol_matrix import APART, FRAMEWORKS, GAPS, Check, checks, environment_of, report

WITHOUT_GAPS = ("portact", "langchain", "pydantic_ai", "smolagents")


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_is_right_on_every_protocol(framework, unavailable):
    if framework in APART and not environment_of(framework).is_dir():
        unavailable(f"{environment_of(framework).name} is not there")
    found = checks(framework)
    assert len({check.protocol for check in found}) == 5
    assert not any(check.fault for check in found), report(found)
    assert framework not in WITHOUT_GAPS or not any(check.gap for check in found)


def test_the_table_tells_a_fault_from_a_gap_and_from_a_gap_that_has_closed(monkeypatch):
    monkeypatch.setitem(GAPS, ("Tiny", "gemini", "cost", "*"), "It drops the counts")
    monkeypatch.setitem(GAPS, ("Tiny", "bedrock", "cost", "*"), "It dropped them")
    found = {"openai": None, "anthropic": "too dear", "gemini": "too cheap", "bedrock": None}
    table = report([Check("Tiny", protocol, "cost", "run", wrong) for protocol, wrong in found.items()])
    assert "| Tiny | right | **1 of 1 wrong** | gap in 1 of 1 | **1 of 1 wrong** |" in table
    assert "Gap: Tiny, gemini: It drops the counts" in table
    assert "WRONG: Tiny, bedrock, cost, run: is right, but is listed as a gap" in table
