"""What a driver must report for the guard to record calls rightly, and to notice a false success."""

from dataclasses import replace

import pytest

from portact import OutcomeUnknown, action
from portact.testing import call, calls, say
from portact.testing.conformance.samples import Add
from tests.adapters.driving import guarded


@action
def wire(amount: int) -> str:
    """Wire money."""
    raise OutcomeUnknown("The line went dead.")


class ReportedCalls:
    """Set `harness`, to an agent whose model calls tools by name and id."""

    def test_record_of_an_action(self, model):
        model.play([call("add", a=1), calls(call("add", a="2"), call("add", a=3, b=4)), say("Done.")])
        result = guarded(self.harness.agent([Add()], model.endpoint)).run("Go.")
        records = sorted(result.tool_calls, key=lambda each: each.value)
        assert [(each.step, each.validated_arguments["a"], each.value) for each in records] == [
            (0, 1, 2),
            (1, 2, 3),
            (1, 3, 7),
        ]

    def test_call_has_the_models_id(self, model):
        model.play([replace(call("add", a=1), call_id="call_plum"), say("Done.")])
        result = guarded(self.harness.agent([Add()], model.endpoint)).run("Go.")
        assert [each.id for each in result.tool_calls] == ["call_plum"]

    def test_unknown_outcome(self, model):
        model.play([call("wire", amount=5), say("I cannot tell.")])
        result = guarded(self.harness.agent([wire], model.endpoint)).run("Go.")
        assert [each.status for each in result.tool_calls] == ["unknown"]

    @pytest.mark.parametrize("form", ["{}", "<tool_call>{}</tool_call>"])
    def test_call_written_as_text_is_no_answer(self, model, form):
        model.play([say(form.format('{"name": "add", "arguments": {"a": 1}}'))])
        result = guarded(self.harness.agent([Add()], model.endpoint)).run("Go.")
        assert (result.stop_reason, result.output) == ("error", "spare")


class SingleApprovals:
    """Set `harness`, to an agent that can pause."""

    @pytest.mark.parametrize("again", [10, 9000])
    @pytest.mark.parametrize("call_id", [None, "call_0"])
    def test_approval_holds_for_one_call(self, model, again, call_id):
        pay = Add().with_options(requires_approval=True)
        model.play([*(replace(call("add", a=a), call_id=call_id) for a in (10, again)), say("Done.")])
        guard = guarded(self.harness.agent([pay], model.endpoint))
        second = guard.resume(guard.run("Go."), True)
        assert (second.status, pay.received) == ("paused", [(10, 1)])
        assert (guard.resume(second, False).output, pay.received) == ("Done.", [(10, 1)])
