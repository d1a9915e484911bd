"""Conversations with Google ADK's agents."""

import json

import pytest
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.adk.workflow import Workflow
from google.genai import types

from portact import BaseAction, SafeReactAgent, action
from portact.testing import Reply, call, harnesses, say
from tests.conversations.checks import shows_photo
from tests.conversations.result_hooks import check_result_is_hidden
from tests.conversations.shop import PHOTO, is_valid, own_agent
from tests.conversations.threads import FrameworkChecks

(HARNESS,) = harnesses("google_adk")
PART = types.Part.from_bytes(data=PHOTO.data, mime_type="image/png")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", r"ignore:\[EXPERIMENTAL")


class TestLlmAgent(FrameworkChecks):
    picture = PART

    @pytest.fixture
    def harness(self):
        return HARNESS

    @pytest.fixture
    def thread(self, shop, model):
        runner = InMemoryRunner(HARNESS.agent(shop.actions, model.endpoint))
        return runner, {"user_id": "ada", "session_id": "s1"}


def test_a_signature_is_sent_back_after_a_pause(shop, store):
    signatures = []

    class Thinking(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            sent = [part for each in llm_request.contents for part in each.parts if part.function_call]
            signatures.extend(part.thought_signature for part in sent)
            asked = types.Part.from_function_call(name="refund", args={"order": 7})
            asked.thought_signature = b"\xff\xfe"
            yield LlmResponse(content=types.ModelContent("Done." if sent else asked))

    agent = LlmAgent(name="clerk", model=Thinking(model="m"), tools=[shop.refund.as_tool("google_adk")])
    guard = SafeReactAgent(agent, store=store)
    assert guard.resume(guard.run("Refund 7.").token, True).output == "Done."
    assert signatures == [b"\xff\xfe"]


@pytest.mark.slow
@pytest.mark.parametrize("named", [{}, {"session_id": "s1"}])
def test_the_sub_agent_that_paused_goes_on(named, shop, model, store):
    clerk = HARNESS.agent(shop.actions, model.endpoint, name="clerk", instruction="You refund.")
    guard = SafeReactAgent(HARNESS.agent([], model.endpoint, sub_agents=[clerk]), store=store)
    model.play([call("transfer_to_agent", agent_name="clerk"), call("refund", order=7), say("Done.")])
    assert guard.resume(guard.run("Refund 7.", **named).token, True).output == "Done."
    assert "You refund." in model.requests[-1].text
    assert model.requests[-1].results[-1:] == ["refunded order 7"]


@pytest.mark.slow
@pytest.mark.parametrize("named", [{}, {"session_id": "s1"}])
@pytest.mark.parametrize("kind", ["sequence", "workflow"])
def test_steps_that_start_again_repeat_no_effect(kind, named, shop, model, store):
    mailer = HARNESS.agent([shop.email], model.endpoint, name="mailer", instruction="You mail.")
    clerk = HARNESS.agent([shop.refund], model.endpoint, name="clerk", instruction="You refund.")
    if kind == "sequence":
        root = SequentialAgent(name="desk", sub_agents=[mailer, clerk])
    else:
        root = Workflow(name="desk", edges=[("START", mailer, clerk)])

    def script(request):
        if any(each["role"] == "tool" for each in request.messages):
            return say("Done.")
        return call("email", text="Hi") if "You mail." in request.text else call("refund", order=7)

    model.play(script)
    guard = SafeReactAgent(root, store=store, max_steps=9)
    assert guard.resume(guard.run("Refund 7.", **named).token, True).output == "Done."
    assert shop.effects == [("email", "Hi"), ("refund", 7)]


@pytest.mark.slow
@pytest.mark.parametrize("is_approved", [True, False])
def test_adks_own_confirmation_is_saved(is_approved, model, store):
    paid = []

    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    def guard():
        tools = [FunctionTool(pay, require_confirmation=True)]
        return SafeReactAgent(HARNESS.build(tools, model.endpoint), store=store)

    model.play([call("pay", amount=5), say("Done.")])
    paused = guard().run("Pay.", deps={"key": "private-deps"})
    assert [(each.tool, each.arguments) for each in paused.approvals] == [("pay", {"amount": 5})]
    assert guard().resume(paused.token, is_approved).output == "Done."
    assert paid == [5] * is_approved
    assert "private-deps" not in json.dumps(store.texts)


@pytest.mark.slow
def test_a_message_during_adks_own_pause(shop, model):
    guard = SafeReactAgent(HARNESS.agent(shop.actions, model.endpoint))
    model.play([call("refund", order=7), say("At nine.")])
    assert guard.run("Refund 7.", session_id="s1").status == "paused"
    assert guard.run("When do you open?", session_id="s1").output == "At nine."
    assert is_valid(model.requests[-1].messages)


@pytest.mark.slow
@pytest.mark.parametrize("is_action", [True, False])
@pytest.mark.parametrize("denial", [None, {"error": "Not allowed."}])
def test_no_fallback_makes_a_denied_call(is_action, denial, shop, model):
    def email(text: str) -> str:
        return "sent"

    tool = shop.email.as_tool("google_adk") if is_action else email
    agent = HARNESS.build([tool], model.endpoint, before_tool_callback=lambda **_: denial)
    model.play([call("email", text="Hi"), Reply(status=401)])
    result = SafeReactAgent(agent, fallback=lambda query: "spare").run("Mail.")
    assert (result.output == "spare") is (denial is None)


@pytest.mark.slow
def test_a_picture_reaches_an_unguarded_model(model):
    @action
    def snap():
        """Take a photo."""
        return PHOTO

    model.play([call("snap"), say("Red.")])
    HARNESS.ask(HARNESS.agent([snap], model.endpoint), "Look.")
    assert shows_photo(model.requests[1])


@pytest.mark.slow
def test_a_picture_from_an_imported_tool(model):
    def snap():
        return PART

    model.play([call("snap"), say("Red.")])
    own_agent([BaseAction.from_tool(FunctionTool(snap))], model).run("Look.")
    assert shows_photo(model.requests[-1])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["callback", "plugin"])
def test_a_callback_sees_an_approved_calls_result(kind, shop, model, store):
    class Hide(BasePlugin):
        async def after_tool_callback(self, **details):
            return {"result": "HIDDEN"}

    agent = HARNESS.agent(shop.actions, model.endpoint)
    if kind == "plugin":
        agent = App(name="shop", root_agent=agent, plugins=[Hide("hide")])
    else:
        agent.after_tool_callback = lambda **details: {"result": "HIDDEN"}
    check_result_is_hidden(agent, model, shop, store)
