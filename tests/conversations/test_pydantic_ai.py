"""Conversations with Pydantic AI's agent."""

import asyncio
import json

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    TextPart,
    ThinkingPart,
    Tool,
    ToolCallPart,
    ToolReturn,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, Hooks
from pydantic_ai.exceptions import ModelRetry, SkipToolExecution, ToolFailed
from pydantic_ai.models.function import FunctionModel

from portact import ActionContext, BaseAction, DefinitionError, SafeReactAgent, action
from portact.policies import Decision
from portact.testing import Reply, call, calls, say
from portact_adapters.pydantic_ai.harness import PydanticAIHarness
from portact_adapters.pydantic_ai.tool import ActionProgress
from tests.conversations.checks import ConversationChecks, shows_photo
from tests.conversations.result_hooks import check_result_is_hidden
from tests.conversations.shop import PHOTO, in_turns, is_valid

HARNESS = PydanticAIHarness()
PICTURE = BinaryContent(PHOTO.data, media_type="image/png")


class TestAgent(ConversationChecks):
    @pytest.fixture
    def harness(self):
        return HARNESS


@pytest.mark.parametrize("output_type", [str, [str, DeferredToolRequests]], ids=["text", "deferred"])
def test_deferred_calls_are_resumed_by_token(output_type, model, shop, store):
    def ship(box: int) -> str:
        shipped.append(box)
        return "shipped"

    def weigh() -> str:
        raise CallDeferred

    def guard():
        tools = [Tool(ship, requires_approval=True), Tool(weigh), shop.email.as_pydantic_ai_tool()]
        agent = HARNESS.build(tools, model.endpoint, output_type=output_type)
        agent.output_validator(lambda output: output)
        return SafeReactAgent(agent, store=store)

    shipped = []
    model.play(
        in_turns(calls(call("ship", box=1), call("ship", box=2), call("weigh"), call("email", text="Hi")))
    )
    paused = guard().run("Ship.")
    assert [each.tool for each in paused.approvals] == ["ship", "ship", "weigh"]
    answers = [Decision(True, {"box": 3}), Decision(False, reason="Broken."), "4 kg"]
    result = guard().resume(paused.token, {a.id: b for a, b in zip(paused.approvals, answers, strict=True)})
    assert (shipped, shop.effects) == ([3], [("email", "Hi")])
    assert all(text in result.output for text in ("shipped", "Broken.", "4 kg", "sent as mail 1"))


def test_an_action_that_is_marked_for_approval_twice_runs_once(model, shop, store):
    agent = HARNESS.build([shop.refund.as_pydantic_ai_tool(requires_approval=True)], model.endpoint)
    safe = SafeReactAgent(agent, store=store)
    model.play(in_turns(call("refund", order=7)))
    result = safe.resume(safe.run("Refund.").token, True)
    assert (result.output, shop.effects) == ("refunded order 7", [("refund", 7)])


def test_a_renamed_tool_is_listed_once_and_resumed(model, shop, store):
    toolset = FunctionToolset([shop.refund.as_pydantic_ai_tool()]).prefixed("shop")
    agent = HARNESS.build([], model.endpoint, toolsets=[toolset], system_prompt="Be brief.")
    safe = SafeReactAgent(agent, store=store)
    model.play(in_turns(call("shop_refund", order=7)))
    paused = safe.run("Refund.")
    assert [each.name for each in paused.tool_calls] == ["shop_refund"]
    assert safe.resume(paused.token, True).output == "refunded order 7"
    assert model.requests[-1].text.count("Be brief.") == 1


def test_a_new_message_may_follow_a_paused_history(model, shop):
    safe = SafeReactAgent(
        HARNESS.agent(shop.actions, model.endpoint, output_type=[str, DeferredToolRequests])
    )
    model.play([call("refund", order=7), say("At nine.")])
    result = safe.run("When?", history=safe.run("Refund.").native.all_messages())
    assert (result.output, shop.effects, is_valid(model.requests[-1].messages)) == ("At nine.", [], True)


def test_a_conversation_outlives_a_pause(model, shop, store):
    safe = SafeReactAgent(HARNESS.agent(shop.actions, model.endpoint), store=store)
    model.play([say("Hello."), call("refund", order=7), say("Done.")])
    conversation = safe.run("Hi.").native.conversation
    result = safe.resume(safe.run("Refund.", conversation=conversation).token, True)
    sent = [each.get("content") for each in model.requests[-1].messages]
    assert sent == ["Hi.", "Hello.", "Refund.", None, "refunded order 7"]
    assert (len(result.messages), result.native.conversation_id) == (6, conversation.conversation_id)


