import ast
import asyncio
import copy
import json
from dataclasses import replace
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from smolagents import tool
from smolagents.agent_types import AgentText
from smolagents.models import get_tool_json_schema
from smolagents.tools import validate_tool_arguments

from portact import ActionError, BaseAction, DefinitionError, action
from portact.testing import call, harnesses, say
from tests.adapters.driving import guarded
from tests.adapters.reported_calls import ReportedCalls, wire

TOOL_CALLING, CODE = harnesses("smolagents")


class Box(BaseModel):
    w: int
    made: date | None = None


@action
def make(w: int, unit: Literal["cm", "in"] = "cm") -> Box:
    """Make a box.

    Args:
        w: Its width.
    """
    return Box(w=w)


@action
async def area(box: Box, h: Annotated[int, Field(gt=0)] = 1) -> int:
    return box.w * h


def code(text):
    return replace(say(f"<code>\n{text}\n</code>"), verbatim=True)


def test_code_passes_positionals_and_real_objects(model):
    model.play([code("box = make(2, 'in')\nfinal_answer([box, area(box, 5), area({'w': '3'}, h=2)])")])
    assert CODE.agent([make, area], model.endpoint).run("Go.") == [Box(w=2), 10, 6]
    assert "def make(w: int, unit: Literal['cm', 'in'] = 'cm') -> Box:" in model.requests[0].text


def test_lone_dict_is_all_the_arguments_unless_the_first_takes_an_object():
    assert make.as_smolagent_tool()({"w": 2}) == Box(w=2)
    assert area.as_smolagent_tool()({"w": 2}) == 2


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((1, "cm", 3), {}, "Too many"),
        ((1,), {"w": 1}, "both by position"),
        (("a",), {}, "w: expected integer"),
    ],
)
def test_bad_call_in_code_raises(args, kwargs, message):
    with pytest.raises(ActionError, match=message):
        make.as_smolagent_tool()(*args, **kwargs)


def test_prompt_is_python_and_its_names_can_be_called():
    properties = {"user-id": {"type": "integer"}, "class": {"type": "string", "description": 'a """ \\N b'}}
    schema = {"properties": properties, "required": ["class"]}
    native = BaseAction.from_schema("find.user", "See C:\\users.", schema, dict).as_smolagent_tool()
    (stub,) = ast.parse(native.to_code_prompt()).body
    assert [a.arg for a in stub.args.args + stub.args.kwonlyargs] == ["user_id", "class_"]
    assert native(7, class_="b") == {"user-id": 7, "class": "b"}


def test_prompt_shows_nested_fields_and_constraints():
    prompt = area.as_smolagent_tool().to_code_prompt()
    assert '"exclusiveMinimum":0' in prompt and '"made"' in prompt


def test_name_of_a_builtin_is_refused_for_code_only(model):
    shadowed = make.with_options(name="sum")
    assert "sum" in TOOL_CALLING.agent([shadowed], model.endpoint).tools
    with pytest.raises(Exception, match=r"DefinitionError: .*built-in"):  # smolagents wraps it.
        CODE.agent([shadowed], model.endpoint)


def test_saving_as_source_is_refused():
    with pytest.raises(DefinitionError, match="local executor"):
        make.as_smolagent_tool().to_dict()


def test_async_action_serves_an_agent_inside_a_running_loop(model):
    async def main():
        return TOOL_CALLING.agent([area], model.endpoint, stream_outputs=True).run("Go.")

    model.play([call("area", box={"w": 2}, h=21), lambda request: say(request.results[0])])
    assert asyncio.run(main()) == "42"


def test_overridden_export(model):
    class Shout(BaseAction):
        def execute(self, text: str):
            return text.upper()

        def _create_smolagent_tool(self):
            @tool
            def shout_twice(text: str) -> str:
                """Shout.

                Args:
                    text: What.
                """
                return self.execute(text) * 2

            return shout_twice

    model.play([call("shout_twice", text="a"), lambda request: say(request.results[0])])
    assert TOOL_CALLING.agent([Shout()], model.endpoint).run("Go.") == "AA"


# What the adapter leans on, and smolagents does not document.


@pytest.mark.parametrize("arguments", [{}, {"w": 1.0}, {"w": None}, {"other": 1}, "{'w': 1}", [1]])
def test_checker_lets_everything_through(arguments):
    for each in make, BaseAction.from_schema("ping", "", {}, dict):
        assert validate_tool_arguments(each.as_smolagent_tool(), arguments) is None


def test_request_builder_sends_the_real_types():
    @action
    def find(q: int | list[int], tags: list[str] | None, size: int = 3): ...

    sent = get_tool_json_schema(copy.deepcopy(find.as_smolagent_tool()))["function"]["parameters"]
    union = {"anyOf": [{"type": "integer"}, {"type": "array", "items": {"type": "integer"}}]}
    assert json.loads(json.dumps(sent)) == {
        "type": "object",
        "properties": {
            "q": {"type": ["integer", "array"], "allOf": [union], "description": ""},
            "tags": {"type": ["array", "null"], "items": {"type": "string"}, "description": ""},
            "size": {"type": "integer", "default": 3, "nullable": True, "description": ""},
        },
        "required": ["q", "tags"],
    }


def test_tool_calling_agent_asks_for_text_and_substitutes_its_state(model):
    agent = TOOL_CALLING.agent([make], model.endpoint)
    agent.state["wide"] = AgentText("9")
    assert agent.execute_tool_call("make", {"w": "wide"}) == '{"w":9,"made":null}'


class TestReportedCalls(ReportedCalls):
    harness = TOOL_CALLING


def test_calls_from_code_are_recorded(model):
    model.play([code("make('2')"), code("wire(5)"), say("Done.")])
    made, wired = guarded(CODE.agent([make, wire], model.endpoint)).run("Go.").tool_calls
    assert (made.step, made.validated_arguments["w"], made.value) == (0, 2, Box(w=2))
    assert (wired.step, wired.status) == (1, "unknown")


@pytest.mark.parametrize("answer", ["str(error)", "error"])
def test_error_that_code_passes_on_is_no_answer(model, answer):
    model.play([code(f"try:\n    make('wide')\nexcept Exception as error:\n    final_answer({answer})")])
    result = guarded(CODE.agent([make], model.endpoint)).run("Go.")
    assert (result.stop_reason, result.output) == ("error", "spare")


@pytest.mark.parametrize("harness", [TOOL_CALLING, CODE], ids=str)
@pytest.mark.parametrize("is_managed", [False, True])
def test_callback_that_interrupts_blocks_the_run(model, harness, is_managed):
    callbacks = [lambda step, agent: agent.interrupt()]
    agent = harness.agent([make], model.endpoint, step_callbacks=callbacks, name="clerk", description="Do.")
    model.play([call("clerk", task="Make.")] * is_managed + [call("make", w=1), say("Done.")])
    if is_managed:
        agent = harness.build([], model.endpoint, managed_agents=[agent])
    result = guarded(agent).run("Go.")
    assert (result.stop_reason, result.output) == ("blocked", None)


def test_approver_is_asked_about_each_call(model):
    asked = []
    careful = make.with_options(requires_approval=True, approver=lambda each: asked.append(each) or True)
    model.play([call("make", w=1), call("make", w=9), say("Done.")])
    guarded(TOOL_CALLING.agent([careful], model.endpoint)).run("Go.")
    assert [each.arguments["w"] for each in asked] == [1, 9]
