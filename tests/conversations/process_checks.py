"""What every agent owes a request whose workers exit, race and die. Subclass it with a `harness` fixture."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conversations.workers import MOMENTS, STORES

ROOT = Path(__file__).parents[2]


class ProcessChecks:
    @pytest.mark.slow
    def test_each_effect_happens_once_across_real_processes(self, harness, redis_server, tmp_path):
        """It is one test, so that the framework is imported once and the leases are waited out once."""
        terms = [harness.framework, harness.name, tmp_path, redis_server.url]
        subprocess.run(
            [sys.executable, "-m", "tests.conversations.workers", *terms], cwd=ROOT, check=True, timeout=600
        )
        report = json.loads((tmp_path / "report.json").read_text())
        for store in STORES:
            check_race(report[store]["race"], store)
            check_killed_resume(report[store]["killed resume"], store)
            for moment in MOMENTS:
                check_kill(report[store]["kills"][moment], moment, store)


def check_race(seen, store):
    where = f"{store}: {seen}"
    assert (seen["paused"]["status"], seen["effects_at_pause"]) == ("paused", ["a"]), where
    assert seen["paused"]["approvals"] == [["refund", {"order": 7}]], where
    assert seen["effects"] == ["a", "refund", "b"], where
    first, second = seen["results"]
    assert first == second, where
    check_answer(first, ["sent mail a", "refunded order 7", "sent mail b"], where)


def check_killed_resume(seen, store):
    where = f"{store}: {seen}"
    assert (seen["first"]["status"], seen["effects"]) == ("killed", ["a", "refund", "b"]), where
    check_answer(seen["again"], ["sent mail a", "unknown", "sent mail b"], where)


def check_kill(seen, moment, store):
    """A mail that was under way is not sent again, even if it never left: the model is told it is unknown."""
    where = f"{store}, killed {moment}: {seen}"
    sent = [mail for mail in "ab" if moment != f"as {mail} starts"]
    assert (seen["first"]["status"], seen["effects"]) == ("killed", sent), where
    told = ["unknown" if moment.startswith(f"as {mail} ") else f"sent mail {mail}" for mail in "ab"]
    check_answer(seen["again"], told, where)


def check_answer(result, told, where):
    """The scripted model answers with the results that it was shown."""
    assert result["status"] == "answered" and result["is_valid"], where
    assert all(text in result["output"] for text in told), where
    assert ("unknown" in result["output"]) == ("unknown" in told), where
