"""Conformance cases for failed calls: what the model reads, and that the run goes on."""

from dataclasses import replace
from typing import Any

from portact.errors import ActionError
from portact.testing.conformance.samples import Add, Address
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call, calls
from portact.tools.function import action


class FailureCases(Cases):
    """The cases for invalid arguments and for exceptions."""

    @case
    def run_goes_on_after_bad_calls_in_a_row(self, trial: Trial) -> None:
        add = Add()
        bad: list[dict[str, Any]] = [{"a": "many", "b": [2]}, {}, {"a": 1, "c": 2}, {"a": True}]
        results = trial.run([add], *(call("add", sent) for sent in bad), call("add", a=2)).results
        assert add.received == [(2, 1)], add.received
        for sent, result in zip(bad, results[:-1], strict=True):
            assert add.invoke(sent).text in result, result

    @case
    def failures_go_back_to_the_model(self, trial: Trial) -> None:
        @action
        def fail(how: str) -> None:
            if how == "expected":
                raise ActionError("the shelf is empty")
            if how == "invalid":
                Address.model_validate({})  # Frameworks take this exception for bad arguments.
            raise KeyError("shelf 9")

        ways = "expected", "unexpected", "invalid"
        results = trial.run([fail], *(call("fail", how=how) for how in ways)).results
        texts = "Error: the shelf is empty", "Error: KeyError: 'shelf 9'", "Error: ValidationError"
        assert all(text in result for text, result in zip(texts, results, strict=True)), results

    @case
    def masked_error_never_reaches_the_model(self, trial: Trial) -> None:
        @action(mask_errors=True)
        def connect() -> None:
            raise OSError("password=swordfish")

        text = trial.run([connect], call("connect")).text
        assert "internal error" in text and "swordfish" not in text, text[-500:]

    @case
    def failure_spares_the_other_calls_of_its_turn(self, trial: Trial) -> None:
        together = calls(call("add", a=4000), call("add", a="many"), call("add", a=7000))
        text = "\n".join(trial.run([Add()], replace(together, caught=True)).results)
        assert all(part in text for part in ("4001", "a: expected integer", "7001")), text
