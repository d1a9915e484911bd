"""Conformance cases for argument text that is not a clean JSON object."""

from portact.testing.conformance.samples import Add
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call
from portact.tools.function import action


class PayloadCases(Cases):
    """The cases for malformed, cut-off and empty JSON."""

    @case
    def malformed_json_is_mended(self, trial: Trial) -> None:
        add, texts = Add(), ['```json\n{"a": 1}\n```', "{'a': 2}", '{"a": 3,}', "{a: 4}"]
        trial.run([add], *(call("add", text) for text in texts))
        assert add.received == [(1, 1), (2, 1), (3, 1), (4, 1)], add.received

    @case
    def cut_off_json_is_refused(self, trial: Trial) -> None:
        add = Add()
        results = trial.run([add], call("add", '{"a": 4'), call("add", a=41)).results
        assert results[0] == add.invoke('{"a": 4').text, results
        assert add.received == [(41, 1)], add.received

    @case
    def payload_that_is_no_object_is_refused(self, trial: Trial) -> None:
        add = Add()
        text = trial.run([add], call("add", "[1]"), call("add", "7")).text
        assert text.count(add.invoke("[1]").text) == 2, text[-500:]
        assert not add.received, add.received

    @case
    def empty_payload_means_no_arguments(self, trial: Trial) -> None:
        self._pings(trial, "", '""', "null")

    @case
    def blank_payload_means_no_arguments(self, trial: Trial) -> None:
        self._pings(trial, " ")

    def _pings(self, trial: Trial, *texts: str) -> None:
        @action
        def ping() -> str:
            return "pong"

        results = trial.run([ping], *(call("ping", text) for text in texts)).results
        assert results == ["pong"] * len(texts), results
