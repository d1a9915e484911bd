"""Conversations with LlamaIndex's agents."""

import asyncio

import pytest
from llama_index.core.agent.workflow import AgentWorkflow, ReActAgent
from llama_index.core.llms import ImageBlock
from llama_index.core.memory import ChatMemoryBuffer

from portact import ActionContext, SafeReactAgent, action
from portact.testing import call, harnesses, say
from portact_adapters.llama_index.harness import chat_model
from portact_adapters.llama_index.tool import ProgressEvent
from tests.conversations.checks import HISTORY
from tests.conversations.shop import PHOTO
from tests.conversations.threads import FrameworkChecks

(HARNESS,) = harnesses("llama_index")


class TestFunctionAgent(FrameworkChecks):
    picture = ImageBlock(image=PHOTO.data)
    resume_needs_thread = True

    @pytest.fixture
    def harness(self):
        return HARNESS

    @pytest.fixture
    def thread(self, shop, model):
        return HARNESS.agent(shop.actions, model.endpoint), {"memory": ChatMemoryBuffer.from_defaults()}


@pytest.mark.slow
def test_the_agent_of_a_workflow_that_paused_goes_on(shop, model, store):
    desk = HARNESS.agent([], model.endpoint, name="desk", description="Greets.")
    clerk = HARNESS.agent(
        shop.actions, model.endpoint, name="clerk", description="Pays.", system_prompt="You refund."
    )
    guard = SafeReactAgent(AgentWorkflow([desk, clerk], root_agent="desk"), store=store)
    model.play([call("handoff", to_agent="clerk", reason="Money."), call("refund", order=7), say("Done.")])
    assert guard.resume(guard.run("Refund 7.").token, True).output == "Done."
    assert "You refund." in model.requests[-1].text
    assert model.requests[-1].results == ["refunded order 7"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:is_running called from within a step:DeprecationWarning:llama_index")
def test_a_react_agent_reads_calls_as_text(shop, model, store):
    agent = ReActAgent(tools=[shop.refund.as_tool("llama_index")], llm=chat_model(model.endpoint))
    guard = SafeReactAgent(agent, store=store)
    acting = say('Thought: Pay.\nAction: refund\nAction Input: {"order": 7}')
    model.play([acting, say("Thought: It is paid.\nAnswer: Done.")])
    assert guard.resume(guard.run("Refund 7.", history=HISTORY).token, True).output == "Done."
    shown = model.requests[-1]
    assert shown.messages[-1]["content"] == "Observation: refunded order 7"
    assert "TEXT FROM A TOOL" in shown.text and all(each["role"] != "tool" for each in shown.messages)


@pytest.mark.slow
def test_progress_reaches_the_workflows_stream(model):
    @action
    def pack(context: ActionContext) -> str:
        """Pack the order."""
        context.progress("Packing", 1, 2)
        return "packed"

    async def listen():
        handler = HARNESS.agent([pack], model.endpoint).run(user_msg="Pack.")
        seen = [event async for event in handler.stream_events() if isinstance(event, ProgressEvent)]
        await handler
        return seen

    model.play([call("pack"), say("Packed.")])
    assert [(each.message, each.done, each.total) for each in asyncio.run(listen())] == [("Packing", 1, 2)]
