"""Conformance cases for approval: a call runs only with consent, however the framework asks for it."""

from typing import Annotated
from uuid import uuid4

from pydantic import Field

from portact.policies import ApprovalRequest, Decision
from portact.testing.conformance.samples import Add
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call
from portact.tools.function import action


class ApprovalCases(Cases):
    """The cases for approvers, and for a framework's own pause."""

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

    @case
    def one_yes_approves_one_call(self, trial: Trial) -> None:
        add = Add().with_options(requires_approval=True)
        result = trial.guarded([add], call("add", a=1), call("add", a=1), call("add", a=2), can_pause=True)
        if trial.harness.pause_options() is None:
            assert (result.status, add.received) == ("answered", []), result
            return
        for approved in (True, False, False):
            assert result.status == "paused", result
            result = trial.resumed(result, approved)
        assert (result.status, add.received) == ("answered", [(1, 1)]), result

    @case
    def approved_call_keeps_the_values_that_validation_made_up(self, trial: Trial) -> None:
        booked = []

        @action(requires_approval=True)
        def book(seat: int, ticket: Annotated[str, Field(default_factory=lambda: uuid4().hex)]) -> str:
            """Book a seat."""
            booked.append(ticket)
            return "booked"

        paused = trial.guarded([book], call("book", seat=4), can_pause=True)
        if trial.harness.pause_options() is None:
            assert (paused.status, booked) == ("answered", []), paused
            return
        result = trial.resumed(paused, True)
        assert (result.status, len(booked)) == ("answered", 1), result
        # A framework that pauses before the tool starts has shown only what the model wrote.
        shown = [each.validated_arguments for each in paused.tool_calls if each.validated_arguments]
        assert shown in ([], [{"seat": 4, "ticket": booked[0]}]), (shown, booked)
