"""The undocumented details of smolagents that its adapter relies on."""

from smolagents import ActionStep, Model, ToolCallingAgent
from smolagents.local_python_executor import evaluate_python_code

from portact import UnsupportedVersion
from portact.testing import harnesses
from portact.testing.conformance.samples import Add
from tests.adapters.driving import guarded


def test_smolagents_keeps_callbacks_by_kind_with_its_monitors_among_them():
    agent = ToolCallingAgent([], Model(), step_callbacks=[print])
    assert agent.step_callbacks._callbacks == {ActionStep: [print, agent.monitor.update_metrics]}


def test_smolagents_interpreter_asks_its_variables_before_each_operation():
    class Watched(dict):
        def setdefault(self, key, default=None):
            asked.append(key)
            return super().setdefault(key, default)

    asked = []
    evaluate_python_code("for n in [1, 2, 3]:\n    pass", state=Watched(), timeout_seconds=None)
    assert len(asked) > 3


def test_without_the_callbacks_only_the_guard_fails(model):
    add = Add()
    agent = harnesses("smolagents")[0].agent([add], model.endpoint)
    del agent.step_callbacks._callbacks
    result = guarded(agent).run("Go.")
    assert (result.output, type(result.error)) == ("spare", UnsupportedVersion)
    assert agent.execute_tool_call("add", {"a": 1}) == "2"
