import copy

import pytest
import smolagents
from PIL import Image

from portact import BaseAction, Toolkit


class Lookup(smolagents.Tool):
    name, description, output_type = "lookup", "Look up.", "any"
    inputs = {
        "key": {"type": "any", "description": "Anything."},
        "limit": {"type": "integer", "description": "Must be given, may be null.", "nullable": True},
        "unit": {"type": "string", "description": "May be left out.", "nullable": True, "enum": ["kg", "lb"]},
    }
    setups = 0

    def setup(self):
        self.setups += 1
        self.is_initialized = True

    def forward(self, key, limit: int | None, unit: str = "kg"):
        return [key, limit, unit]


def test_inputs_become_a_schema_and_are_left_as_they_were():
    native, before = Lookup(), copy.deepcopy(Lookup.inputs)
    action = BaseAction.from_tool(native)
    assert action.parameters["required"] == ["key", "limit"]
    assert action.invoke({"key": {"a": 1}, "limit": None}).output_value == [{"a": 1}, None, "kg"]
    assert action.invoke({"key": 1, "limit": "2", "unit": "lb"}).output_value == [1, 2, "lb"]
    assert "unit" in action.invoke({"key": 1, "limit": 2, "unit": "stone"}).text
    assert (native.setups, native.inputs) == (1, before)


@pytest.mark.filterwarnings("ignore:Function .* has decorators other than")
def test_choices_in_a_docstring_are_enforced():
    @smolagents.tool
    def pour(drink: str) -> str:
        """Pour a drink.

        Args:
            drink: What to pour (choices: ["tea", "water"])
        """
        return drink

    action = BaseAction.from_tool(pour)
    assert action.description == "Pour a drink."
    assert action.invoke({"drink": "tea"}).ok and not action.invoke({"drink": "oil"}).ok


def test_image_is_an_artifact_whose_handle_the_next_tool_takes():
    class Draw(smolagents.Tool):
        name, description, inputs, output_type = "draw", "Draw.", {}, "image"

        def forward(self):
            return Image.new("RGB", (3, 2))

    class Measure(smolagents.Tool):
        name, description, output_type = "measure", "Measure.", "integer"
        inputs = {"picture": {"type": "image", "description": "A picture."}}

        def forward(self, picture):
            return picture.width

    toolkit = Toolkit([Draw(), Measure()])
    drawn = toolkit.invoke("draw")
    assert drawn.artifact and drawn.output_value.size == (3, 2)
    assert toolkit.invoke("measure", {"picture": drawn.text.split('"')[1]}).output_value == 3
