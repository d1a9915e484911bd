"""The manual, and record and replay, on the clients that need this environment."""

import pytest

from benchmarks.protocol_matrix import APART
from tests.protocols.replaying import check_replay
from tests.test_manual import ROOT, run_page


@pytest.mark.parametrize("protocol", APART["strands"])
def test_a_run_is_replayed_with_no_request_and_no_effect(protocol, tmp_path):
    check_replay("strands", protocol, tmp_path / "run.jsonl")


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    run_page(ROOT / "docs/frameworks/strands.md", tmp_path, monkeypatch)