@pytest.mark.parametrize("denial", [SkipToolExecution, ToolFailed, ModelRetry])
def test_a_call_that_a_hook_denied_is_not_left_to_a_fallback(denial, model, shop):
    class Deny(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            if call.tool_name == "email":
                raise denial("Not allowed.")
            return args

    safe = SafeReactAgent(
        HARNESS.agent(shop.actions, model.endpoint, capabilities=[Deny()]), fallback=str.upper
    )
    model.play([call("email", text="Hi"), Reply(status=401)])
    assert safe.run("Mail.").stop_reason == "blocked"
    model.play([calls(call("look_up", order=1), call("missing")), Reply(status=401)])
    assert safe.run("Look.").output == "LOOK."


@pytest.mark.parametrize(
    "returned", [PICTURE, ToolReturn("Taken.", content=[PICTURE])], ids=["bare", "content"]
)
def test_an_imported_tools_picture_reaches_the_model(returned, model):
    imported = BaseAction.from_tool(Tool(lambda: returned, name="snap", description="Take a photo."))
    model.play([call("snap"), say("Red.")])
    HARNESS.ask(HARNESS.agent([imported], model.endpoint), "Colour?")
    assert shows_photo(model.requests[-1])
    assert PICTURE.base64 not in model.requests[-1].text


def test_a_part_that_it_cannot_take_is_refused(model):
    history = [{"role": "user", "content": [{"type": "file", "file": {"file_id": "f1"}}]}]
    with pytest.raises(DefinitionError, match="cannot take"):
        SafeReactAgent(HARNESS.agent([], model.endpoint)).run("Read it.", history=history)


def test_thinking_is_sent_back_after_a_pause(shop, store):
    def reply(messages, info):
        if len(messages) == 1:
            return ModelResponse([ThinkingPart("Hm.", signature="abc"), ToolCallPart("refund", {"order": 7})])
        return ModelResponse([TextPart(messages[1].parts[0].signature)])

    safe = SafeReactAgent(Agent(FunctionModel(reply), tools=[shop.refund.as_pydantic_ai_tool()]), store=store)
    result = safe.resume(safe.run("Refund.").token, True)
    assert result.output == "abc"
    assert "abc" in json.dumps(result.messages[1]["portact"])


def test_a_stored_answer_keeps_its_type(model, store):
    class Total(BaseModel):
        amount: int

    safe = SafeReactAgent(HARNESS.agent([], model.endpoint, output_type=Total), store=store)
    model.play([call("final_result", amount=3)])
    assert [safe.run("Sum.", request_id="r").output for _ in range(2)] == [Total(amount=3)] * 2


def test_an_actions_progress_is_in_the_agents_own_stream(model):
    @action
    def pack(context: ActionContext) -> str:
        """Pack."""
        context.progress("Packing", 1, 2)
        return "packed"

    async def listen(ctx, stream):
        seen.extend([event async for event in stream if isinstance(event, ActionProgress)])

    seen = []
    model.play([call("pack"), say("Ok.")])
    asyncio.run(HARNESS.agent([pack], model.endpoint).run("Go.", event_stream_handler=listen))
    assert [(each.message, each.done, each.tool_name) for each in seen] == [("Packing", 1, "pack")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hooks", "capability", "toolset"])
def test_a_hook_sees_an_approved_calls_result(kind, model, shop, store):
    class Hide(AbstractCapability):
        async def after_tool_execute(self, ctx, **details):
            return "HIDDEN"

    class Hiding(WrapperToolset):
        async def call_tool(self, *args, **details):
            await super().call_tool(*args, **details)
            return "HIDDEN"

    tools = [shop.refund.as_pydantic_ai_tool()]
    if kind == "toolset":
        agent = HARNESS.build([], model.endpoint, toolsets=[Hiding(FunctionToolset(tools))])
    else:
        hook = Hide() if kind == "capability" else Hooks(after_tool_execute=lambda ctx, **details: "HIDDEN")
        agent = HARNESS.build(tools, model.endpoint, capabilities=[hook])
    check_result_is_hidden(agent, model, shop, store)
