"""A call that needs a person runs only with their consent, however the framework asks for it."""

from portact.policies import ApprovalRequest, Decision
from portact.testing.conformance.samples import Add
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call


class ApprovalCases(Cases):
    @case
    def approver_edits_or_refuses_valid_calls(self, trial: Trial) -> None:
        seen = []

        def approver(request: ApprovalRequest) -> Decision:
            seen.append(request.arguments)
            return (
                Decision(True, {"b": 7}) if request.arguments["a"] == 20 else Decision(False, reason="Odd.")
            )

        add = Add().with_options(requires_approval=lambda a: a > 9, approver=approver)
        results = trial.run([add], *(call("add", a=a) for a in (1, "many", "20", 21))).results
        assert seen == [{"a": 20, "b": 1}, {"a": 21, "b": 1}], seen
        assert add.received == [(1, 1), (20, 7)], add.received
        assert "refused" in results[3] and "Odd." in results[3], results

    @case
    def call_is_refused_with_no_way_to_ask(self, trial: Trial) -> None:
        add = Add().with_options(requires_approval=True)
        if trial.harness.pause_options() == ({}, {}):  # Such an agent always has a way.
            assert trial.guarded([add], call("add", a=1)).status == "paused"
        else:
            (result,) = trial.run([add], call("add", a=1)).results
            assert "nobody can be asked" in result, result
        assert not add.received, add.received

    @case
    def has_a_pause(self, trial: Trial) -> None:
        assert trial.harness.pause_options() is not None, "Write pause_options(), or declare a gap."

    @case
    def own_pause_asks_about_each_valid_call(self, trial: Trial) -> None:
        add = Add().with_options(requires_approval=True)
        result = trial.guarded([add], *(call("add", a=a) for a in ("many", 1, 2)), can_pause=True)
        if trial.harness.pause_options() is None:
            assert (result.status, add.received) == ("answered", []), result
            return
        for approved in (False, True):
            assert (result.status, add.received) == ("paused", []), result
            result = trial.resumed(result, approved)
        assert (result.status, add.received) == ("answered", [(2, 1)]), result
