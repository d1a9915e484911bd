"""What a guard reports of calls, approvals and refusals, for any framework. It imports none."""

from dataclasses import replace

import pytest

from portact import OutcomeUnknown, ResumeError, action
from portact.testing import call, say
from portact.testing.conformance.samples import Add
from tests.adapters.driving import guarded


class Refused(Exception):
    pass


class CallOutcomes:
    """Set `harness`."""

    def test_call_of_an_action_has_its_id_step_arguments_and_value(self, model):
        model.play(
            [
                replace(call("add", a="1"), call_id="one"),
                replace(call("add", a=5), call_id="two"),
                say("Done."),
            ]
        )
        result = guarded(self.harness.agent([Add()], model.endpoint)).run("Go.")
        assert [(c.id, c.step, c.validated_arguments["a"], c.value) for c in result.tool_calls] == [
            ("one", 0, 1, 2),
            ("two", 1, 5, 6),
        ]

    def test_unknown_outcome_is_reported(self, model):
        @action
        def wire() -> str:
            raise OutcomeUnknown("The bank did not answer.")

        model.play([call("wire"), say("It may have gone out.")])
        result = guarded(self.harness.agent([wire], model.endpoint)).run("Go.")
        assert [each.status for each in result.tool_calls] == ["unknown"]

    @pytest.mark.parametrize("second", [1, 900], ids=["same arguments", "other arguments"])
    def test_approval_holds_for_one_call_even_if_its_id_is_used_again(self, model, second):
        add = Add().with_options(requires_approval=True)
        model.play(
            [
                replace(call("add", a=1), call_id="same"),
                replace(call("add", a=second), call_id="same"),
                say("Done."),
            ]
        )
        guard = guarded(self.harness.agent([add], model.endpoint))
        again = guard.resume(guard.run("Go."), True)
        assert (again.status, add.received) == ("paused", [(1, 1)])
        with pytest.raises(ResumeError, match="answer"):
            guard.resume(again)
        assert (guard.resume(again, False).output, add.received) == ("Done.", [(1, 1)])

    def test_refusal_from_a_native_tool_blocks_the_request(self, model):
        def export_all() -> str:
            """Export every record."""
            raise Refused("not for this caller")

        model.play([call("export_all"), say("Done.")])
        agent = self.harness.build([self.harness.own_tool(export_all)], model.endpoint)
        result = guarded(agent, blocked_by=Refused).run("Go.")
        assert (result.stop_reason, result.output, len(model.requests)) == ("blocked", None, 1)
