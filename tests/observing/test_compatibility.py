"""Recordings outlive changes: of portact's own release, and of a framework's."""

import socket
from dataclasses import fields
from pathlib import Path

import pytest

from portact import ActionOutput, RunResult, SafeReactAgent, UnsupportedVersion
from portact.frameworks import find_adapter
from portact.testing import ReplayError, record, replay, say
from tests.observing import released_program


@pytest.fixture(scope="module")
def replayed():
    """The results of the released recording's runs. The model's address refuses every connection."""
    with socket.socket() as closed, replay(Path(__file__).with_name("released.jsonl")):
        closed.bind(("127.0.0.1", 0))
        results = released_program.runs(f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
    assert released_program.effects == []
    return results


def test_a_nested_agents_steps_and_calls_come_back(replayed):
    result = replayed["nested"]
    assert (result.output, result.usage.requests, result.usage.tokens) == ("It is 6 kg.", 4, 440)
    assert [step.text for step in result.steps if step.text] == ["6 kg.", "It is 6 kg."]
    assert [(call.name, call.status) for call in result.tool_calls] == [("ask_clerk", "ok"), ("weigh", "ok")]


def test_a_returned_action_output_comes_back(replayed):
    assert replayed["output"].output == {"class": "B"}
    whole, failed = replayed["whole output"].output
    assert whole == ActionOutput("grade", {"class": "B"}, 2, "By eye.") and not failed.ok
    graded, refused = map(repr, replayed["outputs"].output)
    assert graded.endswith("grade=2)") and refused.endswith("grade=0)")


def test_a_returned_run_result_comes_back_with_todays_fields(replayed):
    audit = replayed["result"].output["audit"]
    assert isinstance(audit, RunResult) and (audit.status, audit.output) == ("answered", 8)
    assert audit.tool_calls[0].validated_arguments is None
    assert all(hasattr(audit, field.name) for field in fields(RunResult))


def test_a_timed_out_action_is_still_unknown(replayed):
    assert [(call.name, call.status) for call in replayed["unknown"].tool_calls] == [("ship", "unknown")]


def test_a_secret_that_the_release_did_not_mask_still_matches(replayed):
    assert replayed["secret"].output == {"db_password": "a b"}


@pytest.mark.parametrize("block", [record, replay])
def test_a_framework_that_cannot_be_intercepted_fails_only_its_own_blocks(
    block, frameworks, model, tmp_path, monkeypatch
):
    message = "This release of the framework was not tested."

    def divert(interceptor):
        raise UnsupportedVersion(message)

    model.play([say("Done.")])
    guards = {each.framework: SafeReactAgent(each.agent([], model.endpoint)) for each in frameworks}
    for name, guard in guards.items() if block is replay else ():
        with record(tmp_path / name):
            guard.run("Go.")
    for broken in guards:
        with monkeypatch.context() as patch:
            patch.setattr(find_adapter(broken), "divert", divert)
            for name, guard in guards.items():
                opened = (
                    record(tmp_path / name, overwrite=True) if block is record else replay(tmp_path / name)
                )
                if name == broken:
                    with pytest.raises(ReplayError, match=message), opened:
                        guard.run("Go.")
                else:
                    with opened:
                        assert guard.run("Go.").output == "Done."
