"""Conformance cases for the tool definition that a model is sent."""

import json
from typing import Any

from jsonschema import Draft202012Validator

from portact.testing.conformance.samples import SHIPMENT, Ship, declared
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call


class DefinitionCases(Cases):
    """The cases for a tool's name, description and schema."""

    @case
    def model_is_shown_descriptions_choices_and_nested_fields(self, trial: Trial) -> None:
        request = trial.run([Ship()])
        shown = json.dumps(request.tools) + request.text
        for part in (
            "Send a parcel on its way.",
            "weight with packaging",
            "express",
            "foil",
            "floor",
            "inside",
        ):
            assert part in shown, f"the model is not shown {part!r}"

    @case
    def sent_schema_judges_as_the_action_does(self, trial: Trial) -> None:
        schema = trial.run([Ship()]).tools["ship"]["parameters"]
        Draft202012Validator.check_schema(schema)
        assert list(schema["properties"]) == ["to", "on", "kilos", "speed", "parcel", "wrap"], schema
        assert schema["required"] == ["to", "on", "kilos"], schema
        nested = {"label": "a", "inside": [{"label": "b", "inside": [{"label": "c"}]}]}
        valid: list[Any] = [{}, {"wrap": None, "parcel": None}, {"speed": "express", "parcel": nested}]
        invalid: list[Any] = [
            {"kilos": 0},
            {"to": {}},
            {"wrap": "tin"},
            {"parcel": {"label": "a", "inside": [{}]}},
        ]
        for change in valid + invalid:
            accepted = Draft202012Validator(schema).is_valid(SHIPMENT | change)
            assert accepted == (change in valid), f"{change} is misjudged by {schema}"

    @case
    def illegal_tool_names_reach_their_own_functions(self, trial: Trial) -> None:
        names = ["stock.count", "stock_count", "x" * 69 + "a", "x" * 69 + "b", "class", "größe"]
        received: dict[str, list[Any]] = {name: [] for name in names}
        actions = [declared(name, {"n": {"type": "integer"}}, received[name]) for name in names]
        trial.run(actions, *(call(action.tool_name, n=n) for n, action in enumerate(actions)))
        assert received == {name: [{"n": n}] for n, name in enumerate(names)}, received

    @case
    def illegal_parameter_names_are_aliased(self, trial: Trial) -> None:
        received: list[Any] = []
        pages = declared("pages", {"page[size]": {"type": "integer"}, "$top": {"type": "integer"}}, received)
        request = trial.run([pages], call("pages", page_size=5, top=2))
        assert "page[size]" not in json.dumps(request.tools) + request.text
        assert received == [{"page[size]": 5, "$top": 2}], received
