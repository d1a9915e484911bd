"""The private names of ADK that its adapter uses. Without one, only its own feature fails."""

import inspect
import subprocess
import sys
import threading

import pytest
from google.adk.flows.llm_flows.tools import _caller
from google.adk.tools import FunctionTool
from google.adk.utils import _sync_runner

from portact import BaseAction, UnsupportedVersion
from portact.testing import call, harnesses, record, say
from portact.testing.conformance.samples import Add
from tests.adapters.driving import guarded

(HARNESS,) = harnesses("google_adk")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", r"ignore:\[EXPERIMENTAL")


def thread_name() -> str:
    return threading.current_thread().name


def run_with_an_action(model):
    model.play([call("add", a=1), say("Two.")])
    return guarded(HARNESS.agent([Add()], model.endpoint)).run("Go.")


def test_tools_are_called_through_one_function():
    assert list(inspect.signature(_caller._call_tool_async).parameters) == ["tool", "args", "tool_context"]


@pytest.mark.slow
def test_without_the_tool_caller_only_recording_fails(model, monkeypatch, tmp_path):
    run_with_an_action(model)  # ADK's own modules import the name, and load at first use.
    monkeypatch.delattr(_caller, "_call_tool_async")
    model.play([say("Hello.")])
    assert guarded(HARNESS.build([], model.endpoint)).run("Go.").output == "Hello."
    with record(tmp_path / "run.jsonl"):
        error = run_with_an_action(model).error
    assert isinstance(error, UnsupportedVersion) and "recording its tools" in str(error)


def test_function_tool_keeps_its_need_for_confirmation():
    assert (
        BaseAction.from_tool(FunctionTool(thread_name, require_confirmation=True)).requires_approval is True
    )


def test_without_that_field_only_importing_fails(model):
    tool = FunctionTool(thread_name)
    del tool._require_confirmation
    with pytest.raises(UnsupportedVersion, match="importing a FunctionTool"):
        BaseAction.from_tool(tool)
    assert run_with_an_action(model).output == "Two."


def test_sync_tool_runs_in_a_thread_of_ours(model):
    model.play([call("thread_name"), say("Done.")])
    result = guarded(HARNESS.build([thread_name], model.endpoint)).run("Go.")
    assert result.tool_calls[0].result == "portact-worker"


def test_without_the_sync_runner_only_native_tools_fail(model, monkeypatch):
    monkeypatch.delattr(_sync_runner, "use_executor_for_sync_callables")
    result = guarded(HARNESS.build([thread_name], model.endpoint)).run("Go.")
    assert isinstance(result.error, UnsupportedVersion)
    assert run_with_an_action(model).output == "Two."


@pytest.mark.slow
def test_litellm_is_imported_when_the_guard_is_made_and_not_under_a_deadline():
    code = (
        "import sys; from portact.testing import go_offline; go_offline();"
        "from google.adk.agents import LlmAgent; from google.adk.models.lite_llm import LiteLlm;"
        "from portact import SafeReactAgent; agent = LlmAgent(name='a', model=LiteLlm('openai/gpt-4o'));"
        "assert 'litellm' not in sys.modules; SafeReactAgent(agent); assert 'litellm' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
