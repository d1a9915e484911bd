"""A run is plain data, which can be written as JSON at any step."""

import json
import threading
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from portact import LLM, DataError, DefinitionError, ReActAgent, ResumeError, SafeReactAgent, action
from portact.run.run import Run, active_run
from portact.run.state import RunState
from portact.testing import ScriptedModel, call, say

HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def test_the_state_in_the_middle_of_a_run_comes_back_from_json():
    @action
    def refund(amount: Decimal) -> dict:
        return {"on": date(2031, 5, 6), "amount": amount}

    @action
    def look() -> str:
        states.append(active_run().snapshot())
        return "seen"

    states = []
    with ScriptedModel([call("refund", amount="1.50"), call("look"), say("Done.")]) as model:
        agent = ReActAgent(LLM("scripted", api_base=model.base_url), [refund, look])
        result = agent.run("Refund.", history=HISTORY, deps=threading.Lock())
    [state] = states
    restored = RunState.from_json(state.to_json())
    assert restored == state and [message.text for message in restored.messages] == ["Hi", "Hello"]
    assert (restored.budget.requests, restored.budget.calls) == (2, {"refund": 1, "look": 1})
    assert [(each.action, each.outcome) for each in restored.effects] == [
        ("refund", "done"),
        ("look", "unknown"),
    ]
    first = restored.tool_calls[0]
    assert (first.arguments, first.validated_arguments) == ({"amount": "1.50"}, {"amount": Decimal("1.50")})
    assert (
        first.value
        == restored.effects[0].output["output_value"]
        == {"on": date(2031, 5, 6), "amount": Decimal("1.50")}
    )
    assert [(each.id, each.step) for each in restored.tool_calls] == [
        (each.id, each.step) for each in result.tool_calls
    ]
    assert [result.steps[each.step].calls[0][0] for each in result.tool_calls] == ["refund", "look"]


def test_a_value_that_is_no_data_is_written_as_a_model_reads_it():
    run, circular = Run(), []
    circular.append(circular)
    for result in (ValueError("no stock"), circular):
        run.after_tool(run.before_tool("count", {}), result)
    assert [each.result for each in RunState.from_json(run.snapshot().to_json()).tool_calls] == [
        "Error: count failed (ValueError).",
        ["..."],
    ]


@pytest.mark.parametrize("text", ["", "[]", "{}", json.dumps({"version": 2})])
def test_other_text_is_refused(text):
    with pytest.raises(DataError, match="not the state of a run"):
        RunState.from_json(text)


def test_steps_are_numbered_within_each_result():
    with ScriptedModel([say("Hi")]) as model:
        llm = LLM("scripted", api_base=model.base_url)
        note = action(lambda: "noted", name="note")
        inner = SafeReactAgent(lambda query: llm.complete(query).text + note.invoke().text)
        outer = SafeReactAgent(lambda query: [llm.complete(query), inner.run(query)]).run("Go.")
    assert (outer.tool_calls[0].step, outer.output[1].tool_calls[0].step) == (1, 0)
    assert [step.index for step in outer.steps] == [0, 1]


@pytest.mark.parametrize("name", ["last_reply", "steps", "deps", "streaming", "stop_reason", "finished"])
def test_a_runs_fields_cannot_be_set(name):
    with pytest.raises(AttributeError):
        setattr(Run(), name, None)


def test_a_fault_of_resuming_has_its_own_class_which_is_still_a_definition_error():
    guard = SafeReactAgent(lambda query: "Done.")
    with pytest.raises(ResumeError) as raised:
        guard.resume(guard.run("Go."), True)
    assert isinstance(raised.value, DefinitionError)


def test_objects_in_a_set_are_written_as_a_list():
    run = Run()
    run.after_tool(run.before_tool("users", {}), {Path("ann")})
    assert RunState.from_json(run.snapshot().to_json()).tool_calls[0].result == ["ann"]
