"""Conformance cases for the arguments that an action's function receives."""

from datetime import date
from typing import Any

from portact.testing.conformance.samples import SHIPMENT, Add, Address, Parcel, Ship, Speed, declared
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call, calls
from portact.tools.function import action

# Each of these means something to one framework or another.
_AWKWARD = (
    "self cls config callbacks run_manager runtime ctx context func args kwargs name title type description "
    "schema properties required tool_call_id model_config sanitize_inputs_outputs_ class user-id _x"
)


class ArgumentCases(Cases):
    """The cases for converting, repairing and naming arguments."""

    @case
    def function_gets_what_its_annotations_say(self, trial: Trial) -> None:
        ship, parcel = Ship(), {"label": "a", "inside": [{"label": "b", "inside": [{"label": "c"}]}]}
        trial.run([ship], call("ship", SHIPMENT), call("ship", SHIPMENT, speed="express", parcel=parcel))
        common = Address(street="Quai 4"), date(2031, 5, 6), 2.0
        expected = [
            (*common, Speed.SLOW, None, None),
            (*common, Speed.EXPRESS, Parcel.model_validate(parcel), None),
        ]
        assert ship.received == expected, ship.received

    @case
    def values_with_one_reading_are_repaired(self, trial: Trial) -> None:
        add, ship = Add(), Ship()
        slips = call("add", a="5", b=None), call("ship", SHIPMENT, to='{"street": "Quai 4"}', wrap="null")
        trial.run([add, ship], calls(*slips))
        assert add.received == [(5, 1)], add.received
        assert [(got[0], got[-1]) for got in ship.received] == [(Address(street="Quai 4"), None)], (
            ship.received
        )

    @case
    def text_is_never_decoded(self, trial: Trial) -> None:
        received: list[Any] = []

        @action
        def note(surname: str, memo: str | None, body: str | list[int]) -> None:
            received.append((surname, memo, body))

        trial.run([note], call("note", surname="null", memo="null", body="[1]"))
        assert received == [("null", "null", "[1]")], received

    @case
    def null_differs_from_left_out(self, trial: Trial) -> None:
        received: list[Any] = []

        @action
        def tag(label: str | None) -> None:
            received.append(label)

        results = trial.run([tag], call("tag"), call("tag", label=None)).results
        assert "label: required, but missing" in results[0], results
        assert received == [None], received

    @case
    def schema_action_gets_exactly_what_was_sent(self, trial: Trial) -> None:
        received: list[Any] = []
        properties = {"labels": {"type": "object"}, "size": {"type": "integer", "default": 20}, "any": {}}
        sent = {"labels": {"tier": {"n": 1, "title": None}}, "any": [False, 0.5, "é"], "undeclared": 1}
        trial.run([declared("store", properties, received)], call("store", sent))
        assert received == [sent], received

    @case
    def no_parameter_name_is_taken_by_the_framework(self, trial: Trial) -> None:
        received: list[Any] = []
        sent = {name: f"value of {name}" for name in _AWKWARD.split()}
        expected = {name.removesuffix("_"): value for name, value in sent.items()}
        deploy = declared("deploy", {name: {"type": "string"} for name in expected}, received)
        trial.run([deploy], call("deploy", sent))
        assert received == [expected], received
