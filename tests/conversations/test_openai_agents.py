"""Conversations with an agent of the OpenAI Agents SDK."""

import asyncio

import agents
import pytest
from agents import ToolGuardrailFunctionOutput as Verdict

from portact import SafeReactAgent
from portact.testing import call, say
from portact_adapters.openai_agents.harness import OpenAIAgentsHarness
from portact_adapters.openai_agents.items import show_tool_files
from tests.conversations.sessions import QuickChecks, SessionChecks


@pytest.fixture
def harness():
    return OpenAIAgentsHarness()


@pytest.fixture
def session():
    session = agents.SQLiteSession("chat")
    yield session
    session.close()


@pytest.fixture
def asking():
    return agents.function_tool(needs_approval=True)


@pytest.fixture
def denying(harness, model, shop):
    guardrail = agents.ToolInputGuardrail(lambda data: Verdict.reject_content("No."))
    tool = shop.email.as_tool("openai_agents", tool_input_guardrails=[guardrail])
    return harness.build([tool], model.endpoint)


@pytest.fixture
def ask_showing_files():
    config = agents.RunConfig(call_model_input_filter=show_tool_files)
    return lambda agent: asyncio.run(agents.Runner.run(agent, "Which colour?", run_config=config))


@pytest.fixture
def reasoning():
    return "deepseek-reasoner", {"reasoning_content": "A THOUGHT"}


class TestQuickly(QuickChecks):
    pass


@pytest.mark.slow
class TestAgent(SessionChecks):
    def test_an_approved_call_passes_its_output_guardrail(self, harness, model, shop, store):
        guardrail = agents.ToolOutputGuardrail(lambda data: Verdict.reject_content("Hidden."))
        tool = shop.refund.as_tool("openai_agents", tool_output_guardrails=[guardrail])
        guard = SafeReactAgent(harness.build([tool], model.endpoint), store=store)
        model.play([call("refund", order=7), call("refund", order=7), say("Done.")])
        assert guard.resume(guard.run("Refund 7.").token, True).output == "Done."
        assert (shop.effects, model.requests[-1].results[-1]) == ([("refund", 7)], "Hidden.")
        assert "refunded order" not in model.requests[-1].text
