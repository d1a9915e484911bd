"""Conversations with an Agent Framework agent."""

import asyncio

import agent_framework as framework
import pytest

from portact import SafeReactAgent
from portact.testing import call, say
from portact_adapters.agent_framework.harness import AgentFrameworkHarness
from portact_adapters.agent_framework.messages import ShowToolFiles
from tests.conversations.sessions import QuickChecks, SessionChecks
from tests.conversations.shop import is_valid


@pytest.fixture
def harness():
    return AgentFrameworkHarness()


@pytest.fixture
def session():
    return framework.AgentSession()


@pytest.fixture
def asking():
    return framework.tool(approval_mode="always_require")


@pytest.fixture
def denying(harness, model, shop):
    @framework.function_middleware
    async def deny(context, call_next):
        context.result = "No."

    return harness.build([shop.email.as_tool("agent_framework")], model.endpoint, middleware=[deny])


@pytest.fixture
def ask_showing_files():
    async def ask(agent):
        await agent.run("Which colour?", middleware=[ShowToolFiles()])

    return lambda agent: asyncio.run(ask(agent))


@pytest.fixture
def reasoning():
    return "gpt-4o", {"reasoning_details": [{"type": "reasoning.encrypted", "data": "A THOUGHT"}]}


class TestQuickly(QuickChecks):
    pass


@pytest.mark.slow
class TestAgent(SessionChecks):
    def test_an_approved_call_passes_its_middleware(self, harness, model, shop, store):
        @framework.function_middleware
        async def hide(context, call_next):
            await call_next()
            context.result = "Hidden."

        agent = harness.build([shop.refund.as_tool("agent_framework")], model.endpoint, middleware=[hide])
        guard = SafeReactAgent(agent, store=store)
        model.play([call("refund", order=7), call("refund", order=7), say("Done.")])
        assert guard.resume(guard.run("Refund 7.").token, True).output == "Done."
        assert (shop.effects, model.requests[-1].results[-1]) == ([("refund", 7)], "Hidden.")
        assert "refunded order" not in model.requests[-1].text

    def test_a_session_that_is_saved_after_each_request(self, harness, model, shop, store, session):
        tools = [shop.refund.as_tool("agent_framework")]
        agent = harness.build(tools, model.endpoint, require_per_service_call_history_persistence=True)
        guard = SafeReactAgent(agent, store=store)
        model.play([call("refund", order=7), say("Done."), say("Bye.")])
        guard.resume(guard.run("Refund 7.", session=session).token, True, session=session)
        guard.run("Thanks.", session=session)
        sent = model.requests[-1]
        assert all(is_valid(request.messages) for request in model.requests)
        assert [sent.text.count(text) for text in ("Refund 7.", "refunded order 7")] == [1, 1]
