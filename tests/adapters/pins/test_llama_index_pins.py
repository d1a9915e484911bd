"""The private names of LlamaIndex that its adapter uses. Without one, only its own feature fails."""

import inspect

import openai
import pytest
from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent, FunctionAgent
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.llms.openai import OpenAI

from portact import BaseAction, PortactError, UnsupportedVersion
from portact.testing import harnesses, record, say
from portact.testing.conformance.samples import Add
from portact_adapters.llama_index.harness import chat_model
from tests.adapters.driving import guarded

(HARNESS,) = harnesses("llama_index")

pytestmark = pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecationWarning")


def greet() -> str:
    """Say hello."""
    return "hi"


@pytest.mark.parametrize("agent_class", [BaseWorkflowAgent, AgentWorkflow])
def test_tools_are_called_through_one_method(agent_class):
    assert list(inspect.signature(agent_class._call_tool).parameters) == ["self", "ctx", "tool", "tool_input"]


def test_without_that_method_only_guarding_and_recording_fail(model, monkeypatch, tmp_path):
    monkeypatch.delattr(BaseWorkflowAgent, "_call_tool")
    model.play([say("Hello.")])
    agent = HARNESS.agent([Add()], model.endpoint)
    assert isinstance(guarded(agent).run("Go.").error, UnsupportedVersion)
    with pytest.raises(PortactError, match="needs for recording its tools"), record(tmp_path / "run.jsonl"):
        HARNESS.ask(agent, "Go.")
    assert Add().as_tool("llama_index")(a=1).content == "2"
    assert BaseAction.from_tool(HARNESS.own_tool(greet)).invoke({}).text == "hi"


def test_openai_model_keeps_one_async_client(model):
    llm = chat_model(model.endpoint)
    assert isinstance(llm._get_aclient(), openai.AsyncOpenAI) and llm._get_aclient() is llm._get_aclient()


def test_without_the_client_only_guarding_an_openai_model_fails(model, monkeypatch):
    monkeypatch.delattr(OpenAI, "_get_aclient")
    assert isinstance(guarded(HARNESS.agent([], model.endpoint)).run("Go.").error, UnsupportedVersion)
    assert guarded(FunctionAgent(llm=MockFunctionCallingLLM())).run("Go.").status == "answered"


def test_a_functions_value_becomes_text_in_one_method():
    assert HARNESS.own_tool(greet)._parse_tool_output(7)[0].text == "7"
