"""How calls and runs end, checked in the same way for CrewAI and for Strands."""

from dataclasses import replace

from portact import OutcomeUnknown, action
from portact.testing import call, say
from portact.testing.conformance.samples import Add
from tests.adapters.driving import guarded


class Forbidden(Exception):
    pass


def assert_blocked(result):
    assert (result.status, result.stop_reason, len(result.attempts)) == ("failed", "blocked", 1)


class Outcomes:
    """Set `harness`."""

    def test_action_call_has_its_id_step_arguments_and_value(self, model):
        model.play([call("add", a=1), replace(call("add", a="4"), call_id="mine"), say("Five.")])
        second = guarded(self.harness.agent([Add()], model.endpoint)).run("Go.").tool_calls[1]
        assert (second.id, second.step, second.value) == ("mine", 1, 5)
        assert second.validated_arguments["a"] == 4

    def test_unknown_outcome_is_reported(self, model):
        @action
        def wire() -> str:
            raise OutcomeUnknown("The line went dead.")

        model.play([call("wire"), say("I cannot tell.")])
        result = guarded(self.harness.agent([wire], model.endpoint)).run("Go.")
        assert [each.status for each in result.tool_calls] == ["unknown"]

    def test_call_written_as_text_is_no_answer(self, model):
        model.play([say('{"name": "add", "arguments": {"a": 1}}')])
        result = guarded(self.harness.agent([Add()], model.endpoint)).run("Go.")
        assert (result.stop_reason, result.output) == ("error", "spare")
        assert "as text" in str(result.error)

    def test_own_tool_blocks_with_an_exception_that_the_user_names(self, model):
        def ship(crates: int) -> str:
            """Ship crates."""
            raise Forbidden

        model.play([call("ship", crates=1), say("Done.")])
        agent = self.harness.build([self.harness.own_tool(ship)], model.endpoint)
        assert_blocked(guarded(agent, blocked_by=Forbidden).run("Go."))
        assert len(model.requests) == 1

    def test_approver_is_asked_about_each_call(self, model):
        def approve_first(request):
            shown.append(request.arguments["a"])
            return len(shown) == 1

        shown = []
        add = Add().with_options(requires_approval=True, approver=approve_first)
        model.play([*(replace(call("add", a=a), call_id="same") for a in (1, 900)), say("Done.")])
        guarded(self.harness.agent([add], model.endpoint)).run("Go.")
        assert (shown, add.received) == ([1, 900], [(1, 1)])
