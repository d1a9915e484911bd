"""What LangChain's and Pydantic AI's drivers report of a tool call."""

from dataclasses import replace

import pytest

from portact import OutcomeUnknown, action
from portact.testing import call, harnesses, say

pytestmark = pytest.mark.parametrize("harness", harnesses("langchain", "pydantic_ai"), ids=str)


@action
def double(n: int) -> int:
    if n < 0:
        raise OutcomeUnknown("The line went dead.")
    return 2 * n


def test_an_actions_call_has_its_id_step_arguments_value_and_outcome(harness, model, guarded):
    model.play([replace(call("double", n="4"), call_id="c7"), call("double", n=-1), say("done")])
    first, second = guarded(harness.agent([double], model.endpoint)).run("Go.").tool_calls
    assert (first.id, first.step, first.validated_arguments, first.value) == ("c7", 0, {"n": 4}, 8)
    assert (second.step, second.status) == (1, "unknown")


def test_a_call_written_as_text_is_no_answer(harness, model, guarded):
    model.play([say('{"name": "double", "arguments": {"n": 4}}')])
    result = guarded(harness.agent([double], model.endpoint)).run("Go.")
    assert (result.stop_reason, result.output) == ("error", "spare")
