"""The private names of the OpenAI Agents SDK that its adapter relies on."""

import inspect
from pathlib import Path

import agents
import pytest
from agents import function_tool
from agents.run_internal import tool_execution

from portact import UnsupportedVersion
from portact.testing import call, harnesses, say
from portact.testing.conformance.samples import Add
from portact_adapters.openai_agents import OpenAIAgentsAdapter, _compat
from tests.adapters.driving import guarded

(HARNESS,) = harnesses("openai_agents")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("models/openai_chatcompletions.py", "OpenAIChatCompletionsModel"),
        ("extensions/models/litellm_model.py", "LitellmModel"),
        ("extensions/models/any_llm_model.py", "AnyLLMModel"),
    ],
)
def test_the_chat_completions_models_have_the_names_that_they_are_known_by(file, name):
    source = (Path(agents.__file__).parent / file).read_text()  # Two of them import optional packages.
    assert f"class {name}(" in source


def test_runner_starts_each_tool_through_one_function():
    assert "function_tool" in inspect.signature(tool_execution._invoke_function_tool_with_metadata).parameters
    assert list(inspect.signature(function_tool(lambda: 1).on_invoke_tool._invoke_tool_impl).parameters) == [
        "ctx",
        "input",
    ]


@pytest.mark.parametrize("name", ["_invoke_function_tool_with_metadata", "_invoke_tool_impl"])
def test_without_a_name_for_recording_only_recording_fails(model, monkeypatch, name):
    def tool_without_it(function):
        tool = function_tool(function)
        del tool.on_invoke_tool._invoke_tool_impl
        return tool

    if name == "_invoke_tool_impl":
        monkeypatch.setattr(_compat, "function_tool", tool_without_it)
        model.play([call("add", a=1), say("Two.")])
    else:
        monkeypatch.delattr(tool_execution, name)
        model.play([say("Two.")])  # The SDK itself now runs no tool.
    with pytest.raises(UnsupportedVersion, match=name):
        OpenAIAgentsAdapter().divert(print)
    assert guarded(HARNESS.agent([Add()], model.endpoint)).run("Go.").output == "Two."
